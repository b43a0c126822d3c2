package mutex

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/onesided/onesided/internal/group"
	"github.com/onesided/onesided/internal/lock"
)

// Cond is a condition variable of a [Mutex]. Its waiters sleep, and are woken in the order in which they came.
//
// No signal is lost to a waiter that gives up or dies. For that, all waiters wake when a rank fails or leaves. So
// wait in a loop, as with a sync.Cond.
type Cond struct {
	m *Mutex
	n int
}

// Cond returns the mutex's condition number n, which is the same on every rank. Any number will do.
func (m *Mutex) Cond(n int) *Cond { return &Cond{m, n} }

// holding makes a call that needs the mutex to be held.
func (c *Cond) holding(ctx context.Context, op string, step func(*Mutex) error) error {
	if c == nil {
		return group.Named(op, -1, errNil)
	}
	return c.m.call(ctx, op, func(m *Mutex) error {
		if !m.holds() {
			return ErrNotHeld
		}
		return step(m)
	})
}

// Wait unlocks the mutex, waits for a signal, and locks it again. This rank must hold it.
//
// It holds the mutex again if it returns nil, and only then. Its errors are those of [Mutex.Lock]. ctx must not
// come from [Mutex.Held], which ends at the unlock.
func (c *Cond) Wait(ctx context.Context) error {
	const op = "mutex.Wait"
	var listing lock.Listing
	err := c.holding(ctx, op, func(m *Mutex) (err error) {
		if m.holding.Load() == repairing {
			return fmt.Errorf("%w: a repair cannot wait", ErrNotHeld)
		}
		if err = checkContext(ctx); err == nil {
			listing, err = m.cell.Enlist(ctx, c.n)
		}
		return err
	})
	if err != nil {
		if c != nil && !errors.Is(err, ErrNotHeld) {
			_ = c.m.UnlockContext(cmp.Or(ctx, context.Background())) // err says more
		}
		return err
	}
	if err = c.m.UnlockContext(ctx); err == nil {
		err = c.m.run(ctx, (*Mutex).yield)
	}
	if err == nil {
		err = listing.Await(ctx)
	}
	if err == nil {
		err = c.m.Lock(ctx)
	}
	if err != nil {
		listing.Decline()
	}
	return group.Named(op, -1, err)
}

// Signal wakes the waiter that has waited longest, if there is one. This rank must hold the mutex.
func (c *Cond) Signal() error { return c.signal("mutex.Signal", false) }

// Broadcast wakes all waiters. This rank must hold the mutex.
func (c *Cond) Broadcast() error { return c.signal("mutex.Broadcast", true) }

func (c *Cond) signal(op string, all bool) error {
	return c.holding(context.Background(), op, func(m *Mutex) error { return settled(m.cell.Signal(c.n, all)) })
}
