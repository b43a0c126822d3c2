package window

import (
	"cmp"
	"fmt"

	"github.com/onesided/onesided/internal/lock"
	"github.com/onesided/onesided/internal/node"
	"github.com/onesided/onesided/internal/sys"
	"github.com/onesided/onesided/rma"
)

const (
	sharedGate    = gateOpen | gatePassive
	exclusiveGate = sharedGate | gateExclusive
	// Up to this many ranks, LockAll locks those that it reaches by RDMA at once.
	eagerRanks = 64
)

// Lock opens an epoch on a target that overlaps no other rank's lock on it. No locker starves, and
// a holder that dies is passed over. A target that this rank has locked already is rma.ErrEpoch.
//
// As in MPI, only a lock on this rank itself is sure to be held on return. Another may travel with
// the epoch's first operations; it is held by the next Flush, and before any later Lock of this
// window. To exclude ranks from anything but the window, use package mutex.
func (w *Window[T]) Lock(target int, a ...Assert) error {
	return w.view().seize(target, a)
}

// LockShared is [Window.Lock], but the epoch may overlap other shared ones.
func (w *Window[T]) LockShared(target int, a ...Assert) error {
	return w.view().lockShared(target, a)
}

// Unlock ends the epoch of a lock, even if the target has failed. Its operations are then complete
// remotely. They happen before those of any later epoch that conflicts with it.
func (w *Window[T]) Unlock(target int) error { return w.view().unlock(target) }

// LockAll is [Window.LockShared] of every live rank. It is not collective.
func (w *Window[T]) LockAll(a ...Assert) error {
	c := w.core()
	call := c.group().Begin("window.LockAll", -1)
	return call.End(0, c.lockAll(a))
}

// UnlockAll ends the epoch of LockAll, even if it fails. Its operations are then complete remotely.
func (w *Window[T]) UnlockAll() error {
	c := w.core()
	call := c.group().Begin("window.UnlockAll", -1)
	return call.End(0, c.unlockAll())
}

func (v *view) lockShared(target int, asserts []Assert) error {
	if p, m := v.lockable(target); m != nil && len(asserts) == 0 && v.c.claim(p) {
		if m.cell.Enter(v.c.me) {
			sys.StoreRelease(&p.gate, sharedGate)
			return nil
		}
		p.gate.Store(0)
	}
	return v.lock("window.LockShared", target, asserts, sharedGate)
}

// lockable returns a target and its memory, if a lock on it needs nothing but that memory.
func (v *view) lockable(target int) (*peer, *mapping) {
	if v == nil || uint(target) >= uint(len(v.peers)) || v.c.lazy.Load() != nil {
		return nil, nil
	}
	p := &v.peers[target]
	return p, p.ready.Load()
}

func (v *view) lock(name string, target int, asserts []Assert, gate uint32) error {
	c := v.core()
	call := c.group().Begin(name, target)
	return call.End(0, c.lockSlow(target, asserts, gate))
}

// claim makes a closed gate busy, if the window is in modeLocks.
func (c *core) claim(p *peer) bool {
	if c.mode.Load() != modeLocks || !p.gate.CompareAndSwap(0, gateBusy) {
		return false
	}
	if c.mode.Load() != modeLocks || p.seized() {
		p.gate.CompareAndSwap(gateBusy, 0)
		return false
	}
	return true
}

var errNoLocks = fmt.Errorf("%w: the window has the info key no_locks", rma.ErrEpoch)

func (c *core) lockSlow(target int, asserts []Assert, gate uint32) error {
	p, err := c.peer(target)
	if p == nil {
		return err
	}
	all, err := joinAsserts(asserts)
	if err = cmp.Or(err, c.g.Gone(target)); err != nil {
		return err
	}
	if err := c.claimSlow(p); err != nil {
		return err
	}
	if all&NoCheck != 0 {
		p.gate.Store(gate | gateUnchecked)
		return nil
	}
	// Locks are taken in the order of the calls, which programs rely on to avoid deadlock.
	if earlier := c.lazy.Swap(nil); earlier != nil {
		_ = earlier.link().acquire() // its own epoch reports that
	}
	eager := c.n.Link(p.world()) == node.IB
	if err := p.lock(gate, eager); err != nil {
		p.gate.Store(0)
		return err
	}
	if p.owed.Load() != 0 {
		c.lazy.Store(p)
	}
	p.gate.Store(gate)
	return nil
}

func (c *core) claimSlow(p *peer) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.info.noLocks {
		return errNoLocks
	}
	if mode := c.mode.Load(); mode == modeNone || mode == modeFenced {
		c.mode.Store(modeLocks)
	}
	if !c.claim(p) {
		return c.wrongEpoch("no epoch but locks on other ranks")
	}
	return nil
}

func gateMode(gate uint32) lock.Mode {
	if gate&gateExclusive != 0 {
		return lock.Write
	}
	return lock.Read
}

// lock takes the peer's lock. Unless eager, one that needs a message is left to the first batch.
func (p *peer) lock(gate uint32, eager bool) error {
	m, err := p.mapped()
	switch {
	case err != nil:
		return err
	case m != nil:
		return p.acquire(&m.cell, gateMode(gate))
	case gate&gateExclusive != 0:
		p.owed.Store(flagExclusive)
	default:
		p.owed.Store(flagShared)
	}
	if eager {
		return p.link().acquire()
	}
	return nil
}

func (v *view) unlock(target int) error {
	if v != nil && uint(target) < uint(len(v.peers)) {
		p := &v.peers[target]
		// Ordering: the cell's atomics put this epoch's loads and stores before the next holder's.
		switch m, gate := p.ready.Load(), p.gate.Load(); {
		case m == nil:
		case gate == 0:
			if h := p.hold.Load(); h != 0 && m.cell.DropHold(v.c.me, lock.Hold(h)) {
				sys.StoreRelease(&p.hold, 0)
				return nil
			}
		case gate|gateExclusive == exclusiveGate && p.gate.CompareAndSwap(gate, gateBusy):
			if gate != exclusiveGate || !m.cell.Drop() {
				release(&m.cell, v.c.me, gateMode(gate))
			}
			sys.StoreRelease(&p.gate, 0)
			return nil
		}
	}
	c := v.core()
	call := c.group().Begin("window.Unlock", target)
	return call.End(0, c.unlockSlow(target))
}

func (c *core) unlockSlow(target int) error {
	if err := c.synchronising(); err != nil {
		return err
	}
	p, err := c.peer(target)
	if p == nil {
		return err
	}
	if p.letGo() {
		return c.g.Gone(target)
	}
	gate := p.gate.Load()
	if gate&(gatePassive|gateAll) != gatePassive || !p.gate.CompareAndSwap(gate, gateBusy) {
		return c.refuse("a Lock or LockShared of that rank")
	}
	c.lazy.CompareAndSwap(p, nil)
	number, err := p.unlock(gate)
	if l := p.line.Load(); l != nil {
		if err == nil {
			err = l.settle(number)
		}
		if err != nil {
			l.forget()
		}
	}
	p.gate.Store(0)
	return cmp.Or(err, c.g.Gone(target))
}

// unlock releases the peer's lock, after the epoch's operations. If a message does that, it returns
// the one whose reply shows them complete.
func (p *peer) unlock(gate uint32) (number uint64, err error) {
	m, l := p.mapping.Load(), p.line.Load()
	switch {
	case m == nil && l == nil:
		p.owed.Store(0)
		return 0, nil
	case m == nil:
		return l.urge(completion{remote: true, flags: flagUnlock})
	case l != nil:
		err = l.flush(remotely)
	}
	if gate&gateUnchecked == 0 {
		release(&m.cell, p.c.me, gateMode(gate))
	} else {
		sys.Fence()
	}
	return 0, err
}

func (c *core) lockAll(asserts []Assert) error {
	all, err := joinAsserts(asserts)
	if err = cmp.Or(c.err(), err); err != nil {
		return err
	}
	c.mu.Lock()
	if c.info.noLocks {
		err = errNoLocks
	} else if !c.idle() {
		err = c.wrongEpoch(needIdle)
	} else {
		c.mode.Store(modeBusy)
	}
	if c.mu.Unlock(); err != nil {
		return err
	}
	for i := range c.peers {
		p, gate := &c.peers[i], uint32(sharedGate|gateAll)
		eager := c.n.Link(p.world()) == node.IB && len(c.peers) <= eagerRanks
		// A rank that is lost fails the operations on it, and no others.
		if all&NoCheck != 0 || p.err() != nil || p.lock(gate, eager) != nil {
			gate |= gateUnchecked
		}
		p.gate.Store(gate)
	}
	c.mode.Store(modeAll)
	return c.g.Err()
}

func (c *core) unlockAll() error {
	if err := c.synchronising(); err != nil {
		return err
	}
	if err := c.leave(modeAll, "a LockAll"); err != nil {
		return err
	}
	err := c.unlockEach()
	c.endAccess()
	return err
}

// unlockEach ends every lock epoch, for the call that has made the window busy.
func (c *core) unlockEach() (first error) {
	for i := range c.peers {
		p := &c.peers[i]
		p.letGo()
		if gate := p.gate.Load(); gate&gatePassive != 0 && p.gate.CompareAndSwap(gate, 0) {
			if l := p.line.Load(); l == nil || l.broken.Load() == nil { // flushLinks tells of the others
				_, err := p.unlock(gate)
				first = cmp.Or(first, blame(i, err))
			}
		}
	}
	return cmp.Or(first, c.flushLinks(remotely))
}
