package mutex

import (
	"context"
	"fmt"
	"time"

	"github.com/onesided/onesided/internal/lock"
	"github.com/onesided/onesided/rma"
)

// Recover makes a mutex usable again after [ErrOwnerDied]. It takes the mutex, runs repair with the
// rank that died holding it, and returns with the mutex released. If the mutex needs no repair, or
// another rank has done it meanwhile, repair does not run.
//
// Every survivor has cut the dead rank off before repair runs, so none of its writes can land later.
// If repair returns an error, which Recover's then wraps, or panics, the mutex stays in need of
// repair. If the repairing rank dies, it is the dead rank of the next repair. Inside repair, Token
// works.
func (m *Mutex) Recover(ctx context.Context, repair func(dead int) error) error {
	call, err := m.begin("mutex.Recover")
	if err = checkContext(ctx, err); err == nil && repair == nil {
		err = fmt.Errorf("%w: nil repair function", rma.ErrArg)
	}
	if err == nil {
		err = m.recover(ctx, repair)
	}
	return call.End(0, err)
}

func (m *Mutex) recover(ctx context.Context, repair func(dead int) error) error {
	if err := m.enter(ctx); err != nil {
		return err
	}
	defer m.leave()
	g := m.home.set.g
	for tries := time.Duration(0); ctx.Err() == nil; tries++ {
		time.Sleep(min(tries, 10) * time.Millisecond) // nothing announces that an orphan's readers have left
		o, err := m.acquire(ctx, lock.Repair)
		switch {
		case err != nil:
			return err
		case o.result == lock.Granted:
			return m.releaseNow()
		case o.holder < 0:
			continue
		}
		dead := o.holder
		if err := g.Node.EvictEverywhere(ctx, g.World(dead)); err != nil {
			return err
		}
		if o, err = m.adopt(dead); err != nil {
			return err
		}
		if o.result == lock.Granted {
			return m.repair(dead, o.token, repair)
		}
	}
	return ctx.Err()
}

func (m *Mutex) adopt(dead int) (outcome, error) {
	if err := m.home.err(); err != nil {
		return outcome{}, err
	}
	if m.home.proxied() {
		return m.ask(context.Background(), verbAdopt, lock.Write, uint64(dead))
	}
	if !m.cell.Adopt(int(m.rank), dead) {
		return outcome{}, m.cellErr()
	}
	return outcome{result: lock.Granted, token: m.cell.Token()}, m.cellErr()
}

func (m *Mutex) repair(dead int, token uint64, repair func(dead int) error) (err error) {
	m.keepToken(token)
	m.holding.Store(repairing)
	repaired := false
	defer func() {
		m.holding.Store(notHeld)
		switch {
		case repaired:
			if err = m.home.err(); err == nil {
				err = m.releaseNow()
			}
		case m.home.err() != nil:
		case m.home.proxied():
			_, _ = m.ask(context.Background(), verbAbandon, lock.Write, uint64(dead)) // repair's error says more
		default:
			m.cell.Abandon(dead)
		}
	}()
	if err := repair(dead); err != nil {
		return &rma.Error{Op: "mutex.Recover", Rank: dead, Err: fmt.Errorf("repair: %w", err)}
	}
	repaired = true
	return nil
}

// releaseNow releases the mutex, and keeps no turn.
func (m *Mutex) releaseNow() error {
	if m.home.proxied() {
		_, err := m.ask(context.Background(), verbRelease, lock.Write, 0)
		return err
	}
	m.cell.Release(int(m.rank))
	return m.cellErr()
}
