package conformance

import (
	"errors"
	"runtime"
	"slices"
	"sync/atomic"

	"github.com/onesided/onesided/comm"
	"github.com/onesided/onesided/internal/sys/debug"
	"github.com/onesided/onesided/mutex"
	"github.com/onesided/onesided/rma"
	"github.com/onesided/onesided/window"
)

// storeThenLoad is Dekker's test. Every rank raises a flag by a call that completes remotely, and then
// gets the next rank's flag. They cannot all miss it.
func storeThenLoad(r *rig) {
	if debug.Race { // a get that overlaps a write is a race, whose value only the hardware bounds
		return
	}
	rounds := r.scale(20, 3000)
	w := expose[int64](r, allocated, 1)
	must(w.LockAll())
	flag, before := make([]int64, 1), int64(0)
	for _, c := range []struct {
		name  string
		raise func(to int64) error
	}{
		{"Put", func(to int64) error { return errors.Join(w.PutValue(to, r.me, 0), w.Flush(r.me)) }},
		{"Accumulate", func(int64) error { return errors.Join(w.Accumulate([]int64{1}, r.me, 0, rma.Sum), w.Flush(r.me)) }},
		{"FetchAndOp", func(int64) error { return errOf(w.FetchAndOp(1, r.me, 0, rma.Sum)) }},
		{"CompareAndSwap", func(to int64) error { return errOf(w.CompareAndSwap(to-1, to, r.me, 0)) }},
	} {
		saw := make([]int32, rounds)
		for round := range saw {
			r.barrier()
			must(c.raise(before + 1))
			if round%2 == 0 {
				flag[0] = got(w.GetValue(r.next(), 0))
			} else {
				must(errors.Join(w.Get(flag, r.next(), 0), w.Flush(r.next())))
			}
			if flag[0] != before {
				saw[round] = 1
			}
			before++
		}
		must(comm.Allreduce(r.c, saw, saw, rma.Max))
		label(c.name, func() { same(saw, slices.Repeat([]int32{1}, rounds), "whether any rank saw a flag") })
	}
	must(w.UnlockAll())
	w.free()
}

// winners has several goroutines make a call at once. It returns how many succeeded, and checks that the
// others were refused with a cause.
func winners(cause error, calls ...func() error) int {
	var ready, won atomic.Int32
	parallel(len(calls), func(i int) {
		for ready.Add(1); int(ready.Load()) < len(calls); {
			runtime.Gosched()
		}
		if err := calls[i](); err == nil {
			won.Add(1)
		} else {
			_ = refused(err, cause)
		}
	})
	return int(won.Load())
}

// epochRaces has a rank's goroutines open and close epochs that exclude each other.
func epochRaces(r *rig) {
	w, target := expose[int64](r, allocated, 1), r.next()
	lock, unlock := func() error { return w.Lock(target) }, func() error { return w.Unlock(target) }
	lockShared := func() error { return w.LockShared(target) }
	for range r.scale(10, 500) {
		for _, rival := range []func() error{lock, lockShared} {
			equal(winners(rma.ErrEpoch, lock, rival), 1, "the number of locks")
			equal(winners(rma.ErrEpoch, unlock, unlock), 1, "the number of unlocks")
		}
	}
	r.inTurn("origin", func(origin int) {
		if r.me != origin {
			return
		}
		most := r.scale(100, 2000)
		if r.sharesMemory(target) {
			most = r.scale(100, 400_000)
		}
		var open, tries atomic.Int32
		epochs := [][2]func() error{ // under NoCheck, the target's lock keeps no epoch out
			{lock, unlock}, {lock, unlock}, {lockShared, unlock},
			{func() error { return w.Lock(target, window.NoCheck) }, unlock},
			{func() error { return w.LockAll(window.NoCheck) }, w.UnlockAll},
		}
		parallel(len(epochs), func(i int) {
			for int(tries.Add(1)) < most {
				if err := epochs[i][0](); err != nil {
					_ = refused(err, rma.ErrEpoch)
					runtime.Gosched()
					continue
				}
				equal(open.Add(1), 1, "the number of open epochs")
				got(w.FetchAndOp(1, target, 0, rma.Sum))
				open.Add(-1)
				must(epochs[i][1]())
			}
		})
	})
	w.free()
}

// unlockRace has two goroutines unlock one hold, however it was taken.
func unlockRace(r *rig, create maker) {
	g := create(r, 1)
	m := got(g.mutex(0, 0))
	for range r.scale(5, 200) {
		must(m.Lock(forever))
		equal(got(m.Token()), got(m.Token()), "a hold's token")
		equal(winners(mutex.ErrNotHeld, m.Unlock, m.Unlock), 1, "the number of unlocks")
		_ = refused(errOf(m.Token()), mutex.ErrNotHeld)
	}
	must(g.free())
}
