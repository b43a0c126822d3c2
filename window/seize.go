package window

import (
	"github.com/onesided/onesided/internal/lock"
	"github.com/onesided/onesided/internal/sys"
)

// An exclusive lock that is free, and in mapped memory, is taken without the peer's gate: the cell's
// compare-and-swap decides among this rank's goroutines too.
//
// Ordering: seize writes the cell and then reads the gate and the mode. Whoever writes one of those
// to open another epoch then calls seized, which reads the cell.

// seize is Lock.
func (v *view) seize(target int, asserts []Assert) error {
	if p, m := v.lockable(target); m != nil && len(asserts) == 0 && v.c.mayLock(p) {
		if h := m.cell.FastAcquire(v.c.me); h != 0 {
			if v.c.mayLock(p) {
				sys.StoreRelease(&p.hold, uint32(h)|exclusiveGate)
				return nil
			}
			m.cell.Release(v.c.me)
		}
	}
	return v.lock("window.Lock", target, asserts, exclusiveGate)
}

func (c *core) mayLock(p *peer) bool { return c.mode.Load() == modeLocks && p.access() == 0 }

// seized reports whether seize has opened an epoch on a peer whose gate shows none. It waits for a
// seize that has the cell to keep it or give it back.
func (p *peer) seized() bool {
	for backoff := (sys.Backoff{}); p.hold.Load() == 0; backoff.Pause() {
		if m := p.ready.Load(); m == nil || !m.cell.HeldBy(p.c.me) {
			return false
		}
	}
	return true
}

// letGo ends the epoch that seize has opened, and reports whether there was one.
func (p *peer) letGo() bool {
	h, m := p.hold.Load(), p.mapping.Load()
	switch {
	case h == 0 || m == nil:
		return false
	case m.cell.Claim(p.c.me, lock.Hold(h)):
		m.cell.Release(p.c.me)
	case p.err() == nil: // else the peer may have given this rank up, and passed the lock on
		return false
	}
	p.hold.CompareAndSwap(h, 0)
	return true
}
