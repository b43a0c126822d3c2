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
	home   *home
	cell   lock.Client
	rank   int32 // this one
	recent bool  // see set.sweep, whose lock guards it

	local    atomic.Uint32 // the local queue, whose head alone contends with the other ranks
	holding  atomic.Uint32
	fastHold atomic.Uint32 // the last lock.Hold: a free mutex is taken without the local queue
	reading  atomic.Int32
	pins     atomic.Int32 // the calls on the slow path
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
	slice timeSlice

	drawing sync.Mutex
	token   atomic.Uint64
	held    atomic.Pointer[lease]
	permits atomic.Int64 // of a semaphore

	releasing atomic.Bool // UnlockContext has returned or may return, so the hold is the program's no more
}

func (m *Mutex) details() *details {
	if d := m.more.Load(); d != nil {
		return d
	}
	m.more.CompareAndSwap(nil, new(details))
	return m.more.Load()
}

// path returns the fast path that is open, or slow.
func (m *Mutex) path() uint32 {
	if m == nil || m.home == nil {
		return slow
	}
	return m.home.path.Load()
}

// flush comes before each release.
func (m *Mutex) flush() {
	if m != nil && m.home != nil {
		m.home.flush()
	}
}

// Lock waits for the mutex until ctx ends. An error always means that it is not held.
func (m *Mutex) Lock(ctx context.Context) error {
	switch path := m.path(); {
	case path == slow || ctx == nil || ctx.Err() != nil || m.local.Load() != vacant:
	case path == cached:
		if m.cell.Cache.Retake() {
			return nil
		}
	default:
		switch h := m.cell.FastAcquire(int(m.rank)); {
		case h != 0 && m.home.path.Load() != slow:
			sys.StoreRelease(&m.fastHold, uint32(h))
			return nil
		case h != 0: // the home has ended meanwhile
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
	if err = m.take(o, err); err != nil && errors.Is(err, lock.ErrMoving) {
		return m.lock(ctx)
	}
	return group.Named("mutex.Lock", m.home.rank, err)
}

func (m *Mutex) lock(ctx context.Context) error {
	return m.call(ctx, "mutex.Lock", func(m *Mutex) error {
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
		return &rma.Error{Op: "mutex", Rank: o.Holder, Err: ownerLeft}
	case m.home.wasAt(o.Holder):
		return &rma.Error{Op: "mutex", Rank: o.Holder, Err: homeDied}
	}
	return &rma.Error{Op: "mutex", Rank: o.Holder, Err: ErrOwnerDied}
}

// ownerError is ErrOwnerDied in other words.
type ownerError string

const (
	ownerLeft ownerError = "it called Free or Close while it held the mutex"
	homeDied  ownerError = "rank failed while it was the home, and may have held the mutex"
)

func (e ownerError) Error() string { return string(e) + ", which now needs Recover" }
func (ownerError) Unwrap() error   { return ErrOwnerDied }

// take ends an attempt by the head of the local queue.
func (m *Mutex) take(o lock.Outcome, err error) error {
	switch {
	case err != nil:
	case o.Result != lock.Granted:
		err = m.errorOf(o)
	case m.cell.Cache != nil: // the hold is the cache's, and needs no place in the queue
	case o.Token != 0:
		m.details().token.Store(o.Token)
		m.holding.Store(tokenDrawn)
		return nil
	default:
		sys.StoreRelease(&m.holding, locked)
		return nil
	}
	m.leave()
	return err
}

// TryLock takes the mutex if nobody holds it or waits for it. It waits for the home's answer, and so for a
// home that has stalled, or a rank that has stalled within its turn; see [Mutex.TryLockContext].
func (m *Mutex) TryLock() (bool, error) { return m.TryLockContext(context.Background()) }

// TryLockContext is [Mutex.TryLock] that gives up when ctx ends. An error always means that the mutex is not held.
func (m *Mutex) TryLockContext(ctx context.Context) (ok bool, err error) {
	err = m.call(ctx, "mutex.TryLock", func(m *Mutex) error {
		if err := checkContext(ctx); err != nil {
			return err
		}
		if !m.local.CompareAndSwap(vacant, taken) {
			return m.whyBusy(ctx)
		}
		o, err := m.cell.TryAcquire(ctx, lock.Write)
		ok = err == nil && o.Result == lock.Granted
		return m.take(o, err)
	})
	return ok, err
}

// whyBusy returns the error, if any, of a TryLock that another goroutine of this rank keeps out.
func (m *Mutex) whyBusy(ctx context.Context) error {
	if holding := m.holding.Load(); holding == locked || holding == tokenDrawn {
		return nil
	}
	o, err := m.cell.Status(ctx)
	if err != nil {
		return err
	}
	return m.errorOf(o)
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
