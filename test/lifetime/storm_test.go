//go:build linux

package lifetime

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"runtime"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/onesided/onesided/comm"
	"github.com/onesided/onesided/mutex"
	"github.com/onesided/onesided/rma"
	"github.com/onesided/onesided/test/jobtest"
	"github.com/onesided/onesided/window"
)

// The endings of a storm. With "close" a job has one round.
var endings = []string{"free", "revoke", "close"}

func TestStorm(t *testing.T) {
	for _, ending := range endings {
		jobs, rounds := 1, 40
		if testing.Short() {
			rounds = 10
		}
		if ending == "close" {
			jobs, rounds = rounds/2, 1
		}
		for seed := range jobs {
			t.Run(fmt.Sprint(ending, "/", seed), func(t *testing.T) {
				onEachTransport(t, jobtest.Job{Program: "storm", Ranks: 3, Args: []string{ending, fmt.Sprint(seed), fmt.Sprint(rounds)}})
			})
		}
	}
}

// A window of a storm has a ticket counter, then elements that are always 7: for gets, and as many for
// accumulating calls. Then come those that take any sum, and those that each worker of each rank puts to.
// So no two accesses conflict, as MPI's rules and the race detector require.
const (
	long    = 20_000
	ticket  = 0
	sevens  = 1
	scratch = sevens + 2*long
	puts    = scratch + long
	putters = 2 // on each rank
)

// A target is a window with an open epoch, and the displacement of its elements on every rank.
type target struct {
	*window.Window[int64]
	base int
	mem  []int64 // this rank's part
}

type objects struct {
	c       *comm.Comm
	targets []target
	epochs  *window.Window[int64] // the workers open its epochs
	plain   *mutex.Group          // rank 0 never unlocks its mutex 0
	shared  *mutex.RWGroup
}

func newObjects(world *comm.Comm) *objects {
	n := puts + world.Size()*putters*long
	c := must(world.Dup())
	o := &objects{c: c, epochs: must(window.Allocate[int64](c, 1)), plain: must(mutex.Create(c, 2)), shared: must(mutex.CreateRW(c, 1, mutex.Quantum(time.Millisecond)))}
	allocated, own, block := must(window.Allocate[int64](c, n)), make([]int64, n), must(window.AllocMem[int64](c, n))
	dynamic, attached := must(window.CreateDynamic[int64](c)), must(window.AllocMem[int64](c, n))
	o.targets = []target{
		{allocated, 0, allocated.Local()}, {must(window.Create(c, own)), 0, own},
		{must(window.Create(c, block)), 0, block}, {dynamic, must(dynamic.Attach(attached)), attached},
	}
	o.epochs.Local()[0] = 7
	for _, t := range o.targets {
		copy(t.mem[sevens:], slices.Repeat([]int64{7}, 2*long))
		check(t.LockAll())
	}
	if c.Rank() == 0 {
		check(must(o.plain.Mutex(0, 0)).Lock(forever))
	}
	check(c.Barrier())
	return o
}

// A worker makes random calls. Each either fails, or has its result checked.
type worker struct {
	*objects
	random  *rand.Rand
	tickets map[[2]int]int64 // by window and rank, the next at least
	token   uint64
	number  int // among the putters of all ranks
	src     []int64
}

// ended reports whether a call failed, which it may only do for a cause that the storm explains.
func ended(errs ...error) bool {
	for _, err := range errs {
		causes := []error{rma.ErrClosed, rma.ErrRevoked, rma.ErrEpoch, mutex.ErrOwnerDied, context.DeadlineExceeded}
		expect(err == nil || slices.ContainsFunc(causes, func(cause error) bool { return errors.Is(err, cause) }), "%v", err)
	}
	return errors.Join(errs...) != nil
}

func wait(r *rma.Request, err error) error { return cmp.Or(err, r.Wait(forever)) }

func (w *worker) useWindow() {
	index, to, n := w.random.IntN(len(w.targets)), w.random.IntN(w.c.Size()), []int{1, 9, long}[w.random.IntN(3)]
	t, src, dst := w.targets[index], w.src[:n], make([]int64, n)
	fixed, free, column := t.base+sevens, t.base+scratch, rma.Vector((n+1)/2, 1, 2)
	own := t.base + puts + w.number*long
	read := func(errs ...error) {
		expect(ended(errs...) || all(dst, 7), "a read of %d elements has other values", n)
	}
	value := func(v int64, err error) { expect(ended(err) || v == 7, "a read gave %d", v) }
	switch w.random.IntN(14) {
	case 0:
		key := [2]int{index, to}
		if drawn, err := t.FetchAndOp(1, to, t.base+ticket, rma.Sum); !ended(err) {
			expect(drawn >= w.tickets[key], "ticket %d came after %d", drawn, w.tickets[key]-1)
			w.tickets[key] = drawn + 1
		}
	case 1:
		value(t.GetValue(to, fixed))
	case 2:
		value(t.CompareAndSwap(0, 1, to, fixed+long))
	case 3:
		if err := t.Get(dst, to, fixed); !ended(err) {
			read(t.Flush(to))
		}
	case 4:
		read(wait(t.RGet(dst, to, fixed)))
	case 5:
		read(wait(t.RGetAccumulate(dst, src, to, fixed+long, rma.Max)))
	case 6:
		dst = dst[:(n+1)/2]
		read(wait(t.RGetLayout(dst, rma.Contiguous(len(dst)), to, fixed, column)))
	case 7:
		ended(t.Put(src, to, own), t.FlushLocal(to))
	case 8:
		ended(t.PutValue(7, to, own), t.Sync(), t.FlushAll())
	case 9:
		ended(t.Accumulate(src, to, free, rma.Sum), t.Flush(to))
	case 10:
		ended(wait(t.RAccumulateLayout(src[:(n+1)/2], rma.Contiguous((n+1)/2), to, free, column, rma.Sum)))
	case 11:
		ended(t.PutNotify(src, to, own, 0), errOf(t.TestNotify(0, 1)), t.FlushLocalAll())
	case 12:
		ctx, cancel := context.WithTimeout(forever, 100*time.Microsecond)
		defer cancel()
		expect(ended(t.WaitNotify(ctx, 1, 1)), "a notification came from nowhere")
	case 13:
		mem := make([]int64, 1)
		if _, err := w.targets[3].Attach(mem); !ended(err) {
			ended(w.targets[3].Detach(mem))
		}
	}
}

func (w *worker) useEpoch() {
	to, lock := w.random.IntN(w.c.Size()), []func(int, ...window.Assert) error{w.epochs.Lock, w.epochs.LockShared}[w.random.IntN(2)]
	if !ended(lock(to)) {
		v, err := w.epochs.GetValue(to, 0)
		expect(ended(err) || v == 7, "a read under a lock gave %d", v)
		ended(w.epochs.Unlock(to))
	}
	time.Sleep(time.Duration(w.random.IntN(200)) * time.Microsecond) // Free needs a moment without an epoch
}

func (w *worker) useMutex() {
	held, m, rw := unlessEnded(w.plain.Mutex(0, 0)), unlessEnded(w.plain.Mutex(1, 1)), unlessEnded(w.shared.Mutex(2, 0))
	switch choice := w.random.IntN(4); {
	case held == nil || m == nil || rw == nil:
	case choice == 0:
		ok, err := held.TryLock()
		expect(ended(err) || !ok, "TryLock took a mutex that rank 0 holds")
	case choice == 1 && !ended(m.Lock(forever)):
		if token, err := m.Token(); !ended(err) {
			expect(token > w.token, "token %d came after %d", token, w.token)
			w.token = token
		}
		ended(m.Unlock())
	case choice == 2 && !ended(rw.RLock(forever)):
		ended(rw.RUnlock())
	case choice == 3 && !ended(rw.Lock(forever)):
		ended(rw.Unlock())
	}
}

func unlessEnded[T any](v *T, err error) *T {
	ended(err)
	return v
}

func (w *worker) useComm() {
	n, me := []int{1, long}[w.random.IntN(2)], w.c.Rank()
	dst := make([]int64, n)
	_, err := comm.Sendrecv(w.c, w.src[:n], me, 0, dst, me, 0)
	expect(ended(err) || all(dst, 7), "a message has other values")
}

func storm() {
	defer watchdog().Stop()
	ending, seed, rounds := os.Args[1], must(strconv.Atoi(os.Args[2])), must(strconv.Atoi(os.Args[3]))
	world := must(comm.Init())
	random := rand.New(rand.NewPCG(uint64(seed), uint64(world.Rank())))
	for range rounds {
		o := newObjects(world)
		var stop atomic.Bool
		var workers sync.WaitGroup
		uses := []func(*worker){(*worker).useWindow, (*worker).useWindow, (*worker).useEpoch, (*worker).useMutex, (*worker).useMutex, (*worker).useComm}
		for i, use := range uses {
			w := &worker{objects: o, number: world.Rank()*putters + i%putters, random: rand.New(rand.NewPCG(random.Uint64(), 0)), tickets: map[[2]int]int64{}, src: slices.Repeat([]int64{7}, long)}
			workers.Go(func() {
				for ; !stop.Load(); runtime.Gosched() {
					use(w)
				}
			})
		}
		time.Sleep(time.Duration(random.IntN(10_000)) * time.Microsecond)
		if ending == "close" {
			check(world.Close())
		} else {
			o.free(world, ending == "revoke")
		}
		// What the program owns is its own again, and a later window gets nothing from an earlier one.
		own, fresh := slices.Clone(o.targets[1].mem), []int64{0}
		if ending != "close" {
			fresh = must(window.Allocate[int64](world, len(own))).Local()
		}
		time.Sleep(time.Millisecond)
		stop.Store(true)
		workers.Wait()
		expect(slices.Equal(own, o.targets[1].mem), "the program's memory changed after the window's end")
		expect(all(fresh, 0), "a store reached a later window")
	}
	if ending != "close" {
		check(world.Close())
	}
}

func (o *objects) free(world *comm.Comm, revoke bool) {
	if revoke {
		check(world.Barrier()) // the others have finished their constructors
		o.c.Revoke()
	}
	for _, t := range o.targets {
		ended(t.UnlockAll())
		check(t.Free())
	}
	err := o.epochs.Free()
	for ; errors.Is(err, rma.ErrEpoch); err = o.epochs.Free() {
		runtime.Gosched()
	}
	check(err, o.plain.Free(), o.shared.Free(), o.c.Close())
	check(window.FreeMem(world, o.targets[2].mem), window.FreeMem(world, o.targets[3].mem))
}
