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
	// A holder that frees its group or closes the world counts as dead. It also matches rma.ErrRankFailed.
	ErrOwnerDied = fmt.Errorf("%w while it held the mutex, which now needs Recover", rma.ErrRankFailed)
)

// Mutex is a lock that at most one goroutine, of one rank, holds at a time. It is not reentrant.
type Mutex struct {
	home *home
	cell lock.Client
	rank int32 // this one

	local    atomic.Uint32 // the local queue, whose head alone contends with the other ranks
	holding  atomic.Uint32
	fastHold atomic.Uint32 // the last lock.Hold: a free mutex is taken without the local queue
	reading  atomic.Int32
	more     atomic.Pointer[details]
}

// The values of holding. The head of the local queue sets it; Unlock takes it by compare-and-swap.
const (
	notHeld = iota
	locked
	tokenDrawn // locked, and details.token is this hold's
	repairing  // details.token is this hold's
)

// fastToken is a bit of Mutex.fastHold: details.token is that hold's.
const fastToken = 2

// details is what a mutex needs only once it is contended or remote. A group may have millions.
type details struct {
	mu    sync.Mutex
	queue queue
	token uint64
	slice timeSlice
}

func (m *Mutex) details() *details {
	if d := m.more.Load(); d != nil {
		return d
	}
	m.more.CompareAndSwap(nil, new(details))
	return m.more.Load()
}

func (m *Mutex) fast() bool { return m != nil && m.home != nil && m.home.fast.Load() }

// flush comes before each release.
func (m *Mutex) flush() {
	if m != nil && m.home != nil && m.home.incomplete.Any() {
		m.home.incomplete.Complete()
	}
}

// call makes a call on its slow path. step runs only if the mutex is usable, and Free waits for it.
func (m *Mutex) call(op string, step func() error) error {
	if m == nil || m.home == nil {
		return group.Named(op, -1, errNil)
	}
	return m.home.set.g.Begin(op, m.home.rank).End(0, m.home.use(step))
}

func (h *home) use(step func() error) error {
	g := h.set.g
	if err := g.Enter(); err != nil {
		return err
	}
	defer g.Exit()
	if err := g.Gone(h.rank); err != nil {
		return err
	}
	if h.broken != nil {
		return h.broken
	}
	return step()
}

func checkContext(ctx context.Context) error {
	if ctx == nil {
		return fmt.Errorf("%w: nil context", rma.ErrArg)
	}
	return ctx.Err()
}

// Lock waits for the mutex until ctx ends. An error always means that it is not held.
func (m *Mutex) Lock(ctx context.Context) error {
	if m.fast() && ctx != nil && ctx.Err() == nil && m.local.Load() == vacant {
		h := m.cell.FastAcquire(int(m.rank))
		switch {
		case h != 0 && m.home.fast.Load():
			sys.StoreRelease(&m.fastHold, uint32(h))
			return nil
		case h != 0: // the group has ended meanwhile
			m.cell.Release(int(m.rank))
		case m.local.CompareAndSwap(vacant, taken):
			return m.await(ctx)
		}
	}
	return m.lock(ctx)
}

// await is for the head of the local queue, which has found a mutex in mapped memory busy.
func (m *Mutex) await(ctx context.Context) error {
	within := m.withinSlice()
	o, err := m.cell.Await(ctx, lock.Write)
	m.afterWait(within, o, err)
	return group.Named("mutex.Lock", m.home.rank, m.take(o, err))
}

func (m *Mutex) lock(ctx context.Context) error {
	return m.call("mutex.Lock", func() error {
		if err := m.enterUnlessDirty(ctx); err != nil {
			return err
		}
		return m.take(m.acquire(ctx, lock.Write))
	})
}

// acquire is for the head of the local queue. Its result is not Busy.
func (m *Mutex) acquire(ctx context.Context, mode lock.Mode) (lock.Outcome, error) {
	within := m.withinSlice()
	o, waited, err := m.cell.Acquire(ctx, mode)
	if waited {
		m.afterWait(within, o, err)
	}
	return o, err
}

func (m *Mutex) enterUnlessDirty(ctx context.Context) error {
	if err := checkContext(ctx); err != nil {
		return err
	}
	if m.holding.Load() == repairing {
		return m.errorOf(lock.Outcome{Result: lock.OwnerDied, Holder: -1})
	}
	return m.enter(ctx)
}

// errorOf returns the error of an outcome, or nil.
func (m *Mutex) errorOf(o lock.Outcome) error {
	switch {
	case o.Result != lock.OwnerDied:
		return nil
	case o.Left:
		m.home.set.g.Node.Deserted.Store(true)
		return &rma.Error{Op: "mutex", Rank: o.Holder, Err: ownerLeft{}}
	}
	return &rma.Error{Op: "mutex", Rank: o.Holder, Err: ErrOwnerDied}
}

// ownerLeft is ErrOwnerDied for a holder that is alive.
type ownerLeft struct{}

func (ownerLeft) Error() string {
	return "it called Free or Close while it held the mutex, which now needs Recover"
}
func (ownerLeft) Unwrap() error { return ErrOwnerDied }

// take ends an attempt by the head of the local queue.
func (m *Mutex) take(o lock.Outcome, err error) error {
	switch {
	case err != nil:
	case o.Result != lock.Granted:
		err = m.errorOf(o)
	case o.Token != 0:
		m.keepToken(o.Token)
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
func (m *Mutex) TryLock() (ok bool, err error) {
	err = m.call("mutex.TryLock", func() error {
		if !m.local.CompareAndSwap(vacant, taken) {
			return m.whyBusy()
		}
		o, err := m.cell.TryAcquire(lock.Write)
		ok = err == nil && o.Result == lock.Granted
		return m.take(o, err)
	})
	return ok, err
}

// whyBusy returns the error, if any, of a TryLock that another goroutine of this rank keeps out.
func (m *Mutex) whyBusy() error {
	if holding := m.holding.Load(); holding == locked || holding == tokenDrawn {
		return nil
	}
	o, err := m.cell.Status(context.Background())
	if err != nil {
		return err
	}
	return m.errorOf(o)
}

// Unlock releases the mutex, to the next waiting rank if there is one. Any goroutine of the holding
// rank may call it. Whatever it returns, this rank holds the mutex no more.
//
// It first completes this rank's earlier operations in the passive epochs of all windows, remotely, unless the
// group has [NoFlush]. Their errors are left for the windows' own flushes. It does not wait for a window's lock
// that another rank holds: operations behind such a lock have not begun, and stay incomplete.
func (m *Mutex) Unlock() error {
	if m.flush(); m.fast() {
		if h := m.hold(); h != 0 && m.cell.DropHold(int(m.rank), h) {
			return nil
		}
		if released, _ := m.release(); released { // mapped memory gives no error
			if m.home.fast.Load() {
				return nil
			}
			return group.Named("mutex.Unlock", m.home.rank, m.home.err()) // Free may have been quicker
		}
	}
	return m.unlock()
}

func (m *Mutex) unlock() error {
	return m.call("mutex.Unlock", func() error {
		if released, err := m.release(); released {
			return err
		}
		return ErrNotHeld
	})
}

// quit gives up the mutex when its group is closed and drained. A Lock or Unlock on the fast path may
// have the cell for a moment, and only a hold that the program has is left in need of repair.
func (m *Mutex) quit() {
	me := int(m.rank)
	for backoff := (sys.Backoff{}); m.cell.Mapped() && m.cell.HeldBy(me); backoff.Pause() {
		if h := m.hold(); m.holding.Load() != notHeld || h != 0 && m.cell.Lasts(me, h) {
			m.cell.Quit(int(m.reading.Swap(0)), true)
			return
		}
	}
	m.cell.Quit(int(m.reading.Swap(0)), false)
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
	if h := m.hold(); h != 0 {
		if d := m.more.Load(); d != nil && d.slice.unchecked() {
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

// Token returns a fencing token: while this rank holds the mutex, a number that is larger than any
// that an earlier holder got. It stays the same until Unlock. It is at least the time in nanoseconds since 1970,
// so tokens also rise from one group or job to the next, if the hosts' clocks are right. Even if they are not, a
// new group's are larger than any that its ranks have had.
//
// A holder that is cut off gets an error before any other rank can have the mutex. For that, Token asks
// a home on another host, and so may wait, if that has not answered within the last 100 ms.
func (m *Mutex) Token() (token uint64, err error) {
	err = m.call("mutex.Token", func() error {
		if m.holding.Load() != notHeld {
			if err := m.cell.CheckLease(); err != nil {
				return err
			}
		}
		d := m.details()
		d.mu.Lock()
		defer d.mu.Unlock()
		switch m.holding.Load() {
		case notHeld:
			h := m.hold()
			if h == 0 || !m.cell.Lasts(int(m.rank), h) {
				return ErrNotHeld
			}
			if h&fastToken == 0 {
				d.token = m.cell.DrawToken()
				m.fastHold.CompareAndSwap(uint32(h), uint32(h|fastToken))
			}
		case locked:
			d.token = m.cell.DrawToken()
			if err := m.cell.WireErr(); err != nil {
				return err
			}
			m.holding.CompareAndSwap(locked, tokenDrawn)
		}
		token = d.token
		return nil
	})
	return token, err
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
