package win_test

import (
	"context"
	"errors"
	"strings"
	"testing"

	"github.com/onesided/onesided/comm"
	"github.com/onesided/onesided/rma"
	"github.com/onesided/onesided/window"
)

// Ranks 0 and 1 each read their own part and then the other's, while writers queue for both.
func TestSharedLocksInEitherOrderDoNotDeadlock(t *testing.T) {
	onEachTransport(t, 4, func(t *testing.T, world *comm.Comm) {
		w, me := got(window.Allocate[int32](world, 1)), world.Rank()
		if me < 2 {
			must(errors.Join(w.LockShared(me), world.Barrier()))
			until(inside(w).LockContended)
			must(errors.Join(comm.Send(world, []byte{}, 1-me, 0), errOf(comm.Recv(world, []byte{}, 1-me, 0))))
			must(errors.Join(w.LockShared(1-me), w.Flush(1-me), w.Unlock(1-me), w.Unlock(me)))
		} else {
			must(errors.Join(world.Barrier(), w.Lock(me-2), w.PutValue(1, me-2, 0), w.Unlock(me-2)))
		}
		if must(world.Barrier()); me < 2 && w.Local()[0] != 1 {
			t.Error("the writer's put is missing")
		}
		must(w.Free())
	})
}

func errOf[T any](_ T, err error) error { return err }

// All ranks lock two targets in one order, and touch them in different orders.
func TestLocksAreTakenInTheOrderOfTheCalls(t *testing.T) {
	onEachTransport(t, 4, func(t *testing.T, world *comm.Comm) {
		const rounds = 50
		w, first := got(window.Allocate[int32](world, 1)), world.Rank()%2
		for range rounds {
			must(errors.Join(w.Lock(0), w.Lock(1)))
			for _, target := range []int{first, 1 - first} {
				must(w.PutValue(got(w.GetValue(target, 0))+1, target, 0))
			}
			must(errors.Join(w.Unlock(0), w.Unlock(1)))
		}
		if must(world.Barrier()); world.Rank() < 2 && w.Local()[0] != 4*rounds {
			t.Errorf("the count is %d", w.Local()[0])
		}
		must(w.Free())
	})
}

func TestFreeEndsAWaitOfAnotherGoroutine(t *testing.T) {
	onEachTransport(t, 2, func(t *testing.T, world *comm.Comm) {
		w, ended := got(window.Allocate[int32](world, 1)), make(chan error)
		go func() { ended <- w.WaitNotify(context.Background(), 0, 1) }()
		until(func() bool { return inside(w).SleepsOn(0) })
		must(w.Free())
		if err := <-ended; !errors.Is(err, rma.ErrClosed) {
			t.Errorf("WaitNotify: %v", err)
		}
	})
}

func TestADeadRankLeavesItsLocksAndFailsOnlyWhatNeedsIt(t *testing.T) {
	died := errors.New("died")
	for _, transport := range []string{"shm", "tcp"} {
		err := comm.Local(3, func(world *comm.Comm) error {
			w := got(window.Allocate[int32](world, 1))
			if world.Rank() == 2 {
				must(errors.Join(w.Lock(0), w.Flush(0)))
				must(world.Barrier())
				return died
			}
			_ = world.Barrier() // it may see the death
			must(w.LockAll())
			got(w.FetchAndOp(1, 0, 0, rma.Sum))
			until(func() bool { return world.Failed() != nil })
			if err := w.PutValue(1, 2, 0); !errors.Is(err, rma.ErrRankFailed) {
				t.Errorf("%s: a put to the dead rank: %v", transport, err)
			}
			must(errors.Join(w.FlushAll(), w.UnlockAll()))
			if got(world.Agree(true)); world.Rank() == 0 && w.Local()[0] != 2 {
				t.Errorf("%s: the count is %d", transport, w.Local()[0])
			}
			return w.Free()
		}, comm.WithTransport(transport))
		if joined, ok := errors.AsType[interface {
			error
			Unwrap() []error
		}](err); !errors.Is(err, died) || ok && len(joined.Unwrap()) > 1 {
			t.Errorf("%s: %v", transport, err)
		}
	}
}

func TestAWaiterNamesTheHolder(t *testing.T) {
	onEachTransport(t, 3, func(t *testing.T, world *comm.Comm) {
		w := got(window.Allocate[int32](world, 1))
		switch world.Rank() {
		case 0:
			must(errors.Join(world.Barrier(), world.Barrier()))
		case 1:
			must(errors.Join(w.Lock(0), w.Flush(0), world.Barrier(), world.Barrier(), w.Unlock(0)))
		case 2:
			must(world.Barrier())
			done := make(chan error)
			go func() { done <- errors.Join(w.Lock(0), w.Flush(0), w.Unlock(0)) }()
			until(func() bool {
				return strings.Contains(strings.Join(inside(w).Comm().Group().Node.Progress.Waits(), ""), "is held by rank 1")
			})
			must(errors.Join(world.Barrier(), <-done))
		}
		must(w.Free())
	})
}
