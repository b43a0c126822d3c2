//go:build linux && !portable

package shm

import (
	"encoding/binary"
	"errors"
	"fmt"
	"net"
	"os"
	"runtime"
	"sync/atomic"
	"syscall"
	"testing"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/onesided/onesided/internal/transport"
	"github.com/onesided/onesided/internal/transport/transporttest"
	"github.com/onesided/onesided/rma"
)

// Rank 0 is given no address for rank 1, which is therefore a process of the same user outside its job.
func TestOutsiderGetsNoDescriptor(t *testing.T) {
	_, processes := transporttest.Job{
		Size: 2,
		Open: func(cfg transport.Config) (transport.Transport, error) {
			shm, err := Open(cfg)
			if cfg.Rank == 0 {
				return loner{shm}, err
			}
			return shm, err
		},
		Peer: func(r *transporttest.Rank) {
			conn, err := net.DialUnix("unix", nil, processesOf(r).addresses[0].socket())
			if err != nil {
				t.Fatal(err)
			}
			// It claims to be rank 0. The connection may be closed already.
			_, _, _ = conn.WriteMsgUnix(make([]byte, 4), unix.UnixRights(processesOf(r).fd), nil)
			if n, control, _, _, _ := conn.ReadMsgUnix(make([]byte, 4), make([]byte, 64)); n > 0 || control > 0 {
				os.Exit(1)
			}
			os.Exit(0)
		},
	}.Launch(t)
	if status := processes[1].Status(t); status.ExitStatus() != 0 {
		t.Error("the outsider was answered")
	}
}

type loner struct{ transport.Shared }

func (l loner) Start(addresses [][]byte) error { return l.Shared.Start([][]byte{addresses[0], nil}) }

// A listener at a rank's name that is not that rank's process is sent nothing.
func TestImpostorGetsNoDescriptor(t *testing.T) {
	w := transporttest.Open(t, open, 2)
	addresses := w.Addresses()
	forged := address(addresses[1])
	binary.LittleEndian.PutUint32(forged[:], 1<<30) // above every process id
	w[0].MustStart([][]byte{addresses[0], forged[:]})
	w[0].Watch(1)
	conn, err := processesOf(w[1]).listener.AcceptUnix()
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	if n, control, _, _, _ := conn.ReadMsgUnix(make([]byte, 4), make([]byte, 64)); n > 0 || control > 0 {
		t.Error("the impostor was greeted")
	}
	if cause := w[0].Loss(1); !errors.Is(cause, transport.ErrEnded) {
		t.Errorf("the cause is: %v", cause)
	}
}

func TestStartRefusesABadAddress(t *testing.T) {
	w := transporttest.Open(t, open, 2)
	if err := w[0].Start([][]byte{w[0].Address(), {1}}); !errors.Is(err, rma.ErrMismatch) {
		t.Errorf("got %v", err)
	}
}

// Rank 1 is killed while it holds the lock of rank 2's inbox. Rank 0 has never met it.
func TestWriterKilledInsideAQueueWrite(t *testing.T) {
	for _, published := range []bool{false, true} {
		t.Run(fmt.Sprint("published=", published), func(t *testing.T) {
			r, processes := transporttest.Job{Open: open, Size: 3, Peer: func(r *transporttest.Rank) {
				if r.Config.Rank == 2 {
					transporttest.Echo(r)
				}
				s := shmOf(r)
				in := s.reach(s.peers[2], transport.Wait)
				for !in.writer.CompareAndSwap(0, le(2)) {
					runtime.Gosched()
				}
				if tail := in.tail; published {
					in.append(1, transport.Packed{}, make([]byte, 1000))
					in.tail = tail
				} else {
					in.cells[tail.get()%cellCount].sender.set(1<<8 | inBulk)
				}
				_ = syscall.Kill(os.Getpid(), syscall.SIGKILL)
			}}.Launch(t)
			if status := processes[1].Status(t); status.Signal() != syscall.SIGKILL {
				t.Fatalf("rank 1 ended with %v", status)
			}
			for range 2 * cellCount {
				r.Ping(2)
			}
		})
	}
}

// A rank that stores to shared memory without end must be dead by the time it is lost.
func TestLostRankStoresNoMore(t *testing.T) {
	errUnwanted := errors.New("unwanted")
	for name, want := range map[string]error{"stopped": transport.ErrSilent, "evicted": errUnwanted} {
		t.Run(name, func(t *testing.T) {
			word := func(mem []byte) *atomic.Uint32 { return (*atomic.Uint32)(unsafe.Pointer(&mem[0])) }
			r, processes := transporttest.Job{Open: open, Size: 2, Timeout: time.Second, Peer: func(r *transporttest.Rank) {
				at := transport.Location{Chunk: r.Next().Header.X, ChunkSize: chunkSize}
				for counter := word(mustMap(t, r, 0, at, 4)); ; runtime.Gosched() {
					if counter.Add(1) == 1000 {
						r.MustSend(0, transport.Header{}, nil)
					}
				}
			}}.Launch(t)
			mem, key := mustAllocate(t, r, 4)
			r.MustSend(1, transport.Header{X: key.Chunk}, nil)
			if r.Next(); word(mem).Load() < 1000 {
				t.Fatal("the peer's stores do not show")
			}
			if name == "stopped" {
				processes[1].MustSignal(t, syscall.SIGSTOP)
			} else {
				r.Evict(1, errUnwanted)
			}
			if cause := r.Loss(1); !errors.Is(cause, want) {
				t.Errorf("the cause is: %v", cause)
			}
			last := word(mem).Load()
			if status := processes[1].Status(t); status.Signal() != syscall.SIGKILL || word(mem).Load() != last {
				t.Errorf("it ended with %v, %d stores after it was lost", status, word(mem).Load()-last)
			}
		})
	}
}

// The transport's goroutine goes to sleep after each message, and the next one wakes it.
func TestIdleRankSleeps(t *testing.T) {
	bothForms(t, func(t *testing.T, w transporttest.World) {
		s := shmOf(w[1])
		for range 20 {
			sleeps := s.sleeps.Load()
			w[0].MustSend(1, transport.Header{}, nil)
			w[1].Next()
			for s.sleeps.Load() == sleeps || s.inbox.asleep.Load() == 0 {
				runtime.Gosched()
			}
		}
		if s.Counters()[1].Value < 20 {
			t.Errorf("it counts %v", s.Counters())
		}
	})
}

// BenchmarkIdle reports the processor time that two connected ranks use while nothing happens.
func BenchmarkIdle(b *testing.B) {
	w := transporttest.Open(b, open, 2).Start()
	w[0].MustSend(1, transport.Header{}, nil)
	w[1].Next()
	used := func() time.Duration {
		var now unix.Timespec
		if err := unix.ClockGettime(unix.CLOCK_PROCESS_CPUTIME_ID, &now); err != nil {
			b.Fatal(err)
		}
		return time.Duration(now.Nano())
	}
	before := used()
	for b.Loop() {
		time.Sleep(time.Second)
	}
	b.ReportMetric(100*float64(used()-before)/float64(b.Elapsed()), "%core")
}
