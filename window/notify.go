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
