package conformance

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/onesided/onesided/mutex"
	"github.com/onesided/onesided/rma"
)

// A locker is what Mutex and RWMutex have in common.
type locker interface {
	Lock(context.Context) error
	TryLock() (bool, error)
	Unlock() error
	Token() (uint64, error)
	Locker() sync.Locker
	Recover(context.Context, func(dead int) error) error
}

// A group is a Group or an RWGroup.
type group struct {
	mutex func(home, index int) (locker, error)
	keyed func(key string) locker
	count func(home int) int
	free  func() error
}

func adapt[M locker](g interface {
	Mutex(home, index int) (M, error)
	For(key string) M
	Count(home int) int
	Free() error
}) group {
	return group{
		mutex: func(home, index int) (locker, error) { return g.Mutex(home, index) },
		keyed: func(key string) locker { return g.For(key) },
		count: g.Count,
		free:  g.Free,
	}
}

// A maker makes a group of one kind.
type maker func(r *rig, count int, opts ...mutex.Option) group

func plain(r *rig, count int, opts ...mutex.Option) group {
	return adapt(got(mutex.Create(r.c, count, opts...)))
}

func readWrite(r *rig, count int, opts ...mutex.Option) group {
	return adapt(got(mutex.CreateRW(r.c, count, opts...)))
}

func withQuantum(create maker) maker {
	return func(r *rig, count int, _ ...mutex.Option) group {
		return create(r, count, mutex.Quantum(200*time.Microsecond))
	}
}

func mutexCases() (entries []entry) {
	for _, kind := range []struct {
		name   string
		create maker
	}{{"mutex", plain}, {"rwmutex", readWrite}} {
		add := func(name string, run func(*rig, maker), create maker) {
			entries = append(entries, entry{kind.name + "/" + name, func(r *rig) { run(r, create) }})
		}
		for _, c := range []struct {
			name string
			run  func(*rig, maker)
		}{
			{"exclusion", exclusion}, {"cancel", cancelLock}, {"cancel-race", cancelRace}, {"unlock-race", unlockRace},
			{"no-starvation", noStarvation},
		} {
			add(c.name, c.run, kind.create)
			add(c.name+"/quantum", c.run, withQuantum(kind.create))
		}
		add("try-lock", tryLock, kind.create)
		add("not-held", notHeld, kind.create)
		add("waiters-first", waitersFirst, kind.create)
		add("independent", independent, kind.create)
		add("keys", keys, kind.create)
		add("hundred-thousand", hundredThousand, kind.create)
		add("bad-input", badMutexInput, kind.create)
	}
	return append(entries,
		entry{"rwmutex/readers-share", readersShare},
		entry{"rwmutex/readers-and-writers", readersAndWriters},
		entry{"rwmutex/nobody-starves", readersAndWritersTakeTurns})
}

// A ledger is a few numbers at each rank that only a mutex protects.
type ledger struct{ *exposure[uint64] }

func openLedger(r *rig) ledger {
	l := ledger{expose[uint64](r, allocated, 2)}
	must(l.LockAll())
	return l
}

func (l ledger) read(home, i int) uint64 { return got(l.GetValue(home, i)) }

func (l ledger) write(home, i int, v uint64) {
	must(l.PutValue(v, home, i))
	must(l.Flush(home))
}

func (l ledger) increment(home, i int) { l.write(home, i, l.read(home, i)+1) }

func (l ledger) close(g group) {
	must(l.UnlockAll())
	l.free()
	must(g.free())
}

// exclusion has goroutines of all ranks fight for a mutex, and checks a counter and the tokens.
func exclusion(r *rig, create maker) {
	const goroutines = 3
	rounds := r.scale(5, 40)
	g, l := create(r, 1), openLedger(r)
	r.inTurn("home", func(home int) {
		entries := 0 // the race detector watches this one
		parallel(goroutines, func(role int) {
			m := got(g.mutex(home, 0))
			for range rounds {
				if role == 0 {
					m.Locker().Lock()
				} else if role == 1 || !got(m.TryLock()) {
					must(m.Lock(forever))
				}
				entries++
				l.increment(home, 0)
				token := got(m.Token())
				expect(token > l.read(home, 1), "the token is larger than the last holder's")
				l.write(home, 1, token)
				if role == 0 {
					m.Locker().Unlock()
				} else {
					must(m.Unlock())
				}
			}
		})
		equal(entries, goroutines*rounds, "this rank's count")
		r.barrier()
		equal(int(l.read(home, 0)), r.n*entries, "the shared count")
	})
	l.close(g)
}

// whileHeld has each rank in turn hold a mutex of each home, while all ranks run body.
func whileHeld(r *rig, g group, body func(m locker, holder int)) {
	r.inTurn("home", func(home int) {
		m := got(g.mutex(home, 0))
		for _, holder := range slices.Compact([]int{home, (home + 1) % r.n}) {
			if r.me == holder {
				must(m.Lock(forever))
			}
			r.barrier()
			body(m, holder)
			r.barrier()
			if r.me == holder {
				spawn(func() { must(m.Unlock()) })() // any goroutine of the rank may
			}
			r.barrier()
		}
	})
}

func tryLock(r *rig, create maker) {
	g := create(r, 1)
	whileHeld(r, g, func(m locker, _ int) { expect(!got(m.TryLock()), "TryLock fails on a held mutex") })
	r.inTurn("taker", func(taker int) {
		for home := 0; r.me == taker && home < r.n; home++ {
			m := got(g.mutex(home, 0))
			expect(got(m.TryLock()), "TryLock takes a free mutex")
			must(m.Unlock())
			must(m.Recover(forever, func(int) error { return errors.New("repair ran though nobody died") }))
		}
	})
	must(g.free())
}

func notHeld(r *rig, create maker) {
	g := create(r, 1)
	whileHeld(r, g, func(m locker, holder int) {
		if r.me != holder {
			calls{"Unlock": m.Unlock(), "Token": errOf(m.Token())}.refused(mutex.ErrNotHeld)
		}
		r.barrier()
		expect(!got(m.TryLock()), "the holder still holds it")
	})
	m := got(g.mutex(r.next(), 0))
	calls{"Unlock": m.Unlock(), "Token": errOf(m.Token())}.refused(mutex.ErrNotHeld)
	expect(panics(m.Locker().Unlock), "a Locker panics on an error")
	must(g.free())
}

func panics(body func()) (did bool) {
	defer func() { did = recover() != nil }()
	body()
	return false
}

// cancelLock gives up waiting. The next round shows that no grant went to a rank that had left.
func cancelLock(r *rig, create maker) {
	g := create(r, 1)
	whileHeld(r, g, func(m locker, _ int) {
		calls{"Lock": m.Lock(cancelled())}.refused(context.Canceled)
		ctx, cancel := context.WithTimeout(forever, 2*time.Millisecond)
		defer cancel()
		parallel(2, func(int) { calls{"Lock": m.Lock(ctx)}.refused(context.DeadlineExceeded) })
	})
	must(g.free())
}

// cancelRace cancels locks after delays that straddle the moment of the grant.
func cancelRace(r *rig, create maker) {
	g, l := create(r, 1), openLedger(r)
	r.inTurn("home", func(home int) {
		m := got(g.mutex(home, 0))
		var held atomic.Int32
		parallel(2, func(role int) {
			for i := range r.scale(12, 60) {
				ctx, cancel := context.WithTimeout(forever, time.Microsecond<<(mix(r.me, role, i)%12))
				err := m.Lock(ctx)
				cancel()
				if err != nil {
					calls{"Lock": err}.refused(context.DeadlineExceeded)
					continue
				}
				held.Add(1)
				l.increment(home, 0)
				must(m.Unlock())
			}
		})
		want := r.total(int(held.Load()))
		must(m.Lock(forever))
		equal(int(l.read(home, 0)), want, "the count")
		must(m.Unlock())
	})
	l.close(g)
}

// noStarvation has every rank lock again and again until all ranks have had a number of turns.
func noStarvation(r *rig, create maker) {
	const turns = 3
	g, l := create(r, 1), openLedger(r)
	r.inTurn("home", func(home int) {
		m := got(g.mutex(home, 0))
		for turn, done := 1, false; !done; turn++ {
			must(m.Lock(forever))
			if turn == turns {
				l.increment(home, 0)
			}
			done = int(l.read(home, 0)) == r.n
			must(m.Unlock())
		}
	})
	l.close(g)
}

// waitersFirst unlocks and at once locks again: the other ranks must pass first, in ring order.
// No call tells that a rank has begun to wait, so the holder holds on for longer until all have.
func waitersFirst(r *rig, create maker) {
	g, l := create(r, 1), openLedger(r)
	r.inTurn("holder", func(holder int) {
		home := (holder + 1) % r.n
		m := got(g.mutex(home, 0))
		for hold, fair := time.Millisecond, 0; fair < r.n; hold *= 2 {
			expect(hold < 20*time.Second, "ranks that have long been waiting go first")
			if r.me == holder {
				must(m.Lock(forever))
				l.write(home, 0, 0)
			}
			r.barrier()
			if r.me == holder {
				time.Sleep(hold)
				must(m.Unlock())
			}
			must(m.Lock(forever))
			place := int(l.read(home, 0))
			l.increment(home, 0)
			must(m.Unlock())
			fair = r.total(pick(r, (holder+1+place)%r.n, 1, 0))
		}
	})
	l.close(g)
}

// independent takes a second mutex of a home while other ranks wait for its first.
func independent(r *rig, create maker) {
	g := create(r, 2)
	r.inTurn("home", func(home int) {
		first, second, holder := got(g.mutex(home, 0)), got(g.mutex(home, 1)), (home+1)%r.n
		if r.me == holder {
			must(first.Lock(forever))
		}
		r.barrier()
		waiter := spawn(func() {
			must(first.Lock(forever))
			must(first.Unlock())
		})
		for range 5 {
			must(second.Lock(forever))
			must(second.Unlock())
		}
		r.barrier()
		if r.me == holder {
			must(first.Unlock())
		}
		waiter()
	})
	must(g.free())
}

// keys checks that For picks the same mutex on all ranks, where some ranks host none.
func keys(r *rig, create maker) {
	count := func(rank int) int { return (rank + 1) % 2 * (50 + rank) }
	g := create(r, count(r.me))
	same(fill(r.n, g.count), fill(r.n, count), "the counts")
	names := fill(12, func(i int) string { return strings.Repeat("key/é", i) })
	r.inTurn("holder", func(holder int) {
		var held []locker
		for _, name := range names {
			if m := g.keyed(name); r.me == holder && got(m.TryLock()) {
				held = append(held, m)
			}
		}
		expect(r.total(len(held)) > len(names)/2, "keys spread over the mutexes")
		for _, name := range names {
			expect(!got(g.keyed(name).TryLock()), "the key's mutex is held")
		}
		r.barrier()
		for _, m := range held {
			must(m.Unlock())
		}
	})
	must(g.free())
}

func hundredThousand(r *rig, create maker) {
	count := 100_000/r.n + 1
	g := create(r, count)
	for home := range r.n {
		for _, index := range []int{0, count / 2, count - 1} {
			m := got(g.mutex(home, index))
			must(m.Lock(forever))
			must(m.Unlock())
		}
	}
	r.barrier()
	mine := fill(r.scale(20, 200), func(i int) locker { return got(g.mutex((r.me+i)%r.n, count-1-i)) })
	for _, m := range mine {
		expect(got(m.TryLock()), "a mutex that no other rank wants is free")
	}
	for _, m := range mine {
		must(m.Unlock())
	}
	must(g.free())
}

// mutexCalls makes each call on a mutex that can fail.
func mutexCalls(m locker) calls {
	made := calls{
		"Lock": m.Lock(forever), "TryLock": errOf(m.TryLock()), "Token": errOf(m.Token()), "Unlock": m.Unlock(),
		"Recover": m.Recover(forever, func(int) error { return nil }),
	}
	if rw, ok := m.(*mutex.RWMutex); ok {
		maps.Copy(made, calls{"RLock": rw.RLock(forever), "TryRLock": errOf(rw.TryRLock()), "RUnlock": rw.RUnlock()})
	}
	return made
}

func badMutexInput(r *rig, create maker) {
	calls{"Create": errOf(mutex.Create(r.c, 0)), "CreateRW": errOf(mutex.CreateRW(r.c, 0))}.refused(rma.ErrArg)
	for _, none := range []group{adapt((*mutex.Group)(nil)), adapt((*mutex.RWGroup)(nil))} {
		calls{"Mutex": errOf(none.mutex(0, 0)), "Free": none.free()}.refused(rma.ErrArg)
		mutexCalls(none.keyed("key")).refused(rma.ErrArg)
	}
	mutexCalls((*mutex.Mutex)(nil)).refused(rma.ErrArg)
	mutexCalls((*mutex.RWMutex)(nil)).refused(rma.ErrArg)

	g := create(r, 2)
	calls{"home -1": errOf(g.mutex(-1, 0)), "home past the last": errOf(g.mutex(r.n, 0))}.refused(rma.ErrRank)
	calls{"index -1": errOf(g.mutex(0, -1)), "index past the last": errOf(g.mutex(0, 2))}.refused(rma.ErrRange)
	m := got(g.mutex(r.next(), 1))
	must(g.free())
	mutexCalls(m).refused(rma.ErrClosed)
	mutexCalls(g.keyed("key")).refused(rma.ErrClosed)
	calls{"Mutex": errOf(g.mutex(0, 0)), "Free": g.free()}.refused(rma.ErrClosed)
}
