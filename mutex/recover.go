package mutex

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/onesided/onesided/internal/group"
	"github.com/onesided/onesided/internal/lock"
	"github.com/onesided/onesided/rma"
)

// Recover makes a mutex usable again after [ErrOwnerDied]. It takes the mutex, runs repair with the
// rank that died holding it, and returns with the mutex released. If the mutex needs no repair, or
// another rank has done it meanwhile, repair does not run.
//
// Every survivor has evicted the dead rank before repair runs, so none of its writes can land later.
// If repair returns an error, which Recover's then wraps, or panics, the mutex stays in need of
// repair. If the repairing rank dies, it is the dead rank of the next repair. Inside repair, Token
// works.
//
// A holder that freed its group, or closed the world, is not evicted. It is still alive, and its
// operations on other windows may be incomplete.
//
// If the mutex's home has died and no survivor held it, dead is that home. Any rank that has failed may then
// have been the holder, and most often none was. Likewise, if several ranks of one host fail within their host's
// turn under [Quantum], dead is one of them.
func (m *Mutex) Recover(ctx context.Context, repair func(dead int) error) error {
	const op = "mutex.Recover"
	if m == nil || m.home == nil {
		return group.Named(op, -1, errNil)
	}
	call, dead := m.begin(op), -1
	err := m.run(ctx, func(m *Mutex) (err error) {
		if err = checkContext(ctx); err == nil && repair == nil {
			err = fmt.Errorf("%w: nil repair function", rma.ErrArg)
		}
		if err == nil {
			err = m.enter(ctx)
		}
		if err == nil {
			if dead, err = m.adopt(ctx); dead < 0 {
				m.leave()
			}
		}
		return err
	})
	if dead >= 0 {
		err = m.repair(dead, repair) // outside use, as it may call Free
	}
	return call.End(0, err)
}

// adopt is for the head of the local queue. It takes the mutex for repair and returns the dead rank,
// or else returns -1.
func (m *Mutex) adopt(ctx context.Context) (dead int, err error) {
	for tries := time.Duration(0); ctx.Err() == nil; tries++ {
		time.Sleep(min(tries, 10) * time.Millisecond) // nothing announces that an orphan's readers have left
		o, err := m.acquire(ctx, lock.Repair)
		switch dead = o.Holder; {
		case err != nil:
			return -1, err
		case o.Result == lock.Granted:
			return -1, settled(m.cell.Unlock(lock.Write))
		case dead >= 0 && !o.Left:
			err = m.home.fence(ctx, dead)
		}
		if err = cmp.Or(err, m.home.err()); err == nil && dead >= 0 {
			o, err = m.cell.BeginRepair(dead)
		}
		if err != nil {
			return -1, err
		}
		if o.Result == lock.Granted {
			m.details().token.Store(o.Token)
			m.holding.Store(repairing)
			return dead, nil
		}
	}
	return -1, ctx.Err()
}

// fence returns once every survivor has evicted a dead holder. After a move, or in a cohort, that may be
// any rank that has failed.
func (h *home) fence(ctx context.Context, dead int) error {
	g := h.set.g
	for rank := range g.Size() {
		if world := g.World(rank); rank == dead || (h.rank != h.shard || h.set.quantum != 0) && g.Node.Members.Evicted(world) {
			if err := g.Node.Members.EvictEverywhere(ctx, world, h.err); err != nil {
				return err
			}
		}
	}
	return nil
}

func (m *Mutex) repair(dead int, repair func(dead int) error) (err error) {
	repaired := false
	defer func() {
		m.flush()
		err = cmp.Or(err, m.run(context.Background(), func(m *Mutex) error {
			defer m.leave()
			m.endLease()
			if m.holding.Store(notHeld); repaired {
				return settled(m.cell.Unlock(lock.Write))
			}
			m.cell.AbandonRepair(dead)
			return nil
		}))
	}()
	if err := repair(dead); err != nil {
		return &rma.Error{Op: "mutex.Recover", Rank: dead, Err: fmt.Errorf("repair: %w", err)}
	}
	repaired = true
	return nil
}
