package win

import (
	"github.com/onesided/onesided/internal/lock"
	"github.com/onesided/onesided/internal/sys"
)

// An exclusive lock that is free, and in mapped memory, is taken without the peer's epoch state: the cell's
// compare-and-swap decides among this rank's goroutines too.
//
// Ordering: Lock writes the cell and then reads the epoch state and the mode. Whoever writes one of those
// to open another epoch then calls fastLocked, which reads the cell.

// Lock is window.Window.Lock.
func (v *View) Lock(target int, a Assert) error {
	if e, m := v.lockable(target); m != nil && a == 0 && v.w.mayLock(e) {
		if h := m.cell.FastAcquire(v.w.me); h != 0 {
			if v.w.mayLock(e) && m.Valid() {
				sys.StoreRelease(&e.hold, uint32(h)|exclusiveEpoch)
				return nil
			}
			m.cell.Release(v.w.me)
		}
	}
	return v.lock("window.Lock", target, a, exclusiveEpoch)
}

func (w *Window) mayLock(e *endpoint) bool { return w.mode.Load() == modeLocks && e.access() == 0 }

// fastLocked reports whether the fast path has opened an epoch on a peer whose epoch state shows none. It waits for a
// Lock that has the cell to keep it or give it back.
func (e *endpoint) fastLocked() bool {
	for backoff := (sys.Backoff{}); e.hold.Load() == 0; backoff.Pause() {
		if m := e.ready.Load(); m == nil || !m.cell.HeldBy(e.w.me) {
			return false
		}
	}
	return true
}

// endFastLock ends the epoch that the fast path has opened, and reports whether there was one.
func (e *endpoint) endFastLock() bool {
	h, m := e.hold.Load(), e.mapping.Load()
	switch {
	case h == 0 || m == nil:
		return false
	case m.cell.Claim(e.w.me, lock.Hold(h)):
		m.cell.Release(e.w.me)
	case e.w.g.Reachable(e.rank) == nil: // else the peer may have given this rank up, and passed the lock on
		return false
	}
	e.hold.CompareAndSwap(h, 0)
	return true
}
