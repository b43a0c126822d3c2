package mutex

import (
	"cmp"
	"context"

	"github.com/onesided/onesided/internal/group"
	"github.com/onesided/onesided/internal/lock"
)

// Unlock releases the mutex, to the next waiting rank if there is one. Any goroutine of the holding
// rank may call it. Whatever it returns, this rank holds the mutex no more.
//
// It first completes this rank's earlier operations in the passive epochs of all windows, remotely, unless the
// group has [NoFlush]. Their errors are left for the windows' own flushes. It does not wait for a window's lock
// that another rank holds: operations behind such a lock have not begun, and stay incomplete.
//
// While the mutex moves from a home that has failed, Unlock waits. A move waits for every rank that has not failed.
func (m *Mutex) Unlock() error {
	m.flush()
	path := m.path()
	if path == slow {
		return m.unlock()
	}
	if d := m.more.Load(); d != nil {
		if d.releasing.Load() {
			return m.unlock()
		}
		m.endLease()
	}
	if path == cached {
		if !m.cell.Cache.Keep() && !m.cell.Cache.Release() {
			return m.unlock()
		}
	} else if h := m.hold(); h == 0 || !m.cell.DropHold(int(m.rank), h) {
		if released, _ := m.release(); !released { // mapped memory gives no error
			return m.unlock()
		}
		if m.home.path.Load() == slow { // Free may have been quicker
			return group.Named("mutex.Unlock", m.home.rank, settled(m.home.err()))
		}
	}
	m.checkLease()
	return nil
}

// lacks reports whether the group is usable, and this rank has no hold. It does not wait for a move.
func (m *Mutex) lacks() (lacks bool) {
	if m != nil && m.home != nil && m.home.rank >= 0 && !m.holds() {
		m.withCurrent(func(m *Mutex) { lacks = !m.holds() && m.home.set.locks.Err() == nil })
	}
	return lacks
}

func (m *Mutex) unlock() error { return m.unlockAs(false) }

// unlockAs ends a hold. One that UnlockContext has taken over is ended only by its goroutine, the releaser.
func (m *Mutex) unlockAs(releaser bool) error {
	if !releaser && m.lacks() {
		return m.begin("mutex.Unlock").End(0, ErrNotHeld)
	}
	return m.call(context.Background(), "mutex.Unlock", func(m *Mutex) error {
		if d := m.more.Load(); d != nil && d.releasing.Load() {
			if !releaser {
				return ErrNotHeld
			}
			d.releasing.Store(false)
		}
		if m.holding.Load() == repairing {
			return ErrNotHeld
		}
		m.endLease()
		defer m.checkLease()
		if released, err := m.release(); released {
			return settled(err)
		}
		return ErrNotHeld
	})
}

// UnlockContext is [Mutex.Unlock] that stops waiting for a stalled home or window, or for a move, when ctx ends. The
// release then goes on, even through a Close. With a ctx that has ended already, it still releases.
func (m *Mutex) UnlockContext(ctx context.Context) error {
	const op = "mutex.Unlock"
	if m == nil || m.home == nil || m.home.rank < 0 ||
		ctx != nil && (ctx.Done() == nil || m.path() != slow && !m.home.incomplete.Any() && m.holds()) {
		return m.Unlock()
	}
	if ctx == nil {
		return m.begin(op).End(0, checkContext(ctx))
	}
	s, began, result := m.home.set, false, make(chan error, 1)
	m.withCurrent(func(m *Mutex) {
		if began = m.holds() && m.holding.Load() != repairing && !m.details().releasing.Swap(true); began {
			s.releasing.Add(1)
			m.endLease()
		}
	})
	if !began {
		return m.begin(op).End(0, cmp.Or(s.locks.Err(), ErrNotHeld))
	}
	finish := func() {
		m.flush()
		s.releasing.Add(-1)
		result <- m.unlockAs(true)
	}
	if !s.g.Node.Progress.Go(finish) {
		finish()
	}
	select {
	case err := <-result:
		return err
	case <-ctx.Done():
		return m.begin(op).End(0, ctx.Err())
	}
}

// hold returns the last hold that was taken without the local queue, which may have ended. It
// returns 0 if there was none, or the head of the queue holds the mutex.
func (m *Mutex) hold() lock.Hold {
	if m.holding.Load() != notHeld {
		return 0
	}
	return lock.Hold(m.fastHold.Load())
}

func (m *Mutex) endQueuedHold() bool {
	return m.holding.CompareAndSwap(locked, notHeld) || m.holding.CompareAndSwap(tokenDrawn, notHeld)
}

// release ends this rank's hold, and reports false if there is none.
func (m *Mutex) release() (bool, error) {
	if m.cell.Cache != nil {
		return m.cell.Cache.Release(), nil
	}
	if h := m.hold(); h != 0 {
		if d := m.more.Load(); d != nil && d.slice.Unchecked() {
			return m.cell.ParkHold(int(m.rank), h), nil
		}
		if !m.cell.Claim(int(m.rank), h) {
			return false, nil
		}
		return true, m.releaseCell()
	}
	if !m.endQueuedHold() {
		return false, nil
	}
	err := m.releaseCell()
	m.leave()
	return true, err
}

// releaseCell is for the one goroutine that ends a hold.
func (m *Mutex) releaseCell() error {
	switch {
	case m.cell.Proxied():
		return m.cell.UnlockProxied()
	case m.home.set.quantum != 0 && m.keepSlice():
		return m.cell.WireErr()
	}
	return m.cell.Unlock(lock.Write)
}
