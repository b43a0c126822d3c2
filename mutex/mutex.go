package mutex

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/onesided/onesided/internal/group"
	"github.com/onesided/onesided/internal/lock"
	"github.com/onesided/onesided/internal/sys"
	"github.com/onesided/onesided/rma"
)

var (
	// ErrNotHeld is the cause when a rank unlocks a mutex that it does not hold.
	ErrNotHeld = errors.New("this rank does not hold the mutex")
	// ErrOwnerDied is the cause from the death of a mutex's holder until a [Mutex.Recover] succeeds.
	// It also matches rma.ErrRankFailed.
	ErrOwnerDied = fmt.Errorf("%w while it held the mutex, which now needs Recover", rma.ErrRankFailed)
)

// Mutex is a lock that at most one goroutine, of one rank, holds at a time. It is not reentrant.
type Mutex struct {
	home  *home
	cell  lock.Cell
	index int32
	rank  int32 // this one

	gate    atomic.Uint32 // lets one goroutine of this rank contend with the other ranks
	holding atomic.Uint32
	seized  atomic.Uint32 // the last lock.Hold: a free mutex is taken without the gate
	reading atomic.Int32
	more    atomic.Pointer[details]
}

// The values of holding. Whoever has the gate sets it; Unlock takes it by compare-and-swap.
const (
	notHeld = iota
	locked
	tokenDrawn // locked, and details.token is this hold's
	repairing  // details.token is this hold's
)

// seizedToken is a bit of Mutex.seized: details.token is that hold's.
const seizedToken = 2

// details is what a mutex needs only once it is contended or remote. A group may have millions.
type details struct {
	mu    sync.Mutex
	queue queue
	token uint64
	place

	news atomic.Uint32 // counts wakes
	turn turn
}

func (m *Mutex) details() *details {
	if d := m.more.Load(); d != nil {
		return d
	}
	m.more.CompareAndSwap(nil, new(details))
	return m.more.Load()
}

func (m *Mutex) fast() bool { return m != nil && m.home != nil && m.home.fast.Load() }

// begin starts a call on its slow path.
func (m *Mutex) begin(op string) (group.Call, error) {
	if m == nil || m.home == nil {
		return (*group.Group)(nil).Begin(op, -1), errNil
	}
	call, err := m.home.set.g.Begin(op, m.home.rank), m.home.err()
	if err == nil {
		err = m.home.broken
	}
	return call, err
}

func checkContext(ctx context.Context, err error) error {
	switch {
	case err != nil:
		return err
	case ctx == nil:
		return fmt.Errorf("%w: nil context", rma.ErrArg)
	}
	return ctx.Err()
}

// Lock waits for the mutex until ctx ends. An error always means that it is not held.
func (m *Mutex) Lock(ctx context.Context) error {
	if m.fast() && ctx != nil && ctx.Err() == nil && m.gate.Load() == open {
		if h := m.cell.FastAcquire(int(m.rank)); h != 0 {
			sys.StoreRelease(&m.seized, uint32(h))
			return nil
		}
		if m.gate.CompareAndSwap(open, closed) {
			return group.Named("mutex.Lock", m.home.rank, m.take(m.await(ctx, lock.Write)))
		}
	}
	return m.lock(ctx)
}

func (m *Mutex) lock(ctx context.Context) error {
	call, err := m.begin("mutex.Lock")
	if err = checkContext(ctx, err); err == nil {
		if err = m.enterUnlessDirty(ctx); err == nil {
			err = m.take(m.acquire(ctx, lock.Write))
		}
	}
	return call.End(0, err)
}

func (m *Mutex) enterUnlessDirty(ctx context.Context) error {
	if m.holding.Load() == repairing {
		return outcome{result: lock.OwnerDied, holder: -1}.err()
	}
	return m.enter(ctx)
}

// take ends an attempt by the goroutine that has the gate.
func (m *Mutex) take(o outcome, err error) error {
	switch {
	case err != nil:
	case o.result != lock.Granted:
		err = o.err()
	case o.token != 0:
		m.keepToken(o.token)
		m.holding.Store(tokenDrawn)
		return nil
	default:
		sys.StoreRelease(&m.holding, locked)
		return nil
	}
	m.leave()
	return err
}

// TryLock takes the mutex if nobody holds it or waits for it.
func (m *Mutex) TryLock() (bool, error) {
	call, err := m.begin("mutex.TryLock")
	switch {
	case err != nil:
		return false, call.End(0, err)
	case !m.gate.CompareAndSwap(open, closed):
		return false, call.End(0, m.whyBusy())
	}
	o, err := m.try(lock.Write)
	err = m.take(o, err)
	return err == nil && o.result == lock.Granted, call.End(0, err)
}

// Unlock releases the mutex, to the next waiting rank if there is one. Any goroutine of the holding
// rank may call it. It flushes no window. Whatever it returns, this rank holds the mutex no more.
func (m *Mutex) Unlock() error {
	if m.fast() {
		if h := m.hold(); h != 0 && (m.cell.DropHold(int(m.rank), h) || m.letGo(h)) {
			return nil
		}
		if m.holding.CompareAndSwap(locked, notHeld) {
			m.releaseCell()
			m.leave()
			return nil
		}
	}
	return m.unlock()
}

// hold returns the last hold that was taken without the gate, which may have ended. It returns 0 if
// there was none, or the mutex is held with the gate.
func (m *Mutex) hold() lock.Hold {
	if m.holding.Load() != notHeld {
		return 0
	}
	return lock.Hold(m.seized.Load())
}

// letGo ends a hold that was taken without the gate, and reports false if it had ended already.
func (m *Mutex) letGo(h lock.Hold) bool {
	if d := m.more.Load(); d != nil && d.turn.unchecked() {
		return m.cell.ParkHold(int(m.rank), h)
	}
	if !m.cell.Claim(int(m.rank), h) {
		return false
	}
	m.releaseCell()
	return true
}

func (m *Mutex) unlock() error {
	call, err := m.begin("mutex.Unlock")
	if m != nil && (m.holding.CompareAndSwap(locked, notHeld) || m.holding.CompareAndSwap(tokenDrawn, notHeld)) {
		if err == nil {
			err = m.release()
		}
		m.leave()
	} else if err == nil {
		if h := m.hold(); h == 0 || !m.letGo(h) {
			err = ErrNotHeld
		}
	}
	return call.End(0, err)
}

// Token returns a fencing token: while this rank holds the mutex, a number that is larger than any
// that an earlier holder got. It stays the same until Unlock.
func (m *Mutex) Token() (uint64, error) {
	call, err := m.begin("mutex.Token")
	if err != nil {
		return 0, call.End(0, err)
	}
	d := m.details()
	d.mu.Lock()
	defer d.mu.Unlock()
	switch m.holding.Load() {
	case notHeld:
		h := m.hold()
		if h == 0 || !m.cell.Lasts(int(m.rank), h) {
			return 0, call.End(0, ErrNotHeld)
		}
		if h&seizedToken == 0 {
			d.token = m.cell.Token()
			m.seized.CompareAndSwap(uint32(h), uint32(h|seizedToken))
		}
	case locked:
		d.token = m.cell.Token()
		if err := m.cellErr(); err != nil {
			return 0, call.End(0, err)
		}
		m.holding.CompareAndSwap(locked, tokenDrawn)
	}
	return d.token, call.End(0, nil)
}

func (m *Mutex) keepToken(token uint64) {
	d := m.details()
	d.mu.Lock()
	defer d.mu.Unlock()
	d.token = token
}

// Locker returns the mutex as a sync.Locker, whose methods panic on an error.
func (m *Mutex) Locker() sync.Locker { return (*locker)(m) }

type locker Mutex

func (l *locker) Lock()   { must((*Mutex)(l).Lock(context.Background())) }
func (l *locker) Unlock() { must((*Mutex)(l).Unlock()) }

func must(err error) {
	if err != nil {
		panic(err)
	}
}
