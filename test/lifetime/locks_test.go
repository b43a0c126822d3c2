//go:build linux

package lifetime

import (
	"errors"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/onesided/onesided/comm"
	"github.com/onesided/onesided/mutex"
	"github.com/onesided/onesided/test/jobtest"
	"github.com/onesided/onesided/window"
)

func TestCloseEndsEpochsAndHolds(t *testing.T) {
	onEachTransport(t, jobtest.Job{Program: "closing-locks", Ranks: 3})
}

// Rank 1 closes the world with a put in an open epoch, and a mutex. Rank 2 needs both.
func closeWithLocks(c *comm.Comm) {
	w, m := must(window.Allocate[int64](c, 1)), must(must(mutex.Create(c, 1)).Mutex(0, 0))
	if c.Rank() == 1 {
		check(m.Lock(forever), w.Lock(0), w.Flush(0), w.PutValue(5, 0, 0))
	}
	if check(c.Barrier()); c.Rank() == 2 {
		check(w.Lock(0))
		expect(must(w.GetValue(0, 0)) == 5, "the put of the closing rank is lost")
		expect(errors.Is(m.Lock(forever), mutex.ErrOwnerDied), "its mutex does not need repair")
	}
}

func TestCloseEndsAnEpochWholeAndForGood(t *testing.T) {
	for range 5 {
		onEachTransport(t, jobtest.Job{Program: "closing-puts", Ranks: 2})
	}
}

// Rank 1 closes the world while its goroutines put and get under an exclusive lock.
func closeWhilePutting() {
	defer watchdog().Stop()
	c := must(comm.Init())
	w := must(window.Allocate[int64](c, 2+4096))
	if c.Rank() == 0 {
		check(c.Barrier(), w.Lock(0))
		clear(w.Local()[2:])
		time.Sleep(50 * time.Millisecond)
		expect(w.Local()[0] == 5, "a put that had returned is lost")
		expect(all(w.Local()[2:], 0), "a put landed in the next holder's epoch")
		check(c.Close())
		return
	}
	check(w.Lock(0), w.Flush(0), c.Barrier())
	var workers sync.WaitGroup
	for _, n := range []int{1, 1, 4096, 4096, 4096, 0} {
		workers.Go(func() {
			for src := slices.Repeat([]int64{1}, n); w.Put(src, 0, 2) == nil && (n > 0 || errOf(w.GetValue(0, 1)) == nil); {
			}
		})
	}
	time.Sleep(5 * time.Millisecond)
	check(w.PutValue(5, 0, 0), c.Close())
	workers.Wait()
}

func TestCloseUnlocksWithoutWaitingForAnotherGrant(t *testing.T) {
	jobtest.Job{Program: "closing-order", Ranks: 4, Env: []string{"RMA_TRANSPORT=tcp"}}.Succeed(t)
}

// Rank 2 holds target 1 and has asked for target 0. Rank 3 holds target 0 and waits for target 1.
func closeWithAnUngrantedLock(c *comm.Comm) {
	w, first := must(window.Allocate[int64](c, 1)), 3-c.Rank()
	if c.Rank() >= 2 {
		check(w.Lock(first), w.Flush(first))
	}
	if check(c.Barrier()); c.Rank() == 2 {
		check(w.Lock(0), w.PutNotify([]int64{1}, 0, 0, 0))
	} else if c.Rank() == 3 {
		check(w.Lock(1), w.Flush(1))
	}
}

func TestFreeLeavesOnlyARealHoldInNeedOfRepair(t *testing.T) {
	jobtest.Job{Program: "no-orphan", Ranks: 2}.Succeed(t)
}

func freeWhileLocking(c *comm.Comm) {
	for range 300 {
		g := must(mutex.Create(c, 1))
		m, held := must(g.Mutex(0, 0)), []bool{false}
		var worker sync.WaitGroup
		worker.Go(func() {
			for !held[0] && c.Rank() == 0 && m.Lock(forever) == nil {
				held[0] = m.Unlock() != nil
			}
		})
		var err error
		for i := 0; i < 2000 && err == nil && c.Rank() == 1; i++ {
			if err = m.Lock(forever); err == nil {
				check(m.Unlock())
			}
		}
		time.Sleep(20 * time.Microsecond)
		check(g.Free())
		worker.Wait()
		check(comm.Bcast(c, held, 0))
		expect(err == nil || held[0], "nobody held the mutex, and Lock returned %v", err)
	}
}
