//go:build linux && !portable

package shm

import (
	"bytes"
	"errors"
	"math"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/onesided/onesided/internal/datatype"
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

func mustAllocate(t testing.TB, r *transporttest.Rank, n int) ([]byte, transport.Location) {
	t.Helper()
	mem, err := shmOf(r).Allocate(n)
	if err != nil {
		t.Fatal(err)
	}
	at, _ := shmOf(r).Export(mem)
	return mem, at
}

func mustMap(t testing.TB, r *transporttest.Rank, peer int, key transport.Location, n int) []byte {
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
		for round := range 40 {
			n := []int{1, 4096, 70001, largestSmall + 1}[round%4]
			mem, key := mustAllocate(t, w[0], n)
			if !bytes.Equal(mem, make([]byte, n)) || uintptr(unsafe.Pointer(&mem[0]))%uintptr(min(line, 16*n)) != 0 {
				t.Fatalf("%d bytes are not zeroed, or not aligned", n)
			}
			view, want := mustMap(t, w[1], 0, key, n), transporttest.Pattern(uint64(round), n)
			if copy(view, want); !bytes.Equal(mem, want) {
				t.Fatalf("%d bytes are not shared", n)
			}
			shmOf(w[0]).Release(mem)
			copy(view, want) // none of these may fault
			copy(mem, want)
			shmOf(w[1]).Unmap(view, round%3 == 0)
			copy(view, want)
		}
	})
}

func TestTooMuchMemory(t *testing.T) {
	bothForms(t, func(t *testing.T, w transporttest.World) {
		for _, n := range []int{math.MaxInt, math.MaxInt - 1<<20, min(math.MaxInt, 1<<46)} {
			if _, err := shmOf(w[0]).Allocate(n); !errors.Is(err, rma.ErrNoMemory) {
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
		if _, err := shmOf(r).Allocate(200 << 20); !errors.Is(err, rma.ErrNoMemory) {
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
	mem, _ := mustAllocate(t, r, n)
	if got := reserved(t, r) - before; got < n {
		t.Errorf("%d of %d bytes are reserved", got, n)
	}
	shmOf(r).Release(mem)
	mem[0], mem[n-1] = 1, 1
	if got := reserved(t, r) - before; got != 0 {
		t.Errorf("%d bytes stay reserved", got)
	}
}

func TestMapRefusesWhatWouldFault(t *testing.T) {
	bothForms(t, func(t *testing.T, w transporttest.World) {
		_, key := mustAllocate(t, w[0], 100)
		far := key
		far.Chunk += 1 << 30
		for key, n := range map[transport.Location]int{key: 1 << 19, far: 100} {
			if _, err := shmOf(w[1]).Map(0, key, n); err == nil {
				t.Errorf("%d bytes at %v were mapped", n, key)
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

func TestOnlyADomainSharesTheHeap(t *testing.T) {
	bothForms(t, func(t *testing.T, w transporttest.World) {
		mem := make([]byte, 10)
		key, _ := shmOf(w[0]).Export(mem)
		shared := key.ChunkSize != 0
		if _, domain := shmOf(w[0]).backend.(*localRank); shared != domain {
			t.Fatalf("Export reports %v", shared)
		}
		if shared && &mustMap(t, w[1], 0, key, len(mem))[0] != &mem[0] {
			t.Error("the peer has other memory")
		}
	})
}

// Blocks stay zeroed and apart though freed ones are written to, and their pages go with the last.
func TestStaleStoresReachNoLaterBlock(t *testing.T) {
	r := transporttest.Open(t, open, 1).Start()[0]
	random, before := rand.New(rand.NewPCG(1, 1)), reserved(t, r)
	var live, stale [][]byte
	for range 2000 {
		mem, _ := mustAllocate(t, r, 1+random.IntN(1<<random.IntN(18)))
		for _, old := range stale {
			if datatype.Overlap(old, mem) {
				t.Fatal("an address was handed out twice")
			}
		}
		if bytes.Count(mem, []byte{0}) != len(mem) {
			t.Fatal("a block is not zeroed")
		}
		copy(mem, transporttest.Pattern(uint64(len(mem)), len(mem)))
		for live, stale = append(live, mem), append(stale, mem); len(live) > 0 && (random.IntN(2) == 0 || len(stale) == 2000); {
			i := random.IntN(len(live))
			if !bytes.Equal(live[i], transporttest.Pattern(uint64(len(live[i])), len(live[i]))) {
				t.Fatal("a live block has changed")
			}
			shmOf(r).Release(live[i])
			live = slices.Delete(live, i, i+1)
		}
	}
	if left := reserved(t, r) - before; uint64(left) > mostUnused+3*pageSize { // each cursor keeps one
		t.Errorf("%d bytes stay reserved", left)
	}
}

func TestRetiredRangesGoOldestFirstAndOnlyWhenNeeded(t *testing.T) {
	var r retiredRanges
	mem := make([]byte, 100)
	for _, start := range []int{50, 10, 30, 20} {
		r.add(mem[start : start+10])
	}
	for _, c := range []struct {
		size      int
		exhausted bool
		want      *byte
	}{{10, false, nil}, {4, true, &mem[56]}, {30, true, &mem[10]}, {7, true, nil}} {
		if got := r.take(c.size, c.exhausted); got != unsafe.Pointer(c.want) {
			t.Errorf("%+v: got %p", c, got)
		}
	}
}

func TestBlocksThatShareAPageAreAllocatedAtOnce(t *testing.T) {
	s := shmOf(transporttest.Open(t, open, 1).Start()[0])
	var all sync.WaitGroup
	for range 4 {
		all.Go(func() {
			for range 20_000 {
				mem, err := s.Allocate(1000)
				if err != nil {
					t.Error(err)
					return
				}
				mem[999] = 1 // it must not fault
				s.Release(mem)
			}
		})
	}
	all.Wait()
}
