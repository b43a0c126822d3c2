package mutex

import (
	"context"
	"errors"
	"fmt"

	"github.com/onesided/onesided/internal/group"
	"github.com/onesided/onesided/internal/lock"
	"github.com/onesided/onesided/rma"
)

func checkContext(ctx context.Context) error {
	if ctx == nil {
		return fmt.Errorf("%w: nil context", rma.ErrArg)
	}
	return ctx.Err()
}

// call makes a call on its slow path.
func (m *Mutex) call(ctx context.Context, op string, step func(*Mutex) error) error {
	if m == nil || m.home == nil {
		return group.Named(op, -1, errNil)
	}
	return m.begin(op).End(0, m.run(ctx, step))
}

func (m *Mutex) begin(op string) group.Call {
	s := m.home.set
	if m.home.rank < 0 {
		return s.g.Begin(op, -1)
	}
	return s.g.Begin(op, s.homes[m.home.shard].latest.Load().rank)
}

// run runs step on the mutex's current handle, if that is usable; and again after each move that has cut it short.
func (m *Mutex) run(ctx context.Context, step func(*Mutex) error) error {
	if m.home.rank < 0 {
		return m.home.broken
	}
	for {
		m = m.pin()
		err := m.home.use(func() error { return step(m) })
		if m.pins.Add(-1); !errors.Is(err, lock.ErrMoving) {
			return err
		}
		if ctx == nil {
			return checkContext(ctx)
		}
		if err := m.home.awaitMove(ctx); err != nil {
			return err
		}
	}
}

// pin returns the current handle, which is not retired until the caller takes one from its pins.
func (m *Mutex) pin() *Mutex {
	s := m.home.set
	if m.pins.Add(1) > 0 && s.homes[m.home.shard].latest.Load() == m.home {
		return m
	}
	m.pins.Add(-1)
	s.mu.Lock()
	defer s.mu.Unlock()
	m = m.current()
	m.pins.Add(1)
	return m
}

// current returns the handle that has the mutex's state. The caller holds the set's lock.
func (m *Mutex) current() *Mutex {
	s := m.home.set
	if s.locks.Keyed {
		return s.forKey(string(m.cell.Key()))
	}
	return s.homes[m.home.shard].latest.Load().mutex(m.cell.Index())
}

// withCurrent runs f on the current handle, while no hold moves.
func (m *Mutex) withCurrent(f func(*Mutex)) {
	s := m.home.set
	s.mu.Lock()
	defer s.mu.Unlock()
	f(m.current())
}
