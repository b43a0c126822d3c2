package win

import (
	"cmp"
	"context"
	"fmt"

	"github.com/onesided/onesided/internal/group"
	"github.com/onesided/onesided/internal/lock"
	"github.com/onesided/onesided/internal/sys"
	"github.com/onesided/onesided/rma"
)

const (
	sharedEpoch    = epochOpen | epochPassive
	exclusiveEpoch = sharedEpoch | epochExclusive
	// Up to this many ranks, LockAll locks those that it reaches by RDMA at once.
	eagerRanks = 64
)

// LockShared is window.Window.LockShared.
func (v *View) LockShared(target int, a Assert) error {
	if e, m := v.lockable(target); m != nil && a == 0 && v.w.claim(e) {
		if m.Valid() && m.cell.Enter(v.w.me) {
			sys.StoreRelease(&e.epoch, sharedEpoch)
			return nil
		}
		e.epoch.Store(0)
	}
	return v.lock("window.LockShared", target, a, sharedEpoch)
}

// lockable returns a target and its memory, if a lock on it needs nothing but that memory.
func (v *View) lockable(target int) (*endpoint, *Mapping) {
	if v == nil || uint(target) >= uint(len(v.endpoints)) || v.w.lazy.Load() != nil {
		return nil, nil
	}
	e := &v.endpoints[target]
	return e, e.ready.Load()
}

func (v *View) lock(name string, target int, a Assert, epoch uint32) error {
	return v.Window().call(name, target, func() error { return v.w.lockSlow(target, a, epoch) })
}

// claim makes a closed epoch state busy, if the window is in modeLocks.
func (w *Window) claim(e *endpoint) bool {
	if w.mode.Load() != modeLocks || !e.epoch.CompareAndSwap(0, epochBusy) {
		return false
	}
	if w.mode.Load() != modeLocks || e.fastLocked() {
		e.epoch.CompareAndSwap(epochBusy, 0)
		return false
	}
	return true
}

var errNoLocks = fmt.Errorf("%w: the window has the info key no_locks", rma.ErrEpoch)

func (w *Window) lockSlow(target int, all Assert, epoch uint32) error {
	e, err := w.endpoint(target)
	if e == nil {
		return err
	}
	if err := all.check(); err != nil {
		return err
	}
	if err := w.g.Gone(target); err != nil {
		return err
	}
	if err := w.claimSlow(e); err != nil {
		return err
	}
	if err := w.g.Err(); err != nil { // otherwise Leave sees the claim, and waits
		e.epoch.Store(0)
		return err
	}
	if all&noCheck != 0 {
		e.epoch.Store(epoch | epochUnchecked)
		return nil
	}
	// Locks are taken in the order of the calls, which programs rely on to avoid deadlock.
	if earlier := w.lazy.Swap(nil); earlier != nil {
		_ = earlier.link().acquire() // its own epoch reports that
	}
	eager := w.g.Peer(e.rank).RDMA
	if err := e.lock(epoch, eager); err != nil {
		e.epoch.Store(0)
		return err
	}
	if e.lazyLock.Load() != 0 {
		w.lazy.Store(e)
	}
	e.epoch.Store(epoch)
	return nil
}

func (w *Window) claimSlow(e *endpoint) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.info.noLocks {
		return errNoLocks
	}
	if mode := w.mode.Load(); mode == modeNone || mode == modeFenced {
		w.mode.Store(modeLocks)
	}
	if !w.claim(e) {
		return w.wrongEpoch("no epoch but locks on other ranks")
	}
	return nil
}

func epochMode(epoch uint32) lock.Mode {
	if epoch&epochExclusive != 0 {
		return lock.Write
	}
	return lock.Read
}

// lock takes the target's lock. Unless eager, one that needs a message is left to the first batch.
func (e *endpoint) lock(epoch uint32, eager bool) error {
	switch {
	case e.mapped() != nil:
		_, _, err := e.epochLock.Acquire(context.Background(), epochMode(epoch))
		return err
	case epoch&epochExclusive != 0:
		e.lazyLock.Store(flagExclusive)
	default:
		e.lazyLock.Store(flagShared)
	}
	if eager {
		return e.link().acquire()
	}
	return nil
}

// Unlock is window.Window.Unlock.
func (v *View) Unlock(target int) error {
	if v != nil && uint(target) < uint(len(v.endpoints)) {
		e := &v.endpoints[target]
		// Ordering: the cell's atomics put this epoch's loads and stores before the next holder's.
		switch m, epoch := e.ready.Load(), e.epoch.Load(); {
		case m == nil:
		case epoch == 0:
			if h := e.hold.Load(); h != 0 && m.cell.DropHold(v.w.me, lock.Hold(h)) {
				sys.StoreRelease(&e.hold, 0)
				return nil
			}
		case epoch|epochExclusive == exclusiveEpoch && e.epoch.CompareAndSwap(epoch, epochBusy):
			if epoch == sharedEpoch {
				m.cell.Leave(v.w.me)
			} else {
				_ = e.epochLock.Unlock(lock.Write) // mapped memory gives no error
			}
			sys.StoreRelease(&e.epoch, 0)
			return nil
		}
	}
	return v.Window().completing("window.Unlock", target, func() error { return v.w.unlockSlow(target) })
}

func (w *Window) unlockSlow(target int) error {
	e, err := w.endpoint(target)
	if e == nil {
		return err
	}
	if e.endFastLock() {
		return w.g.Gone(target)
	}
	epoch := e.epoch.Load()
	if epoch&(epochPassive|epochAll) != epochPassive || !e.epoch.CompareAndSwap(epoch, epochBusy) {
		return w.refuse("a Lock or LockShared of that rank")
	}
	w.lazy.CompareAndSwap(e, nil)
	number, err := e.unlock(epoch, remotely)
	if l := e.opened.Load(); l != nil {
		if err == nil {
			err = l.settle(number, remotely)
		}
		if err != nil {
			l.forget()
		}
	}
	e.epoch.Store(0)
	if err != nil {
		return err
	}
	return w.g.Gone(target)
}

// unlock releases the peer's lock, after the epoch's operations. If a message does that, it returns
// the one whose reply shows them complete.
func (e *endpoint) unlock(epoch uint32, how completion) (number uint64, err error) {
	m, l := e.mapping.Load(), e.opened.Load()
	switch {
	case m == nil && l == nil:
		e.lazyLock.Store(0)
		return 0, nil
	case m == nil:
		how.flags = flagUnlock
		return l.requestCompletion(how)
	case l != nil:
		err = l.flush(how)
	}
	if epoch&epochUnchecked == 0 {
		_ = e.epochLock.Unlock(epochMode(epoch)) // mapped memory gives no error
	} else {
		sys.Fence()
	}
	return 0, err
}

// LockAll is window.Window.LockAll.
func (w *Window) LockAll(a Assert) error {
	return w.guarded("window.LockAll", -1, func() error { return w.lockAll(a) })
}

// UnlockAll is window.Window.UnlockAll.
func (w *Window) UnlockAll() error {
	return w.completing("window.UnlockAll", -1, func() error { return w.guard(w.unlockAll) })
}

func (w *Window) lockAll(all Assert) error {
	err := all.check()
	if err != nil {
		return err
	}
	w.mu.Lock()
	if w.info.noLocks {
		err = errNoLocks
	} else if !w.idle() {
		err = w.wrongEpoch(needIdle)
	} else {
		w.mode.Store(modeBusy)
	}
	if w.mu.Unlock(); err != nil {
		return err
	}
	for i := range w.endpoints {
		e, epoch := &w.endpoints[i], uint32(sharedEpoch|epochAll)
		eager := w.g.Peer(e.rank).RDMA && len(w.endpoints) <= eagerRanks
		// A rank that is lost fails the operations on it, and no others.
		if all&noCheck != 0 || w.g.Reachable(i) != nil || e.lock(epoch, eager) != nil {
			epoch |= epochUnchecked
		}
		e.epoch.Store(epoch)
	}
	w.mode.Store(modeAll)
	return w.g.Err()
}

func (w *Window) unlockAll() error {
	if err := w.leave(modeAll, "a LockAll"); err != nil {
		return err
	}
	var err error
	for i := range w.endpoints {
		err = cmp.Or(err, group.Blame(i, w.endpoints[i].endLock(remotely)))
	}
	err = cmp.Or(err, w.flushLinks(remotely))
	w.endAccess()
	return err
}

// endLock ends the lock epoch on a target, if there is one, and does not wait for the reply.
func (e *endpoint) endLock(how completion) (err error) {
	e.endFastLock()
	if epoch := e.epoch.Load(); epoch&epochPassive != 0 && e.epoch.CompareAndSwap(epoch, 0) {
		if l := e.opened.Load(); l == nil || l.broken.Load() == nil { // a flush tells of the others
			_, err = e.unlock(epoch, how)
		}
	}
	return err
}
