package conformance

import (
	"context"
	"sync"
	"time"

	"github.com/onesided/onesided/mutex"
	"github.com/onesided/onesided/rma"
)

func readersShare(r *rig) {
	g := got(mutex.CreateRW(r.c, 1))
	r.inTurn("home", func(home int) {
		m := got(g.Mutex(home, 0))
		must(m.RLock(forever))
		expect(got(m.TryRLock()), "a second reader gets in")
		m.RLocker().Lock()
		r.barrier()
		expect(!got(m.TryLock()), "readers keep a writer out")
		ctx, cancel := context.WithTimeout(forever, 2*time.Millisecond)
		defer cancel()
		calls{"Lock": m.Lock(ctx)}.refused(context.DeadlineExceeded)
		calls{"Unlock by a reader": m.Unlock()}.refused(mutex.ErrNotHeld)
		r.barrier()
		must(m.RLock(forever)) // writers that gave up block nobody
		m.RLocker().Unlock()
		for range 3 {
			must(m.RUnlock())
		}
		calls{"one RUnlock too many": m.RUnlock()}.refused(mutex.ErrNotHeld)
	})
	whileHeld(r, adapt(g), func(l locker, _ int) {
		m := l.(*mutex.RWMutex)
		expect(!got(m.TryRLock()), "a writer keeps readers out")
		ctx, cancel := context.WithTimeout(forever, 2*time.Millisecond)
		defer cancel()
		calls{"RLock": m.RLock(ctx)}.refused(context.DeadlineExceeded)
		calls{"RUnlock": m.RUnlock()}.refused(mutex.ErrNotHeld)
	})
	must(g.Free())
}

// readersAndWriters has writers keep two numbers equal while readers watch. Some of each give up.
func readersAndWriters(r *rig) {
	rounds := r.scale(5, 30)
	g, l := got(mutex.CreateRW(r.c, 1)), openLedger(r)
	r.inTurn("home", func(home int) {
		m := got(g.Mutex(home, 0))
		parallel(3, func(role int) {
			take, release := m.RLock, m.RUnlock
			if role == 0 {
				take, release = m.Lock, m.Unlock
			}
			for i := range rounds {
				ctx, cancel := context.WithTimeout(forever, time.Microsecond<<(mix(r.me, role, i)%12))
				if err := take(ctx); err != nil {
					calls{"an impatient lock": err}.refused(context.DeadlineExceeded)
					must(take(forever))
				}
				cancel()
				if role == 0 {
					l.increment(home, 0)
					l.increment(home, 1)
				}
				equal(l.read(home, 0), l.read(home, 1), "the first of the pair")
				must(release())
			}
		})
		r.barrier()
		equal(int(l.read(home, 0)), r.n*rounds, "the count")
	})
	l.close(adapt(g))
}

// readersAndWritersTakeTurns keeps a mutex busy with one kind of holder until the other kind has got in.
func readersAndWritersTakeTurns(r *rig) {
	g, l := got(mutex.CreateRW(r.c, 1)), openLedger(r)
	turn := uint64(0)
	r.inTurn("newcomer", func(newcomer int) {
		home := (newcomer + 1) % r.n
		m := got(g.Mutex(home, 0))
		kinds := []sync.Locker{m.RLocker(), m.Locker()}
		for crowd := range kinds {
			turn++
			visit := func(kind sync.Locker, v uint64) uint64 {
				kind.Lock()
				defer kind.Unlock()
				return got(l.FetchAndOp(v, home, 0, rma.Max))
			}
			throng := spawn(func() {
				parallel(2, func(int) { until(func() bool { return visit(kinds[crowd], 0) == turn }) })
			})
			visit(kinds[crowd], 0)
			r.barrier()
			if r.me == newcomer {
				visit(kinds[1-crowd], turn)
			}
			throng()
			r.barrier()
		}
	})
	l.close(adapt(g))
}
