package window

// Lock opens an epoch on a target that overlaps no other rank's lock on it. No locker starves, and
// a holder that dies is passed over. A target that this rank has locked already is rma.ErrEpoch.
//
// As in MPI, only a lock on this rank itself is sure to be held on return. Another may travel with
// the epoch's first operations; it is held by the next Flush, and before any later Lock of this
// window. To exclude ranks from anything but the window, use package mutex.
func (w *Window[T]) Lock(target int, a ...Assert) error { return w.view().Lock(target, join(a)) }

// LockShared is [Window.Lock], but the epoch may overlap other shared ones.
func (w *Window[T]) LockShared(target int, a ...Assert) error {
	return w.view().LockShared(target, join(a))
}

// Unlock ends the epoch of a lock, even if the target has failed. Its operations are then complete
// remotely. They happen before those of any later epoch that conflicts with it.
func (w *Window[T]) Unlock(target int) error { return w.view().Unlock(target) }

// LockAll is [Window.LockShared] of every live rank. It is not collective.
func (w *Window[T]) LockAll(a ...Assert) error { return w.core().LockAll(join(a)) }

// UnlockAll ends the epoch of LockAll, even if it fails. Its operations are then complete remotely.
func (w *Window[T]) UnlockAll() error { return w.core().UnlockAll() }

// Flush completes this rank's earlier operations on a target, remotely. It needs a lock on the target.
func (w *Window[T]) Flush(target int) error { return w.view().Flush(target, true) }

// FlushLocal is [Window.Flush], but only until the operations' buffers are the caller's again.
func (w *Window[T]) FlushLocal(target int) error { return w.view().Flush(target, false) }

// FlushAll is [Window.Flush] of every locked target. A failed rank fails it only if that left
// operations incomplete, and only until the epoch ends or the failure is acknowledged.
func (w *Window[T]) FlushAll() error { return w.core().FlushAll(true) }

// FlushLocalAll is [Window.FlushLocal] of every locked target.
func (w *Window[T]) FlushLocalAll() error { return w.core().FlushAll(false) }

// Sync orders this goroutine's earlier loads and stores of window memory before its later ones.
func (w *Window[T]) Sync() error { return w.core().Sync() }
