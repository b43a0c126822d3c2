package window

import (
	"context"
	"fmt"

	"github.com/onesided/onesided/internal/datatype"
	"github.com/onesided/onesided/rma"
)

// PutNotify is [Window.Put], and then raises the count of one of the target's slots by one. That
// happens once the data can be loaded there, with no flush, and in order from one origin.
func (w *Window[T]) PutNotify(src []T, target, disp, slot int) error {
	return w.view().start(&operation{
		name: "window.PutNotify", action: actPut, src: datatype.Bytes(src), from: run(src),
		target: target, disp: disp, at: run(src), notifies: true, slot: slot,
	})
}

// WaitNotify waits until the count of one of this rank's slots is at least n, and takes n from it.
// It needs no epoch. As any rank might be the one awaited, it returns rma.ErrRankFailed rather than
// wait after a failure that the communicator's AckFailed has not acknowledged.
func (w *Window[T]) WaitNotify(ctx context.Context, slot, n int) error {
	c := w.core()
	call := c.group().Begin("window.WaitNotify", -1)
	ok, err := c.take(slot, n)
	if ctx == nil && !ok && err == nil {
		err = fmt.Errorf("%w: nil context", rma.ErrArg)
	}
	if !ok && err == nil {
		err = c.awaitCounts(ctx, c.purpose("WaitNotify", -1), func() (bool, error) { return c.takeOrFail(slot, n) })
	}
	return call.End(0, err)
}

// TestNotify is [Window.WaitNotify], but reports false instead of waiting.
func (w *Window[T]) TestNotify(slot, n int) (bool, error) {
	c := w.core()
	call := c.group().Begin("window.TestNotify", -1)
	ok, err := c.take(slot, n)
	if !ok && err == nil {
		c.n.Poll()
		ok, err = c.takeOrFail(slot, n)
	}
	return ok, call.End(0, err)
}

func (c *core) checkSlot(slot int) error {
	if uint(slot) >= uint(c.slots) {
		return fmt.Errorf("%w: slot %d of %d; the option Slots gives more", rma.ErrRange, slot, c.slots)
	}
	return nil
}

// take takes n from a slot, if it has that many.
func (c *core) take(slot, n int) (bool, error) {
	if err := c.err(); err != nil {
		return false, err
	}
	if err := c.checkSlot(slot); err != nil {
		return false, err
	}
	if n < 0 {
		return false, fmt.Errorf("%w: negative count %d", rma.ErrArg, n)
	}
	count := &c.head.counts[slot]
	for have := count.Load(); have >= uint64(n); have = count.Load() {
		if count.CompareAndSwap(have, have-uint64(n)) {
			return true, nil
		}
	}
	return false, nil
}

func (c *core) takeOrFail(slot, n int) (bool, error) {
	failure := c.g.Unacked() // first, as a rank's last message comes before its loss
	if ok, err := c.take(slot, n); ok || err != nil {
		return ok, err
	}
	return false, failure
}
