package conformance

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/onesided/onesided/mutex"
	"github.com/onesided/onesided/rma"
)

// lockCases are those of what is built on mutexes.
var lockCases = []entry{
	{"keyed/exclusion", func(r *rig) { keyedExclusion(r) }},
	{"keyed/exclusion/quantum", func(r *rig) { keyedExclusion(r, mutex.Quantum(200*time.Microsecond)) }},
	{"keyed/independent", keysAreIndependent},
	{"keyed/try-after-relock", tryAfterRelock},
	{"keyed/bad-input", badKeys},
	{"lock-all", lockSeveral},
	{"cond/queue", boundedQueue},
	{"cond/cancel", cancelledWaits},
	{"semaphore/limit", semaphoreLimit},
	{"semaphore/fair", semaphoreIsFair},
	{"semaphore/bad-input", badPermits},
	{"rwmutex/downgrade", func(r *rig) { downgrade(r) }},
	{"rwmutex/downgrade/quantum", func(r *rig) { downgrade(r, mutex.Quantum(200*time.Microsecond)) }},
	{"held", held},
}

// everyKind runs body on a mutex of each kind. Rank 0 hosts those that have an index.
func everyKind(r *rig, body func(m *mutex.Mutex)) {
	plain, timed := got(mutex.Create(r.c, 1)), got(mutex.Create(r.c, 1, mutex.Quantum(200*time.Microsecond)))
	keyed := got(mutex.CreateKeyed(r.c))
	for i, m := range []*mutex.Mutex{got(plain.Mutex(0, 0)), got(timed.Mutex(0, 0)), keyed.For("key")} {
		label([]string{"plain", "quantum", "keyed"}[i], func() { body(m) })
		r.barrier()
	}
	must(errors.Join(plain.Free(), timed.Free(), keyed.Free()))
}

func keyedExclusion(r *rig, opts ...mutex.Option) {
	k, l := got(mutex.CreateKeyed(r.c, opts...)), openLedger(r)
	var entries atomic.Int32
	parallel(3, func(role int) {
		for i := range r.scale(10, 150) {
			home := int(mix(r.me, role, i/4) % uint64(r.n))
			key := fmt.Sprint("account-", home)
			ctx, cancel := context.WithTimeout(forever, time.Microsecond<<(mix(r.me, role, i)%24))
			held, err := k.For(key).TryLockContext(ctx)
			if !held && err == nil {
				err = k.For(key).Lock(ctx)
			}
			if cancel(); err != nil {
				calls{"Lock": err}.refused(context.DeadlineExceeded)
				continue
			}
			entries.Add(1)
			l.increment(home, 0)
			token := got(k.For(key).Token())
			expect(token > l.read(home, 1) && token == got(k.For(key).Token()), "the token is larger than the last holder's, and stays")
			l.write(home, 1, token)
			must(k.For(key).Unlock())
		}
	})
	want := r.total(int(entries.Load()))
	equal(r.total(int(l.read(r.me, 0))), want, "the sum of the counts")
	l.close(group{free: k.Free})
}

func keysAreIndependent(r *rig) {
	k, n := got(mutex.CreateKeyed(r.c)), r.scale(20, 300)
	key := func(rank, i int) string { return fmt.Sprint(rank, "/", i) }
	kept := k.For(key(r.me, 0))
	for i := range n {
		must(k.For(key(r.me, i)).Lock(forever))
	}
	r.barrier()
	time.Sleep(50 * time.Millisecond) // what is not in use is dropped meanwhile
	for i := range n {
		expect(!got(k.For(key(r.next(), i)).TryLock()), "a held key is busy")
	}
	r.barrier()
	for i := range n {
		must(k.For(key(r.me, i)).Unlock())
	}
	time.Sleep(50 * time.Millisecond)
	must(kept.Lock(forever))
	must(k.For(key(r.me, 0)).Unlock())
	calls{"Unlock": kept.Unlock()}.refused(mutex.ErrNotHeld)
	must(k.Free())
}

// tryAfterRelock tries a mutex that another rank has just used so much that it may be keeping it.
func tryAfterRelock(r *rig) {
	everyKind(r, func(m *mutex.Mutex) {
		r.inTurn("taker", func(taker int) {
			for i := 0; r.me == taker && i < 4; i++ {
				expect(got(m.TryLock()), "TryLock takes a free mutex")
				must(m.Unlock())
			}
		})
	})
}

func badKeys(r *rig) {
	k := got(mutex.CreateKeyed(r.c))
	for _, key := range []string{"", "\x00\xff", strings.Repeat("k", mutex.MaxKey)} {
		must(k.For(key).Lock(forever))
		must(k.For(key).Unlock())
	}
	long := k.For(strings.Repeat("k", mutex.MaxKey+1))
	calls{
		"Lock": long.Lock(forever), "Unlock": long.Unlock(), "Held": context.Cause(long.Held()), "Wait": long.Cond(0).Wait(forever),
		"LockAll": errOf(mutex.LockAll(forever, k.For("k"), long)), "nil": (*mutex.Keyed)(nil).For("k").Lock(forever),
	}.refused(rma.ErrArg)
	mentions(long.Lock(forever), mutex.MaxKey)
	must(k.Free())
	calls{"Lock": k.For("k").Lock(forever), "Free": k.Free()}.refused(rma.ErrClosed)
	must(k.Close())
}

func lockSeveral(r *rig) {
	g, k, l := got(mutex.Create(r.c, 1)), got(mutex.CreateKeyed(r.c)), openLedger(r)
	rounds := r.scale(4, 40)
	parallel(2, func(role int) {
		for i := range rounds {
			ms := []*mutex.Mutex{k.For("a"), got(g.Mutex(0, 0)), k.For("b"), got(g.Mutex(r.n-1, 0)), k.For("a")}
			j := int(mix(r.me, role, i) % uint64(len(ms)))
			unlock := got(mutex.LockAll(forever, slices.Concat(ms[j:], ms[:j])...))
			l.increment(0, 0)
			must(unlock())
			calls{"a second unlock": unlock()}.refused(mutex.ErrNotHeld)
		}
	})
	r.barrier()
	equal(int(l.read(0, 0)), 2*rounds*r.n, "the count")
	if r.barrier(); r.me == 0 {
		must(k.For("b").Lock(forever))
		ctx, cancel := context.WithTimeout(forever, 5*time.Millisecond)
		defer cancel()
		calls{"LockAll": errOf(mutex.LockAll(ctx, k.For("a"), k.For("b"), got(g.Mutex(0, 0))))}.refused(context.DeadlineExceeded)
		must(got(mutex.LockAll(forever, k.For("a"), got(g.Mutex(0, 0))))())
		must(errors.Join(k.For("b").Unlock(), got(mutex.LockAll(forever))()))
	}
	must(k.Free())
	l.close(group{free: g.Free})
}

// boundedQueue has a producer and a consumer on each rank. A lost signal leaves some of them waiting.
func boundedQueue(r *rig) {
	const room = 2
	l := openLedger(r)
	everyKind(r, func(m *mutex.Mutex) {
		parallel(2, func(producer int) {
			blocked, change := uint64(producer*room), uint64(2*producer-1)
			for range r.scale(4, 30) {
				must(m.Lock(forever))
				for l.read(0, 0) == blocked {
					must(m.Cond(producer).Wait(forever))
				}
				l.write(0, 0, l.read(0, 0)+change)
				expect(l.read(0, 0) <= room, "the queue keeps to its bounds")
				must(m.Cond(1 - producer).Signal())
				must(m.Unlock())
			}
		})
	})
	must(l.UnlockAll())
	l.free()
}

// cancelledWaits has a waiter give up at about the time of the one signal, which another waiter needs.
func cancelledWaits(r *rig) {
	everyKind(r, func(m *mutex.Mutex) {
		c := m.Cond(-7)
		calls{"Wait": c.Wait(forever), "Signal": c.Signal(), "Broadcast": c.Broadcast()}.refused(mutex.ErrNotHeld)
		r.barrier()
		must(m.Lock(forever))
		calls{"Wait": c.Wait(cancelled())}.refused(context.Canceled)
		for round := range r.scale(2, 12) {
			r.barrier()
			ctx, cancel := context.WithCancel(forever)
			waiting := make(chan struct{})
			waiter := func(ctx context.Context) (wait func()) {
				defer func() { <-waiting }()
				return spawn(func() {
					must(m.Lock(forever))
					waiting <- struct{}{}
					if err := m.Cond(r.me).Wait(ctx); err != nil {
						calls{"Wait": err}.refused(context.Canceled)
						return
					}
					must(errors.Join(m.Cond(r.me).Broadcast(), m.Unlock()))
				})
			}
			first, second := waiter(ctx), waiter(forever)
			must(m.Lock(forever))
			time.AfterFunc(time.Microsecond<<round, cancel)
			must(errors.Join(m.Cond(r.me).Signal(), m.Unlock()))
			first()
			second()
		}
	})
}

func semaphoreLimit(r *rig) {
	const permits = 5
	s, w := got(mutex.CreateSemaphore(r.c, permits)), expose[int64](r, allocated, 1)
	must(w.LockAll())
	parallel(3, func(role int) {
		for i := range r.scale(6, 60) {
			n := 1 + int64(mix(r.me, role, i)%permits)
			ctx, cancel := context.WithTimeout(forever, time.Microsecond<<(mix(r.me, role, i, 1)%20))
			var err error
			if role != 0 || !got(s.TryAcquire(n)) {
				err = s.Acquire(ctx, n)
			}
			if cancel(); err != nil {
				calls{"Acquire": err}.refused(context.DeadlineExceeded)
				continue
			}
			expect(got(w.FetchAndOp(n, 0, 0, rma.Sum))+n <= permits, "no more permits are held than there are")
			must(w.Accumulate([]int64{-n}, 0, 0, rma.Sum)) // Release completes it
			must(s.Release(n))
		}
	})
	must(s.Acquire(forever, permits)) // none was lost
	must(errors.Join(s.Release(permits), w.UnlockAll(), s.Free()))
	w.free()
}

func semaphoreIsFair(r *rig) {
	s := got(mutex.CreateSemaphore(r.c, 3))
	r.inTurn("holder", func(holder int) {
		if r.me == holder {
			must(s.Acquire(forever, 1))
		}
		r.barrier()
		large := func() {}
		if r.prev() == holder {
			large = spawn(func() { must(errors.Join(s.Acquire(forever, 3), s.Release(3))) })
		}
		if r.me == holder {
			for got(s.TryAcquire(1)) { // until the large call waits
				must(s.Release(1))
			}
			must(s.Release(1))
		}
		large()
	})
	if r.me == 0 { // Close gives them back
		must(s.Acquire(forever, 3))
	}
	if r.barrier(); r.me != 0 {
		must(errors.Join(s.Acquire(forever, 3), s.Release(3)))
	}
	must(s.Close())
}

func badPermits(r *rig) {
	calls{"0": errOf(mutex.CreateSemaphore(r.c, 0)), "-1": errOf(mutex.CreateSemaphore(r.c, -1))}.refused(rma.ErrArg)
	if r.n > 1 {
		calls{"they differ": errOf(mutex.CreateSemaphore(r.c, int64(r.me+1)))}.refused(rma.ErrMismatch)
	}
	s := got(mutex.CreateSemaphore(r.c, 2))
	var none context.Context
	calls{
		"too many": s.Acquire(forever, 3), "negative": errOf(s.TryAcquire(-1)), "Release": s.Release(-1),
		"nil context": s.Acquire(none, 1), "nil": (*mutex.Semaphore)(nil).Release(1),
	}.refused(rma.ErrArg)
	calls{"Release": s.Release(1)}.refused(mutex.ErrNotHeld)
	calls{"Acquire": s.Acquire(cancelled(), 1)}.refused(context.Canceled)
	expect(got(s.TryAcquire(0)), "nothing can always be had")
	must(s.Free())
	calls{"Acquire": s.Acquire(forever, 1)}.refused(rma.ErrClosed)
}

func downgrade(r *rig, opts ...mutex.Option) {
	g, l := got(mutex.CreateRW(r.c, 1, opts...)), openLedger(r)
	m := got(g.Mutex(r.n-1, 0))
	calls{"Downgrade": m.Downgrade()}.refused(mutex.ErrNotHeld)
	parallel(2, func(int) {
		for range r.scale(4, 40) {
			must(m.Lock(forever))
			next := l.read(0, 0) + 1
			must(l.PutValue(next, 0, 0))
			must(m.Downgrade())
			runtime.Gosched()
			equal(l.read(0, 0), next, "what a writer reads after Downgrade")
			must(m.RUnlock())
		}
	})
	if r.barrier(); r.me == 0 {
		must(errors.Join(m.Lock(forever), m.Downgrade()))
		calls{"Unlock": m.Unlock()}.refused(mutex.ErrNotHeld)
	}
	r.barrier()
	must(errors.Join(m.RLock(forever), m.RUnlock()))
	l.close(group{free: g.Free})
}

func held(r *rig) {
	everyKind(r, func(m *mutex.Mutex) {
		calls{"Held": context.Cause(m.Held()), "UnlockContext": m.UnlockContext(forever)}.refused(mutex.ErrNotHeld)
		calls{"TryLockContext": errOf(m.TryLockContext(cancelled()))}.refused(context.Canceled)
		for _, unlock := range []func() error{m.Unlock, m.Unlock, m.Unlock, func() error { return m.UnlockContext(cancelled()) }} {
			must(m.Lock(forever))
			ctx := m.Held()
			expect(ctx.Err() == nil && m.Held() == ctx, "a hold has one context, which lasts")
			if err := unlock(); err != nil {
				calls{"UnlockContext": err}.refused(context.Canceled)
			}
			calls{"Held": context.Cause(ctx)}.refused(mutex.ErrNotHeld)
		}
		must(errors.Join(m.Lock(forever), m.Unlock())) // the last release has gone on
	})
	g := got(mutex.Create(r.c, 1))
	m := got(g.Mutex(r.me, 0))
	must(m.Lock(forever))
	ctx := m.Held()
	must(g.Free())
	calls{"Held": context.Cause(ctx)}.refused(rma.ErrClosed)
}
