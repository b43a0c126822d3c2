package shm

import (
	"bytes"
	"errors"
	"math"
	"testing"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/onesided/onesided/internal/transport"
	"github.com/onesided/onesided/internal/transport/transporttest"
	"github.com/onesided/onesided/rma"
)

func shmOf(r *transporttest.Rank) *Transport       { return r.Transport.(*Transport) }
func processesOf(r *transporttest.Rank) *processes { return shmOf(r).backend.(*processes) }

func bothForms(t *testing.T, test func(t *testing.T, w transporttest.World)) {
	for name, opener := range map[string]transport.Opener{"process": open, "domain": domainOpener()} {
		t.Run(name, func(t *testing.T) { test(t, transporttest.Open(t, opener, 2).Start()) })
	}
}

func mustAllocate(t testing.TB, r *transporttest.Rank, n int) ([]byte, uint64) {
	t.Helper()
	mem, key, err := shmOf(r).Allocate(n)
	if err != nil {
		t.Fatal(err)
	}
	return mem, key
}

func mustMap(t testing.TB, r *transporttest.Rank, peer int, key uint64, n int) []byte {
	t.Helper()
	view, err := shmOf(r).Map(peer, key, n)
	if err != nil {
		t.Fatal(err)
	}
	return view
}

// reserved returns the bytes of memory behind a rank's arena.
func reserved(t *testing.T, r *transporttest.Rank) int64 {
	var stat unix.Stat_t
	if err := unix.Fstat(processesOf(r).fd, &stat); err != nil {
		t.Fatal(err)
	}
	return stat.Blocks * 512
}

func TestAllocateMapRelease(t *testing.T) {
	bothForms(t, func(t *testing.T, w transporttest.World) {
		for round := range 120 { // enough for address ranges to be used again
			n := []int{1, 4096, 70001}[round%3]
			mem, key := mustAllocate(t, w[0], n)
			if !bytes.Equal(mem, make([]byte, n)) || uintptr(unsafe.Pointer(&mem[0]))%line != 0 {
				t.Fatalf("%d bytes are not zeroed, or not aligned", n)
			}
			view, want := mustMap(t, w[1], 0, key, n), transporttest.Pattern(uint64(round), n)
			if copy(view, want); !bytes.Equal(mem, want) {
				t.Fatalf("%d bytes are not shared", n)
			}
			shmOf(w[0]).Release(mem, key)
			copy(view, want) // none of these may fault
			copy(mem, want)
			shmOf(w[1]).Unmap(view)
			copy(view, want)
		}
	})
}

func TestTooMuchMemory(t *testing.T) {
	bothForms(t, func(t *testing.T, w transporttest.World) {
		for _, n := range []int{math.MaxInt, math.MaxInt - 1<<20, min(math.MaxInt, 1<<46)} {
			if _, _, err := shmOf(w[0]).Allocate(n); !errors.Is(err, rma.ErrNoMemory) {
				t.Errorf("%d bytes: %v", n, err)
			}
		}
		mustAllocate(t, w[0], 1<<20)
	})
}

// The kernel's refusal, and not only the estimate of free memory, is an error at once.
func TestReservationFails(t *testing.T) {
	r, _ := transporttest.Job{Open: open, Size: 2, Peer: func(r *transporttest.Rank) {
		if err := unix.Setrlimit(unix.RLIMIT_FSIZE, &unix.Rlimit{Cur: 100 << 20, Max: 100 << 20}); err != nil {
			t.Error(err)
		}
		before := reserved(t, r)
		if _, _, err := shmOf(r).Allocate(200 << 20); !errors.Is(err, rma.ErrNoMemory) {
			t.Errorf("got %v", err)
		}
		if after := reserved(t, r); after != before {
			t.Errorf("%d bytes stay reserved", after-before)
		}
		mustAllocate(t, r, 1<<20)
		r.MustSend(0, transport.Header{}, nil)
	}}.Launch(t)
	r.Next()
}

func TestPagesAreReservedAndGivenBack(t *testing.T) {
	const n = 8 << 20
	r := transporttest.Open(t, open, 1).Start()[0]
	before := reserved(t, r)
	mem, key := mustAllocate(t, r, n)
	if got := reserved(t, r) - before; got < n {
		t.Errorf("%d of %d bytes are reserved", got, n)
	}
	shmOf(r).Release(mem, key)
	mem[0], mem[n-1] = 1, 1
	if got := reserved(t, r) - before; got != 0 {
		t.Errorf("%d bytes stay reserved", got)
	}
}

func TestMapRefusesWhatWouldFault(t *testing.T) {
	bothForms(t, func(t *testing.T, w transporttest.World) {
		_, key := mustAllocate(t, w[0], 100)
		for key, n := range map[uint64]int{key: 1 << 20, key + 1<<30: 100} {
			if _, err := shmOf(w[1]).Map(0, key, n); err == nil {
				t.Errorf("%d bytes at key %d were mapped", n, key)
			}
		}
	})
}

func TestMemoryOutlivesClose(t *testing.T) {
	bothForms(t, func(t *testing.T, w transporttest.World) {
		mem, key := mustAllocate(t, w[0], 100)
		view := mustMap(t, w[1], 0, key, 100)
		mem[0] = 1
		w[0].Close(true)
		if _ = w[1].Loss(0); view[0] != 1 || !shmOf(w[1]).Exited(0) {
			t.Errorf("the survivor reads %d; Exited is %v", view[0], shmOf(w[1]).Exited(0))
		}
		if _, err := shmOf(w[1]).Map(0, key, 100); err == nil {
			t.Error("a lost rank's memory was mapped")
		}
		w[1].Close(true)
		mem[99], view[99] = 1, 1 // neither may fault
	})
}

func TestOnlyATownSharesTheHeap(t *testing.T) {
	bothForms(t, func(t *testing.T, w transporttest.World) {
		mem := make([]byte, 10)
		key, shared := shmOf(w[0]).Share(mem)
		if _, domain := shmOf(w[0]).backend.(*localRank); shared != domain {
			t.Fatalf("Share reports %v", shared)
		}
		if shared && &mustMap(t, w[1], 0, key, len(mem))[0] != &mem[0] {
			t.Error("the peer has other memory")
		}
	})
}
