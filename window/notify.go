package window

import (
	"context"

	"github.com/onesided/onesided/internal/datatype"
)

// PutNotify is [Window.Put], and then raises the count of one of the target's slots by one. That
// happens once the data can be loaded there, with no flush, and in order from one origin.
func (w *Window[T]) PutNotify(src []T, target, disp, slot int) error {
	return w.view().PutNotify(datatype.Bytes(src), len(src), target, disp, slot)
}

// WaitNotify waits until the count of one of this rank's slots is at least n, and takes n from it.
// It needs no epoch. As any rank might be the one awaited, it returns rma.ErrRankFailed rather than
// wait after a failure that the communicator's AckFailed has not acknowledged.
func (w *Window[T]) WaitNotify(ctx context.Context, slot, n int) error {
	return w.core().WaitNotify(ctx, slot, n)
}

// TestNotify is [Window.WaitNotify], but reports false instead of waiting.
func (w *Window[T]) TestNotify(slot, n int) (bool, error) { return w.core().TestNotify(slot, n) }

// WaitNotifyAny is [Window.WaitNotify] for one count of any of some slots. It returns the slot that it has taken
// from, or -1. Of slots that are ready it picks one at random.
func (w *Window[T]) WaitNotifyAny(ctx context.Context, slots ...int) (slot int, err error) {
	return w.core().WaitNotifyAny(ctx, slots)
}

// WaitUntil waits until done says true of this rank's element at disp, and returns that value. It calls done
// at first, and whenever it sees a change. It needs no epoch, and fails after a failure as [Window.WaitNotify] does.
//
// It sleeps. An accumulating call on the element wakes it at once, and is seen whole. A plain put or store
// is seen within about 1 ms; if the element is larger than a word, perhaps half done.
func (w *Window[T]) WaitUntil(ctx context.Context, disp int, done func(T) bool) (value T, err error) {
	var isDone func() bool
	if done != nil {
		isDone = func() bool { return done(value) }
	}
	err = w.view().WaitUntil(ctx, disp, datatype.One(&value), isDone)
	return value, err
}
