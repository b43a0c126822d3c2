package win

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"slices"

	"github.com/onesided/onesided/rma"
)

// WaitNotify is window.Window.WaitNotify.
func (w *Window) WaitNotify(ctx context.Context, slot, n int) error {
	return w.call("window.WaitNotify", -1, func() error {
		if ok, err := w.take(slot, n); ok || err != nil {
			return err
		}
		if ctx == nil {
			return fmt.Errorf("%w: nil context", rma.ErrArg)
		}
		if w.notifyWaiters.Add(1) > 1 {
			leave, err := w.queueBehind(ctx, notifyKey{slot, n})
			if err != nil {
				w.notifyWaiters.Add(-1)
				return err
			}
			defer leave()
		}
		defer w.notifyWaiters.Add(-1)
		return w.awaitRise(ctx, "WaitNotify", -1, slot, func() (bool, error) { return w.takeOrFail(slot, n) })
	})
}

// Goroutines that wait for the same count of the same slot queue, so that a notification wakes only
// the first of them. A window's only waiter skips the queue.
type notifyKey struct{ slot, n int }

type notifyQueue struct {
	head  chan struct{} // full while a goroutine is at the head
	users int
}

// queueBehind returns at the head of a queue. It need not look at the window: the one before it does.
func (w *Window) queueBehind(ctx context.Context, key notifyKey) (leave func(), err error) {
	w.mu.Lock()
	q := w.queues[key]
	if q == nil {
		if q = (&notifyQueue{head: make(chan struct{}, 1)}); w.queues == nil {
			w.queues = map[notifyKey]*notifyQueue{}
		}
		w.queues[key] = q
	}
	q.users++
	w.mu.Unlock()
	quit := func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		if q.users--; q.users == 0 {
			delete(w.queues, key)
		}
	}
	atHead := false
	err = w.g.Block(ctx, "WaitNotify", nil, func(interrupt <-chan struct{}) {
		select {
		case q.head <- struct{}{}:
			atHead = true
		case <-ctx.Done():
		case <-interrupt:
		}
	})
	if !atHead {
		quit()
		return nil, cmp.Or(err, ctx.Err())
	}
	return func() { <-q.head; quit() }, nil
}

// TestNotify is window.Window.TestNotify.
func (w *Window) TestNotify(slot, n int) (ok bool, err error) {
	err = w.call("window.TestNotify", -1, func() (err error) {
		if ok, err = w.take(slot, n); !ok && err == nil {
			w.n.Progress.Poll()
			ok, err = w.takeOrFail(slot, n)
		}
		return err
	})
	return ok, err
}

func (w *Window) checkSlot(slot int) error {
	if uint(slot) >= uint(w.slots) {
		return fmt.Errorf("%w: slot %d of %d; the option Slots gives more", rma.ErrRange, slot, w.slots)
	}
	return nil
}

// take takes n from a slot, if it has that many.
func (w *Window) take(slot, n int) (bool, error) {
	if err := w.checkSlot(slot); err != nil {
		return false, err
	}
	if n < 0 {
		return false, fmt.Errorf("%w: negative count %d", rma.ErrArg, n)
	}
	count := &w.head.counts[slot]
	for have := count.Load(); have&^wanted >= uint64(n); have = count.Load() {
		if count.CompareAndSwap(have, have-uint64(n)) {
			return true, nil
		}
	}
	return false, nil
}

func (w *Window) takeOrFail(slot, n int) (bool, error) {
	failure := w.g.Unacked() // first, as a rank's last message comes before its loss
	if ok, err := w.take(slot, n); ok || err != nil {
		return ok, err
	}
	return false, failure
}

// WaitNotifyAny is window.Window.WaitNotifyAny.
func (w *Window) WaitNotifyAny(ctx context.Context, slots []int) (slot int, err error) {
	err = w.call("window.WaitNotifyAny", -1, func() error {
		if ctx == nil || len(slots) == 0 {
			return fmt.Errorf("%w: nil context, or no slot", rma.ErrArg)
		}
		if err := cmp.Or(w.checkSlot(slices.Min(slots)), w.checkSlot(slices.Max(slots))); err != nil {
			return err
		}
		wait := w.g.Wait(eventAnySlot, "WaitNotifyAny", -1, nil)
		defer wait.End()
		for {
			failure, first := w.g.Unacked(), rand.IntN(len(slots))
			if err := w.g.Err(); err != nil {
				return err
			}
			for i := range slots {
				if slot = slots[(first+i)%len(slots)]; wait.Sleepy() {
					w.head.counts[slot].Or(wanted)
				}
				if ok, _ := w.take(slot, 1); ok {
					return nil
				}
			}
			if failure != nil {
				return failure
			}
			if err := wait.Pause(ctx); err != nil {
				return err
			}
		}
	})
	if err != nil {
		return -1, err
	}
	return slot, nil
}
