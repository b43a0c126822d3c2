//go:build linux

package faults

import (
	"errors"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/onesided/onesided/comm"
	"github.com/onesided/onesided/mutex"
	"github.com/onesided/onesided/rma"
	"github.com/onesided/onesided/window"
)

// What a mutex's holder leaves to the next: its operations, and a lower token.
var handovers = map[string]program{
	"a-forgotten-Flush":      {ranks: 4, body: forgetFlushes},
	"Close-before-Unlock":    {ranks: 3, body: closeBeforeUnlock},
	"a-lock-not-yet-granted": {ranks: 3, body: unlockBehindAWindowLock},
	"a-lock-granted-since":   {ranks: 2, body: unlockAfterALateGrant},
	"other-goroutines-send":  {ranks: 2, body: unlockBesideLongTransfers},
	"NoFlush":                {ranks: 2, env: impatient, body: unlockBesideAStoppedTarget},
	"a-later-group":          {ranks: 2, body: replaceAGroup},
}

func forgetFlushes(c *comm.Comm) error {
	const goroutines, rounds = 3, 40
	w, g := must(window.Create(c, make([]int, goroutines))), must(mutex.Create(c, goroutines))
	check(w.LockAll())
	var all sync.WaitGroup
	for i := range goroutines {
		all.Go(func() {
			for m, n := must(g.Mutex(0, i)), 0; n < rounds; n++ {
				check(m.Lock(forever), w.PutValue(must(w.GetValue(1+i, i))+1, 1+i, i), m.Unlock())
			}
		})
	}
	all.Wait()
	check(c.Barrier())
	for i := range goroutines {
		expect(must(w.GetValue(1+i, i)) == rounds*c.Size(), "an increment of counter %d is lost", i)
	}
	return nil
}

func closeBeforeUnlock(c *comm.Comm) error {
	m := must(must(mutex.Create(c, 1)).Mutex(0, 0))
	for range 50 {
		w := must(window.Create(c, make([]int, 1)))
		if c.Rank() == 0 {
			check(m.Lock(forever), w.Lock(1), w.PutValue(7, 1, 0))
		}
		switch check(c.Barrier()); c.Rank() {
		case 0:
			check(w.Close(), m.Unlock())
		case 1:
			check(m.Lock(forever), w.Sync())
			expect(w.Local()[0] == 7, "the put is not there")
			check(m.Unlock())
		}
		check(c.Barrier(), w.Close())
	}
	return nil
}

// Rank 1 holds the window's lock and wants the mutex. Rank 0 holds the mutex, and has asked for that lock.
func unlockBehindAWindowLock(c *comm.Comm) error {
	w, m := must(window.Create(c, make([]int, 1))), must(must(mutex.Create(c, 1)).Mutex(0, 0))
	switch c.Rank() {
	case 0:
		check(m.Lock(forever), c.Barrier(), w.Lock(2), w.PutValue(7, 2, 0))
		flushed := make(chan error)
		go func() { flushed <- w.Flush(2) }()
		check(m.Unlock(), <-flushed)
		expect(must(w.GetValue(2, 0)) == 7, "the put is lost")
		return w.Unlock(2)
	case 1:
		check(w.Lock(2), w.Flush(2), c.Barrier(), m.Lock(forever), m.Unlock())
		return w.Unlock(2)
	}
	return c.Barrier()
}

func replaceAGroup(c *comm.Comm) error {
	token := func(g *mutex.Group) uint64 {
		m := g.For("ledger")
		check(m.Lock(forever))
		defer func() { check(m.Unlock()) }()
		return must(m.Token())
	}
	standby, first, last := must(mutex.Create(c, 1)), must(mutex.Create(c, 1)), uint64(0)
	for range 100 {
		last = token(first)
	}
	check(c.Barrier())
	expect(token(standby) > last && token(must(mutex.Create(c, 2))) > last, "a token is below %d", last)
	return nil
}

// Rank 0 has heard that the window's lock is taken, and has made no call since it was granted.
func unlockAfterALateGrant(c *comm.Comm) error {
	w, m := must(window.Create(c, make([]int, 2))), must(must(mutex.Create(c, 1)).Mutex(0, 0))
	if c.Rank() == 1 {
		check(w.Lock(1), c.Barrier(), c.Barrier(), w.Unlock(1), m.Lock(forever), w.Sync())
		expect(w.Local()[1] == 7, "the put is not there")
		return errors.Join(m.Unlock(), c.Barrier())
	}
	check(m.Lock(forever), c.Barrier(), w.LockShared(1), w.PutValue(1, 1, 0))
	time.Sleep(50 * time.Millisecond) // the batch leaves
	check(c.Barrier())
	time.Sleep(time.Second)
	check(w.PutValue(7, 1, 1), m.Unlock(), c.Barrier())
	return w.Unlock(1)
}

func unlockBesideLongTransfers(c *comm.Comm) error {
	data := make([]int, 1<<17)
	w, m := must(window.Create(c, make([]int, len(data)))), must(must(mutex.Create(c, 1)).Mutex(0, 0))
	if c.Rank() == 1 {
		return c.Barrier()
	}
	var done atomic.Bool
	var senders sync.WaitGroup
	check(w.LockAll())
	for range 4 {
		senders.Go(func() {
			for !done.Load() {
				check(w.Accumulate(data, 1, 0, rma.Sum))
			}
		})
	}
	for range 20 {
		check(m.Lock(forever), w.PutValue(1, 1, 0), m.Unlock())
	}
	done.Store(true)
	senders.Wait()
	return errors.Join(w.UnlockAll(), c.Barrier())
}

// An Unlock that waited for the stopped target would return only once that rank has failed.
func unlockBesideAStoppedTarget(c *comm.Comm) error {
	w, g, pids := must(window.Create(c, make([]int, 1))), must(mutex.Create(c, 1, mutex.NoFlush())), pidsOf(c)
	if c.Rank() == 0 {
		m := must(g.Mutex(0, 0))
		check(m.Lock(forever), w.Lock(1), w.Flush(1), syscall.Kill(pids[1], syscall.SIGSTOP))
		time.Sleep(50 * time.Millisecond) // the signal stops each thread in turn
		check(w.PutValue(7, 1, 0), m.Unlock(), syscall.Kill(pids[1], syscall.SIGCONT), w.Unlock(1))
	}
	return c.Barrier()
}
