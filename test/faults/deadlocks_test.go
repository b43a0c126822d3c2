//go:build linux

package faults

import (
	"context"
	"errors"
	"os"
	"os/signal"
	"sync"
	"testing"
	"time"

	"github.com/onesided/onesided/comm"
	"github.com/onesided/onesided/mutex"
	"github.com/onesided/onesided/rma"
	"github.com/onesided/onesided/window"
)

// patience is longer than it takes to find a deadlock.
const patience = 4 * time.Second

var deadlocks = map[string]program{
	"Free-against-Barrier": {ranks: 3, body: freeAgainstBarrier},
	"two-ranks-of-four":    {ranks: 4, body: deadlockInPart},
	"two-mutexes":          {ranks: 2, body: lockInTurn},
	"one-mutex-twice": {ranks: 1, only: "shm", body: func(c *comm.Comm) error {
		m := must(must(mutex.Create(c, 1)).Mutex(0, 0))
		check(m.Lock(forever))
		is(m.Lock(forever), rma.ErrDeadlock, "held by rank 0")
		return m.Unlock()
	}},
	"two-epoch-locks": {ranks: 2, body: lockWindowsInTurn},
	"nobody-is-left-to-send": {ranks: 2, body: func(c *comm.Comm) error {
		_, stop := signal.NotifyContext(forever, os.Interrupt)
		defer stop()
		if c.Rank() == 0 {
			is(must(comm.Irecv(c, []byte{0}, comm.AnySource, 0)).Wait(forever), rma.ErrDeadlock, "receive from any rank", "rank 1 waits for all ranks to close")
		}
		return nil
	}},

	"none-beside-a-goroutine": {ranks: 2, prints: "rank 1 waits for a message (world rank 0)", body: func(c *comm.Comm) error {
		var sender sync.WaitGroup
		defer sender.Wait()
		sender.Go(func() {
			<-time.After(patience)
			check(comm.Send(c, []byte{0}, 1-c.Rank(), 0))
		})
		return errOf(comm.Recv(c, []byte{0}, 1-c.Rank(), 0))
	}},
	"none-with-a-context": {ranks: 2, prints: "Defer Close instead", body: func(c *comm.Comm) error {
		w := must(window.Allocate[int64](c, 1))
		ctx, cancel := context.WithCancel(forever)
		if time.AfterFunc(patience, cancel); c.Rank() == 0 {
			is(w.WaitNotify(ctx, 0, 1), context.Canceled)
		}
		return w.Free()
	}},
	"none-on-a-channel": {ranks: 2, prints: "rank 1 has an unmatched receive from world rank 0", body: func(c *comm.Comm) error {
		r := must(comm.Irecv(c, []byte{0}, 1-c.Rank(), 0))
		select {
		case <-r.Done():
		case <-time.After(patience):
		}
		return nil
	}},
	"none-with-a-deadline": {ranks: 2, body: func(c *comm.Comm) error {
		w := must(window.Allocate[int64](c, 1))
		ctx, cancel := context.WithTimeout(forever, patience)
		defer cancel()
		if c.Rank() == 0 {
			is(w.WaitNotify(ctx, 0, 1), context.DeadlineExceeded)
		}
		return w.Free()
	}},
	"none-for-a-reader-that-will-pass": {ranks: 3, body: bypassOften},
	"none-behind-a-quantum":            {ranks: 2, body: waitOutAQuantum},
}

func freeAgainstBarrier(c *comm.Comm) error {
	w := must(window.Allocate[int64](c, 1))
	call := c.Barrier
	if c.Rank() == 1 {
		call = w.Free
	}
	var worker sync.WaitGroup // a goroutine that waits for another can end nothing
	worker.Go(func() { is(call(), rma.ErrDeadlock, "rank 0 waits for Barrier", "rank 1 waits for all ranks to free") })
	worker.Wait()
	return errOf(c.Shrink())
}

func deadlockInPart(c *comm.Comm) error {
	if rank := c.Rank(); rank >= 2 {
		is(errOf(comm.Recv(c, []byte{0}, 5-rank, 0)), rma.ErrDeadlock)
		check(comm.Send(c, []byte{0}, rank-2, 0))
	} else {
		for found := false; !found; time.Sleep(10 * time.Millisecond) {
			_, found, _ = comm.Iprobe[byte](c, comm.AnySource, 0)
		}
	}
	return c.Barrier()
}

// anyDeadlock is collective. The first rank to give up frees the others.
func anyDeadlock(c *comm.Comm, err error) error {
	if err != nil {
		is(err, rma.ErrDeadlock)
	}
	expect(!must(c.Agree(err == nil)), "no rank found the deadlock")
	return nil
}

func lockInTurn(c *comm.Comm) error {
	g := must(mutex.Create(c, 1))
	mine, other := must(g.Mutex(c.Rank(), 0)), must(g.Mutex(1-c.Rank(), 0))
	check(mine.Lock(forever), c.Barrier())
	err := other.Lock(forever)
	if err == nil {
		check(other.Unlock())
	}
	check(mine.Unlock(), anyDeadlock(c, err))
	return errors.Join(other.Lock(forever), other.Unlock(), g.Free())
}

func lockWindowsInTurn(c *comm.Comm) error {
	w, other := must(window.Allocate[int64](c, 1)), 1-c.Rank()
	check(w.Lock(c.Rank()), c.Barrier())
	err := w.LockShared(other)
	if err == nil {
		err = errOf(w.FetchAndOp(1, other, 0, rma.Sum))
	}
	check(w.Close())
	return anyDeadlock(c, err)
}

func waitOutAQuantum(c *comm.Comm) error {
	m := must(must(mutex.Create(c, 1, mutex.Quantum(patience))).Mutex(0, 0))
	if c.Rank() == 0 {
		check(m.Lock(forever), c.Barrier())
		time.Sleep(200 * time.Millisecond) // so that the other rank waits by now
	} else {
		check(c.Barrier(), m.Lock(forever))
	}
	return errors.Join(m.Unlock(), c.Barrier())
}

// A reader waits twice as long each time before it passes a writer, in the end for five seconds.
func bypassOften(c *comm.Comm) error {
	w := must(window.Allocate[int64](c, 1))
	draw := func(lock func(int, ...window.Assert) error) { check(lock(0), errOf(w.FetchAndOp(1, 0, 0, rma.Sum))) }
	if c.Rank() == 0 {
		draw(w.LockShared)
	}
	switch check(c.Barrier()); c.Rank() {
	case 0:
		check(errOf(comm.Recv(c, []byte{0}, 1, 0)), w.Unlock(0))
	case 1:
		time.Sleep(200 * time.Millisecond) // so that the writer waits by now
		for range 9 {
			draw(w.LockShared)
			check(w.Unlock(0))
		}
		check(comm.Send(c, []byte{0}, 0, 0))
	case 2:
		draw(w.Lock)
		check(w.Unlock(0))
	}
	return w.Free()
}

func TestDeadlockOfGoroutines(t *testing.T) {
	done := make(chan error)
	go func() { done <- comm.Local(3, freeAgainstBarrier) }()
	select {
	case err := <-done:
		if err != nil {
			t.Error(err)
		}
	case <-time.After(time.Minute):
		t.Fatal("the ranks hang")
	}
}
