package mutex

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/onesided/onesided/comm"
	"github.com/onesided/onesided/rma"
)

func TestGoroutinesEnterInOrder(t *testing.T) {
	play(t, []func(*rank){meetOnly(0), func(r *rank) {
		must(r.Lock(forever))
		var (
			order   []int
			results []func() error
		)
		impatient, cancel := context.WithCancel(forever)
		for i, ctx := range []context.Context{impatient, forever, impatient, forever, forever, impatient} {
			results = append(results, r.behind(ctx, func(ctx context.Context) error {
				if err := r.Lock(ctx); err != nil {
					return err
				}
				order = append(order, i)
				return r.Unlock()
			}))
		}
		cancel()
		for _, i := range []int{0, 2, 5} {
			r.fails(results[i](), context.Canceled, 0)
		}
		must(errors.Join(r.Unlock(), results[1](), results[3](), results[4]()))
		r.expect(slices.Equal(order, []int{1, 3, 4}), "first come, first served")
	}})
}

func TestWaiterNamesTheHolder(t *testing.T) {
	play(t, []func(*rank){meetOnly(2), func(r *rank) {
		r.meet()
		locked := r.asleepIn(r.Lock)
		r.expect(strings.Contains(r.waits(), "number 0 of rank 0, held by rank 2"), r.waits())
		r.meet()
		must(errors.Join(locked(), r.Unlock()))
	}, func(r *rank) {
		must(r.Lock(forever))
		meetOnly(2)(r)
		must(r.Unlock())
	}})
}

// underQuantum has rank 1 unlock while rank 2 waits, and then go on with after.
func underQuantum(t *testing.T, quantum time.Duration, after func(*rank)) {
	play(t, []func(*rank){meetOnly(3), func(r *rank) {
		must(r.Lock(forever))
		meetOnly(2)(r)
		must(r.Unlock())
		after(r)
		r.meet()
	}, func(r *rank) {
		r.meet()
		locked := r.asleepIn(r.Lock)
		r.meet()
		must(locked())
		r.meet()
		must(r.Unlock())
	}}, Quantum(quantum))
}

// yieldAndDie is die for a rank that has no hold. One that has the mutex cached would count as its holder.
func (r *rank) yieldAndDie() {
	if r.m.cell.Cache != nil {
		must(r.m.yield())
		must1(r.m.cell.Status(forever))
	}
	r.die()
}

func TestQuantumEndsThoughItsRankMakesNoCall(t *testing.T) {
	underQuantum(t, time.Millisecond, func(*rank) {})
}

func TestQuantumLetsARankRetakeAndDieAsNoHolder(t *testing.T) {
	underQuantum(t, time.Hour, func(r *rank) {
		for range 100 {
			r.lockAndUnlock()
		}
		r.yieldAndDie()
	})
}

// A goroutine that waits while another of its rank holds the mutex shares that one's turn.
func TestAWaitBehindItsOwnRankBeginsNoTimeSlice(t *testing.T) {
	underQuantum(t, time.Hour, func(r *rank) {
		if r.m.path() != mapped { // its cache keeps the time slice
			r.yieldAndDie()
		}
		must(r.Lock(forever))
		end, second := r.m.details().slice.End, r.behind(forever, r.Lock)
		must(errors.Join(r.Unlock(), second(), r.Unlock()))
		r.expect(r.m.details().slice.End == end, "the time slice ends when it would have")
		r.die()
	})
}

// Nor does it if the timer ends the reservation meanwhile. Two goroutines could otherwise keep the
// mutex from all other ranks for good.
func TestAWaitThatOutlastsTheReservationBeginsNoTimeSlice(t *testing.T) {
	underQuantum(t, time.Hour, func(r *rank) {
		if r.m.path() != mapped {
			r.yieldAndDie()
		}
		must(r.Lock(forever))
		must(r.Unlock())
		must(r.Lock(forever))
		end, second := r.m.details().slice.End, r.behind(forever, r.Lock)
		r.m.expire()
		must(errors.Join(r.Unlock(), second()))
		renewed := r.m.details().slice.End != end
		must(r.Unlock())
		r.expect(!renewed, "the time slice is not renewed")
		r.die()
	})
}

func TestBadArguments(t *testing.T) {
	play(t, []func(*rank){func(r *rank) {
		var none context.Context
		for _, err := range []error{r.Lock(none), r.RLock(none), r.Recover(none, nil), r.Recover(forever, nil)} {
			r.fails(err, rma.ErrArg, 0)
		}
		r.fails(r.RUnlock(), ErrNotHeld, 0)
		r.fails(new(Mutex).Lock(forever), rma.ErrArg, -1)
		r.RLocker().Lock()
		r.fails(r.Unlock(), ErrNotHeld, 0)
		r.RLocker().Unlock()
	}})
}

func TestCreateFailsOnAllRanks(t *testing.T) {
	for want, odd := range map[error]func(*comm.Comm) error{
		rma.ErrMismatch: func(c *comm.Comm) error { return errOf(CreateRW(c, 1)) },
		rma.ErrArg:      func(c *comm.Comm) error { return errOf(Create(c, 1, Quantum(-1))) },
		rma.ErrNoMemory: func(c *comm.Comm) error { return errOf(Create(c, int(^uint(0)>>1))) },
	} {
		must(comm.Local(3, func(c *comm.Comm) error {
			create := func(c *comm.Comm) error { return errOf(Create(c, 1)) }
			if c.Rank() == 1 {
				create = odd
			}
			if err := create(c); !errors.Is(err, want) {
				t.Errorf("rank %d: got %v, want %v", c.Rank(), err, want)
			}
			return must1(Create(c, 1)).Free()
		}))
	}
}

func TestKeysSpreadEvenly(t *testing.T) {
	const mutexes, keysEach = 64, 1000
	must(comm.Local(1, func(c *comm.Comm) error {
		g, counts := must1(Create(c, mutexes)), map[*Mutex]int{}
		for i := range mutexes * keysEach {
			counts[g.For(fmt.Sprint("account/", i))]++
		}
		if keys := slices.Collect(maps.Values(counts)); len(keys) != mutexes || slices.Min(keys) < keysEach*0.8 || slices.Max(keys) > keysEach*1.2 {
			t.Errorf("keys by mutex: %v", keys)
		}
		return g.Free()
	}))
}

func TestCallsAllocateNothing(t *testing.T) {
	playOn(t, "shm", []func(*rank){meetOnly(0), func(r *rank) {
		g := (*RWGroup)(r.m.home.set)
		if n := testing.AllocsPerRun(1000, func() {
			must(g.For("key").Lock(forever))
			must(g.For("key").Unlock())
			must1(r.TryLock())
			must1(r.Token())
			must(r.Unlock())
			must(r.RLock(forever))
			must1(r.TryRLock())
			must(errors.Join(r.RUnlock(), r.RUnlock()))
		}); n != 0 {
			t.Errorf("%v allocations", n)
		}
	}})
}

func heapInUse() uint64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return stats.HeapAlloc
}

// lockAll makes a group of so many mutexes on 4 ranks, each of which takes them all once. It returns
// the memory that this takes: under comm.Local, all of it is on Go's heap.
func lockAll(total int) (bytes uint64) {
	const ranks = 4
	before := heapInUse()
	must(comm.Local(ranks, func(c *comm.Comm) error {
		g := must1(Create(c, total/ranks))
		for i := range total {
			m := must1(g.Mutex((c.Rank()+i*ranks/total)%ranks, i%(total/ranks)))
			must(errors.Join(m.Lock(forever), m.Unlock()))
		}
		if must(c.Barrier()); c.Rank() == 0 {
			bytes = heapInUse() - before
		}
		return g.Free()
	}, comm.WithTransport("shm")))
	return bytes
}

func TestHundredThousandMutexesFitIn64MiB(t *testing.T) {
	if bytes := lockAll(100_000); bytes > 64<<20 {
		t.Errorf("they take %d MiB", bytes>>20)
	}
}
