//go:build linux

package faults

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/onesided/onesided/comm"
	"github.com/onesided/onesided/internal/sys"
	"github.com/onesided/onesided/mutex"
	"github.com/onesided/onesided/rma"
	"github.com/onesided/onesided/window"
)

var moves = map[string]program{
	"every kind outlives its home":    {ranks: 4, keepGoing: true, body: everyKindMoves(killSelf, 0)},
	"and a second death":              {ranks: 4, keepGoing: true, body: everyKindMoves(killSelf, 0, 1)},
	"a home leaves":                   {ranks: 4, body: everyKindMoves(leave, 0)},
	"two homes leave at once":         {ranks: 4, body: everyKindMoves(leave, 0, 1)},
	"homes die under load":            {ranks: 5, keepGoing: true, body: movesUnderLoad(false)},
	"homes leave under load":          {ranks: 5, body: movesUnderLoad(true)},
	"a leaver's orphans stay orphans": {ranks: 3, body: orphansMove},
	"all leave":                       {ranks: 3, body: func(c *comm.Comm) error { must(mutex.CreateKeyed(c)); return leave(c) }},
	"a dead rank's permits come back": {ranks: 3, keepGoing: true, body: deadPermits},
	"a dead waiter loses no signal":   {ranks: 3, keepGoing: true, body: deadWaiter},
	"a stalled home":                  {ranks: 3, only: "tcp", body: stalledHome},
	"a home that is given up":         {ranks: 3, only: "tcp", env: []string{"RMA_TIMEOUT=2s"}, body: homeGivenUp},
	"keys take no memory when idle":   {ranks: 2, body: idleKeys},
}

func killSelf(*comm.Comm) error {
	check(syscall.Kill(os.Getpid(), syscall.SIGKILL))
	select {}
}

func leave(c *comm.Comm) error {
	check(c.Leave(forever), c.Close())
	is(c.Barrier(), rma.ErrClosed)
	return nil
}

func awaitLoss(c *comm.Comm, ranks ...int) {
	for _, rank := range ranks {
		is(errOf(comm.Recv(c, []byte{0}, rank, 99)), rma.ErrRankFailed)
	}
}

// keyAt returns the n-th key that a rank hosts.
func keyAt(k *mutex.Keyed, home, n int) *mutex.Mutex {
	for i := 0; ; i++ {
		m := k.For(fmt.Sprint("key-", i))
		if e, _ := errors.AsType[*rma.Error](m.Unlock()); e.Rank == home {
			if n--; n < 0 {
				return m
			}
		}
	}
}

func noRepair(int) error { return nil }

// lockRepaired locks a mutex, and reports whether that has needed a repair.
func lockRepaired(m *mutex.Mutex) (repaired bool) {
	for {
		err := m.Lock(forever)
		if !errors.Is(err, mutex.ErrOwnerDied) {
			check(err)
			return repaired
		}
		check(m.Recover(forever, noRepair))
		repaired = true
	}
}

// everyKindMoves ends some ranks, of which the first hosts everything. Rank 2 holds, and rank 3 waits.
func everyKindMoves(end func(*comm.Comm) error, enders ...int) func(*comm.Comm) error {
	return func(c *comm.Comm) error {
		const holder, waiter = 2, 3
		plain, timed := must(mutex.Create(c, 100_000)), must(mutex.Create(c, 2, mutex.Quantum(time.Millisecond)))
		rw, k, s := must(must(mutex.CreateRW(c, 1)).Mutex(0, 0)), must(mutex.CreateKeyed(c)), must(mutex.CreateSemaphore(c, 3))
		held := []*mutex.Mutex{must(plain.Mutex(0, 0)), must(timed.Mutex(0, 0)), keyAt(k, 0, 0)}
		idle := []*mutex.Mutex{must(plain.Mutex(0, 99_999)), must(timed.Mutex(0, 1)), keyAt(k, 0, 1)}
		guard, tokens := must(plain.Mutex(0, 1)), make([]uint64, len(held))
		var waits sync.WaitGroup
		var released atomic.Bool
		switch c.Rank() {
		case 0:
			check(s.Acquire(forever, 1))
		case holder:
			for i, m := range held {
				check(m.Lock(forever))
				tokens[i] = must(m.Token())
			}
			check(rw.RLock(forever), rw.RLock(forever), s.Acquire(forever, 2))
		case waiter:
			check(guard.Lock(forever))
			waits.Go(func() {
				for !released.Load() {
					check(guard.Cond(0).Wait(forever))
				}
				check(guard.Unlock())
			})
		}
		if check(comm.Bcast(c, tokens, holder), c.Barrier()); c.Rank() == holder {
			check(guard.Lock(forever))
		}
		for i := 0; c.Rank() == waiter && i < len(held); i++ {
			waits.Go(func() {
				check(held[i].Lock(forever))
				expect(released.Load() && must(held[i].Token()) > tokens[i], "mutex %d: it was held, or its token fell", i)
			})
		}
		if c.Rank() == waiter {
			waits.Go(func() { check(rw.Lock(forever)); expect(released.Load(), "a writer passed a reader") })
			waits.Go(func() { check(s.Acquire(forever, 3)); expect(released.Load(), "permits were taken twice") })
		}
		must(c.Agree(true))
		switch {
		case slices.Contains(enders, c.Rank()):
			return end(c)
		case c.Rank() == holder:
			ctx := held[0].Held()
			awaitLoss(c, enders...)
			died := !strings.Contains(comm.Send(c, []byte{0}, 0, 0).Error(), "Leave")
			for i, m := range idle {
				expect(lockRepaired(m) == died && must(held[i].Token()) == tokens[i], "mutex %d: a repair is needed only after a death, and a token stays", i)
				check(m.Unlock(), m.Lock(forever), m.Unlock())
			}
			expect(ctx.Err() == nil, "a move has ended Held: %v", context.Cause(ctx))
			check(errOf(comm.Sendrecv(c, []byte{0}, waiter, 0, []byte{0}, waiter, 0)))
			check(held[0].Unlock(), held[1].Unlock(), held[2].Unlock(), rw.RUnlock(), rw.RUnlock(), s.Release(2), guard.Cond(0).Signal(), guard.Unlock())
		case c.Rank() == waiter:
			must(comm.Recv(c, []byte{0}, holder, 0))
			released.Store(true)
			check(comm.Send(c, []byte{0}, holder, 0))
			waits.Wait()
		}
		expect(must(c.Shrink()).Size() == c.Size()-len(enders), "Shrink has kept a rank that is gone")
		return nil
	}
}

// movesUnderLoad counts under mutexes of every kind, while their homes end one after another.
func movesUnderLoad(isLeave bool) func(*comm.Comm) error {
	return func(c *comm.Comm) error {
		const enders, keeper = 3, 4
		k, w := must(mutex.CreateKeyed(c)), must(window.Allocate[int64](c, 4))
		ms := []*mutex.Mutex{
			must(must(mutex.Create(c, 1)).Mutex(0, 0)), must(must(mutex.Create(c, 1, mutex.Quantum(100*time.Microsecond))).Mutex(0, 0)),
			keyAt(k, 0, 0), keyAt(k, 1, 0),
		}
		check(w.LockAll(), errOf(c.Agree(true)))
		var workers sync.WaitGroup
		var stop, repaired atomic.Bool
		for role := range 2 * len(ms) {
			workers.Go(func() {
				for i, m := role/2, ms[role/2]; !stop.Load(); check(m.Unlock()) {
					if lockRepaired(m) {
						repaired.Store(true)
					}
					token := int64(must(m.Token()))
					last := must(w.FetchAndOp(token, keeper, i, rma.Replace))
					expect(last < token && must(w.FetchAndOp(0, keeper, i, rma.NoOp)) == token, "mutex %d has two holders", i)
				}
			})
		}
		if c.Rank() < enders {
			time.Sleep(20*time.Millisecond + rand.N(3*time.Millisecond))
			if !isLeave {
				return killSelf(c)
			}
			stop.Store(true)
			workers.Wait()
			return leave(c)
		}
		awaitLoss(c, 0, 1, 2)
		time.Sleep(20 * time.Millisecond)
		stop.Store(true)
		workers.Wait()
		expect(!isLeave || !repaired.Load(), "a mutex has needed repair, though nobody died")
		return nil
	}
}

func orphansMove(c *comm.Comm) error {
	g := must(mutex.Create(c, 3))
	ms := []*mutex.Mutex{must(g.Mutex(0, 0)), must(g.Mutex(0, 1)), must(g.Mutex(0, 2))}
	if c.Rank() < 2 {
		check(ms[c.Rank()].Lock(forever))
	}
	if c.Rank() == 1 {
		check(g.Close())
	}
	if must(c.Agree(true)); c.Rank() == 0 {
		is(must(c.Self().Dup()).Leave(forever), rma.ErrArg, "world")
		return leave(c)
	}
	awaitLoss(c, 0)
	for i := 0; c.Rank() == 2 && i < len(ms); i++ {
		expect(lockRepaired(ms[i]) == (i < 2), "mutex %d: only one that was held needs repair", i)
	}
	expect(must(c.Shrink()).Size() == 2, "a repair has evicted a live rank")
	return nil
}

func deadPermits(c *comm.Comm) error {
	s := must(mutex.CreateSemaphore(c, 2))
	if c.Rank() == 1 {
		check(s.Acquire(forever, 2))
	}
	if must(c.Agree(true)); c.Rank() == 1 {
		return killSelf(c)
	}
	return errors.Join(s.Acquire(forever, 2), s.Release(2))
}

// deadWaiter has rank 1 get the only signal, and die before it has the mutex again.
func deadWaiter(c *comm.Comm) error {
	m, pids := must(must(mutex.Create(c, 1)).Mutex(0, 0)), make([]int64, 3)
	check(comm.Allgather(c, pids, []int64{int64(os.Getpid())}))
	if me := c.Rank(); me != 1 {
		must(comm.Recv(c, []byte{0}, (me+2)%3, 0))
	}
	if check(m.Lock(forever)); c.Rank() != 0 {
		check(comm.Send(c, []byte{0}, (c.Rank()+1)%3, 0))
		return errors.Join(m.Cond(0).Wait(forever), m.Unlock())
	}
	check(m.Cond(0).Signal(), syscall.Kill(int(pids[1]), syscall.SIGKILL))
	awaitLoss(c, 1)
	return m.Unlock()
}

func stopHome(c *comm.Comm, m *mutex.Mutex, holder int) (resume func()) {
	pid := []int64{int64(os.Getpid())}
	if check(comm.Bcast(c, pid, 0)); c.Rank() == holder {
		check(m.Lock(forever))
	}
	if must(c.Agree(true)); c.Rank() == 1 {
		must(comm.Recv(c, []byte{0}, 0, 0))
		must(comm.Recv(c, []byte{0}, 2, 0))
		check(syscall.Kill(int(pid[0]), syscall.SIGSTOP))
		for sys.StateOf(int(pid[0])) != sys.Stopped {
			runtime.Gosched()
		}
		time.Sleep(20 * time.Millisecond) // its other threads stop too
	} else {
		check(comm.Send(c, []byte{0}, 1, 0))
	}
	return func() { check(syscall.Kill(int(pid[0]), syscall.SIGCONT)) }
}

func stalledHome(c *comm.Comm) error {
	g := must(mutex.Create(c, 2))
	m, other := must(g.Mutex(0, 0)), must(g.Mutex(0, 1))
	if resume := stopHome(c, m, 1); c.Rank() == 1 {
		for _, call := range []func(context.Context) error{m.UnlockContext, func(ctx context.Context) error { return errOf(other.TryLockContext(ctx)) }} {
			ctx, cancel := context.WithTimeout(forever, 20*time.Millisecond)
			is(call(ctx), context.DeadlineExceeded)
			cancel()
		}
		resume()
	}
	return errors.Join(c.Barrier(), m.Lock(forever), m.Unlock(), other.Lock(forever), other.Unlock())
}

// homeGivenUp stops a home that holds its own mutex, and lets it go on once rank 1 has that.
func homeGivenUp(c *comm.Comm) error {
	m := must(must(mutex.Create(c, 1)).Mutex(0, 0))
	switch resume := stopHome(c, m, 0); c.Rank() {
	case 0:
		held := m.Held()
		<-held.Done()
		is(context.Cause(held), rma.ErrNoQuorum)
		is(errOf(m.Token()), rma.ErrNoQuorum)
		is(m.Lock(forever), rma.ErrNoQuorum)
	case 1:
		expect(lockRepaired(m), "the home's hold has needed no repair")
		resume()
	}
	return nil
}

func idleKeys(c *comm.Comm) error {
	k := must(mutex.CreateKeyed(c))
	heap := func() uint64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return stats.HeapAlloc
	}
	before := heap()
	for i := range 15_000 {
		m := k.For(fmt.Sprintf("%d/%0500d", c.Rank(), i))
		check(m.Lock(forever), m.Unlock())
	}
	for check(c.Barrier()); heap() > before+1<<20; { // or else the rank hangs
		time.Sleep(50 * time.Millisecond)
	}
	return nil
}
