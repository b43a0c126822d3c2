package mutex

import (
	"context"
	"sync"

	"github.com/onesided/onesided/internal/lock"
)

// RWMutex is a lock that one writer, or any number of readers on any ranks, hold at a time. Neither
// starve: waiters of both kinds take turns in the order of their ranks, and once it is a writer's
// turn, new readers wait. So a goroutine that reads must not call RLock again.
type RWMutex Mutex

// Lock takes the mutex for writing; see [Mutex.Lock].
func (m *RWMutex) Lock(ctx context.Context) error { return (*Mutex)(m).Lock(ctx) }

// TryLock takes the mutex for writing, if nobody holds it or waits for it.
func (m *RWMutex) TryLock() (bool, error) { return (*Mutex)(m).TryLock() }

// TryLockContext is TryLock that gives up when ctx ends; see [Mutex.TryLockContext].
func (m *RWMutex) TryLockContext(ctx context.Context) (bool, error) {
	return (*Mutex)(m).TryLockContext(ctx)
}

// UnlockContext is Unlock that stops waiting when ctx ends; see [Mutex.UnlockContext].
func (m *RWMutex) UnlockContext(ctx context.Context) error { return (*Mutex)(m).UnlockContext(ctx) }

// Held returns a context that ends with the writer's hold; see [Mutex.Held].
func (m *RWMutex) Held() context.Context { return (*Mutex)(m).Held() }

// Downgrade makes this rank's Lock an RLock, with no writer in between. It completes operations as
// [Mutex.Unlock] does. Waiting readers enter in their turn.
func (m *RWMutex) Downgrade() error {
	x := (*Mutex)(m)
	x.flush()
	return x.call(context.Background(), "mutex.Downgrade", func(m *Mutex) error {
		var held bool
		switch h := m.hold(); {
		case m.cell.Cache != nil:
			held = m.cell.Cache.Downgrade()
		case h != 0:
			held = m.cell.Claim(int(m.rank), h)
		case m.endQueuedHold():
			held = true
			defer m.leave()
		}
		if !held {
			return ErrNotHeld
		}
		m.endLease()
		if d := m.more.Load(); d != nil {
			d.slice.Set(0)
		}
		defer m.reading.Add(1)
		if m.cell.Cache != nil {
			return nil
		}
		return settled(m.cell.Downgrade())
	})
}

// Unlock ends a Lock; see [Mutex.Unlock].
func (m *RWMutex) Unlock() error { return (*Mutex)(m).Unlock() }

// Token returns the writer's fencing token; see [Mutex.Token].
func (m *RWMutex) Token() (uint64, error) { return (*Mutex)(m).Token() }

// Locker returns Lock and Unlock as a sync.Locker, whose methods panic on an error.
func (m *RWMutex) Locker() sync.Locker { return (*Mutex)(m).Locker() }

// Recover repairs after the death of a writer; see [Mutex.Recover].
func (m *RWMutex) Recover(ctx context.Context, repair func(dead int) error) error {
	return (*Mutex)(m).Recover(ctx, repair)
}

// RLock waits, until ctx ends, to take the mutex for reading. An error means that it is not held.
func (m *RWMutex) RLock(ctx context.Context) error {
	x := (*Mutex)(m)
	if x.path() == mapped && ctx != nil && ctx.Err() == nil && m.cell.Enter(int(m.rank)) {
		if m.reading.Add(1); x.path() != slow {
			return nil
		}
		if x.unread() { // the home has ended meanwhile
			m.cell.Leave(int(m.rank))
		} else if m.home.set.locks.Err() == nil { // a move has taken the hold along
			return nil
		}
	}
	return x.call(ctx, "mutex.RLock", func(x *Mutex) error {
		if err := x.enterUnlessDirty(ctx); err != nil {
			return err
		}
		defer x.leave()
		_, err := x.read(x.acquire(ctx, lock.Read))
		return err
	})
}

// TryRLock takes the mutex for reading, unless a writer holds it or it is a writer's turn.
func (m *RWMutex) TryRLock() (ok bool, err error) {
	err = (*Mutex)(m).call(context.Background(), "mutex.TryRLock", func(m *Mutex) (err error) {
		ok, err = m.read(m.cell.TryAcquire(context.Background(), lock.Read))
		return err
	})
	return ok, err
}

func (m *Mutex) read(o lock.Outcome, err error) (bool, error) {
	switch {
	case err != nil:
		return false, err
	case o.Result != lock.Granted:
		return false, m.errorOf(o)
	}
	m.reading.Add(1)
	return true, nil
}

// RUnlock ends one RLock of this rank. It completes operations as [Mutex.Unlock] does.
func (m *RWMutex) RUnlock() error {
	x := (*Mutex)(m)
	if x.flush(); x.path() == mapped && x.unread() {
		m.cell.Leave(int(m.rank))
		return nil
	}
	return x.call(context.Background(), "mutex.RUnlock", func(m *Mutex) error {
		if !m.unread() {
			return ErrNotHeld
		}
		return settled(m.cell.Unlock(lock.Read))
	})
}

func (m *Mutex) unread() bool {
	for n := m.reading.Load(); n > 0; n = m.reading.Load() {
		if m.reading.CompareAndSwap(n, n-1) {
			return true
		}
	}
	return false
}

// RLocker returns RLock and RUnlock as a sync.Locker, whose methods panic on an error.
func (m *RWMutex) RLocker() sync.Locker { return (*readLocker)(m) }

type readLocker RWMutex

func (l *readLocker) Lock()   { must((*RWMutex)(l).RLock(context.Background())) }
func (l *readLocker) Unlock() { must((*RWMutex)(l).RUnlock()) }
