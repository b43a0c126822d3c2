package mutex

import (
	"context"
	"testing"
	"time"

	"github.com/onesided/onesided/internal/lock"
)

// Rank 1 has its place kept for an hour, so rank 0's second Lock returns only if it is given up.
func TestAKeptPlaceIsGivenUp(t *testing.T) {
	for name, next := range map[string]func(r *rank){
		"when idle": func(r *rank) {
			d := r.m.details()
			d.mu.Lock()
			d.kept, d.unlocked = true, -time.Second
			d.mu.Unlock()
			r.m.checkPlace()
			r.meet()
		},
		"by a reader": func(r *rank) {
			r.meet()
			must(r.RLock(forever))
			must(r.RUnlock())
		},
		"by a cancelled Lock": func(r *rank) {
			ctx, cancel := context.WithCancel(forever)
			locked := r.asleepIn(func(context.Context) error { return r.Lock(ctx) })
			cancel()
			r.fails(locked(), context.Canceled, 0)
			r.meet()
		},
	} {
		t.Run(name, func(t *testing.T) {
			playOn(t, "tcp", []func(*rank){func(r *rank) {
				r.meet()
				locked := r.asleepIn(r.Lock)
				r.meet()
				must(locked())
				attend(2)(r)
				must(r.Unlock())
				r.meet()
				r.lockAndUnlock()
			}, func(r *rank) {
				must(r.Lock(forever))
				attend(2)(r)
				must1(r.m.ask(forever, verbRelease, lock.Write, uint64(time.Hour)))
				r.m.holding.Store(notHeld)
				r.m.leave()
				r.meet()
				next(r)
				r.meet()
			}})
		})
	}
}
