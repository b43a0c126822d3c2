package mutex

import (
	"context"
	"errors"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/onesided/onesided/comm"
	"github.com/onesided/onesided/internal/lock"
	"github.com/onesided/onesided/rma"
)

// outlive waits for the mutex while holdAndDie runs on a rank.
func (r *rank) outlive(holder int) {
	r.meet()
	r.meet()
	r.fails(r.Lock(forever), ErrOwnerDied, holder)
}

func TestEveryWaiterHearsOfADeadHolderAndOneRepairs(t *testing.T) {
	var repairs atomic.Int32
	survivor := func(r *rank) {
		r.meet()
		wait := r.Lock
		if r.me == 2 {
			wait = r.RLock
		}
		first, second := r.asleepIn(wait), r.behind(forever, r.Lock)
		r.meet()
		for _, err := range []error{first(), second(), r.RLock(forever), errOf(r.TryLock()), errOf(r.TryRLock())} {
			r.fails(err, ErrOwnerDied, 3)
			r.fails(err, rma.ErrRankFailed, 3)
		}
		r.meet()
		must(r.Recover(forever, func(dead int) error {
			repairs.Add(1)
			r.expect(dead == 3 && len(r.Failed()) == 1, "repair is told the dead rank")
			r.expect(must1(r.Token()) > 0, "repair has a token")
			r.expect(errors.Is(r.Unlock(), ErrNotHeld), "repair cannot unlock")
			return nil
		}))
		r.lockAndUnlock()
		r.meet()
		r.expect(r.me != 0 || repairs.Swap(0) == 1, "one rank repairs")
	}
	play(t, []func(*rank){survivor, survivor, survivor, holdAndDie})
}

func TestTokensGrowAcrossADeath(t *testing.T) {
	play(t, []func(*rank){meetOnly(0), func(r *rank) {
		last := []uint64{0}
		must1(comm.Recv(r.Comm, last, 2, 0))
		r.fails(r.Lock(forever), ErrOwnerDied, 2)
		grown := func(int) error {
			token := must1(r.Token())
			r.expect(token > last[0] && token == must1(r.Token()), "each hold has one token, a larger one")
			last[0] = token
			return nil
		}
		must(r.Recover(forever, grown))
		must(errors.Join(r.Lock(forever), grown(0), r.Unlock()))
	}, func(r *rank) {
		must(r.Lock(forever))
		must(comm.Send(r.Comm, []uint64{must1(r.Token())}, 1, 0))
		r.die()
	}})
}

func TestFailedRepairLeavesTheMutexInNeed(t *testing.T) {
	play(t, []func(*rank){meetOnly(2), func(r *rank) {
		r.outlive(2)
		cause := errors.New("disk full")
		r.fails(r.Recover(forever, func(int) error { return cause }), cause, 2)
		r.fails(r.Lock(forever), ErrOwnerDied, 2)
		func() {
			defer func() { r.expect(recover() == "oops", "a panic in repair reaches the caller") }()
			_ = r.Recover(forever, func(int) error { panic("oops") })
		}()
		r.fails(r.Lock(forever), ErrOwnerDied, 2)
		must(r.Recover(forever, func(int) error { return nil }))
		r.lockAndUnlock()
	}, holdAndDie})
}

func TestRepairerDies(t *testing.T) {
	play(t, []func(*rank){meetOnly(4), func(r *rank) {
		meetOnly(3)(r)
		r.fails(r.Lock(forever), ErrOwnerDied, -1)
		ctx, cancel := context.WithCancel(forever)
		given := r.asleepIn(func(context.Context) error { return r.Recover(ctx, func(int) error { return nil }) })
		cancel()
		r.fails(given(), context.Canceled, 0)

		repaired := -1
		recovered := r.asleepIn(func(ctx context.Context) error {
			return r.Recover(ctx, func(dead int) error { repaired = dead; return nil })
		})
		r.fails(errOf(r.TryLock()), ErrOwnerDied, -1)
		r.meet()
		must(recovered())
		r.expect(repaired == 2, "the next repair is told of the dead repairer")
		r.lockAndUnlock()
	}, func(r *rank) {
		r.outlive(3)
		must(r.Recover(forever, func(int) error {
			r.fails(r.Lock(forever), ErrOwnerDied, -1)
			meetOnly(2)(r)
			r.die()
			return nil
		}))
	}, holdAndDie})
}

func TestDeadWaiterIsSkipped(t *testing.T) {
	play(t, []func(*rank){func(r *rank) {
		must(r.Lock(forever))
		meetOnly(3)(r)
		until(func() bool { return r.m.home.set.g.Gone(1) != nil })
		must(r.Unlock())
		r.lockAndUnlock()
	}, func(r *rank) {
		r.meet()
		r.asleepIn(r.Lock)
		r.meet()
		r.die()
	}})
}

// The home still has its link to the waiter, and no news spreads by itself.
func TestHomeTakesNothingForAWaiterThatTheHolderHasLost(t *testing.T) {
	const home, holder, waiter = 0, 1, 2
	for name, mapped := range map[string]bool{"the holder asks": false, "the holder maps the mutex": true} {
		t.Run(name, func(t *testing.T) {
			memory := make(chan []byte, 1)
			playOn(t, "tcp", []func(*rank){home: func(r *rank) {
				memory <- r.m.home.mem
				r.meet()
				until(func() bool { return r.m.cell.Awaited(holder) })
				r.meet()
			}, holder: func(r *rank) {
				if mapped { // as on the home's host
					r.m.cell.Init(&r.m.home.set.core.Locks, lock.ID{}, <-memory, nil)
				}
				must(r.Lock(forever))
				meetOnly(2)(r)
				n := &r.m.home.set.g.Node.Members
				n.Leave()
				must1(comm.Recv(r.Comm, []byte{0}, waiter, 0))
				n.Evict(waiter, errKilled)
				until(func() bool { return n.Gone(waiter) != nil })
				must(r.Unlock())
				r.lockAndUnlock()
			}, waiter: func(r *rank) {
				r.meet()
				locked := r.asleepIn(r.Lock)
				r.meet()
				r.m.home.set.g.Node.Members.Leave()
				must(comm.Send(r.Comm, []byte{0}, holder, 0))
				r.expect(locked() != nil, "a lost waiter gets no mutex")
				r.die()
			}})
		})
	}
}

func TestDeadReaderIsSkipped(t *testing.T) {
	play(t, []func(*rank){meetOnly(2), func(r *rank) {
		r.meet()
		locked := r.asleepIn(r.Lock)
		r.meet()
		must(errors.Join(locked(), r.Unlock()))
	}, func(r *rank) {
		must(errors.Join(r.RLock(forever), r.RLock(forever)))
		meetOnly(2)(r)
		r.die()
	}})
}

func TestHoldersAndWaitersOutliveTheHome(t *testing.T) {
	play(t, []func(*rank){func(r *rank) {
		meetOnly(2)(r)
		r.die()
	}, func(r *rank) {
		must(r.Lock(forever))
		token, held, queued := must1(r.Token()), r.Held(), r.behind(forever, r.Lock)
		meetOnly(2)(r)
		must(r.m.home.awaitMove(forever))
		r.expect(must1(r.Token()) == token && held.Err() == nil, "the hold goes on")
		must(errors.Join(r.Unlock(), queued()))
		r.expect(must1(r.Token()) > token && held.Err() != nil, "the next hold is another")
		must(r.Unlock())
	}, func(r *rank) {
		r.meet()
		waiting := r.asleepIn(r.Lock)
		r.meet()
		must(errors.Join(waiting(), r.Unlock(), r.RLock(forever), r.RUnlock()))
	}})
}

// Rank 1 is alive, and so must not be evicted by the repair.
func TestAHolderThatFreesItsGroupCountsAsDead(t *testing.T) {
	for _, transport := range transports {
		must(comm.Local(3, func(c *comm.Comm) error {
			g := must1(CreateRW(c, 2))
			written, read := must1(g.Mutex(0, 0)), must1(g.Mutex(0, 1))
			if c.Rank() == 1 {
				must(errors.Join(written.Lock(forever), read.RLock(forever), read.RLock(forever)))
			}
			if must(c.Barrier()); c.Rank() == 2 {
				err := written.Lock(forever)
				if e, ok := errors.AsType[*rma.Error](err); !ok || e.Rank != 1 || !errors.Is(err, ErrOwnerDied) || !strings.Contains(err.Error(), "Free") {
					t.Errorf("%s: got %v", transport, err)
				}
				must(errors.Join(written.Recover(forever, func(int) error { return nil }), written.Lock(forever), read.Lock(forever)))
			}
			return errors.Join(g.Free(), c.Barrier())
		}, comm.WithTransport(transport)))
	}
}
