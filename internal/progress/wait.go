package progress

import (
	"context"
	"errors"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/onesided/onesided/internal/sys"
)

// How long a waiter stays awake, counted in looks at shared memory. It spins, then yields its core
// now and then, and then sleeps. If other threads want the core, it yields after every look.
const (
	spinCount   = 96             // before it busy-polls all transports
	yieldCount  = 512            // between yields
	awakeCount  = 4800           // since the last arrival, before it sleeps
	callCost    = 8              // what a system call counts for
	backoffCost = awakeCount / 2 // what a yield that is left out counts for
)

// Key names an event on this rank.
type Key struct {
	Object uint32
	Index  uint64
}

// RankObject is the Key.Object of the rank's own events. That of requests is 0.
const RankObject = 1

// Purpose says what a goroutine waits for.
type Purpose struct {
	What   string
	Peer   int      // -1 if none
	Detail Detailer // set if the wait is for a lock, which any member of the object may hold
}

// Detailer tells more about a wait, such as who holds a lock. It is comparable.
type Detailer interface{ Detail() string }

// A Sleeper is a goroutine that waits without polling.
type Sleeper struct {
	Key Key
	Purpose
	Since       time.Duration
	Bounded     bool // its context has a deadline
	Cancellable bool // its context can end, perhaps by a timer or a signal
}

type sleeper struct {
	Sleeper
	wakeup     chan struct{}
	failure    atomic.Pointer[error] // from Interrupt
	passive    bool                  // it waits for a channel of its own, and Wake is not for it
	stalled    bool
	prev, next *sleeper
}

// takeFailure returns the error of Interrupt, once.
func (s *sleeper) takeFailure() error {
	if err := s.failure.Swap(nil); err != nil {
		return *err
	}
	return nil
}

var spareSleepers = sync.Pool{New: func() any { return &sleeper{wakeup: make(chan struct{}, 1)} }}

// Waiter paces one goroutine's wait:
//
//	w := e.Wait(key, purpose)
//	defer w.End()
//	for !condition() { w.Pause(ctx) }
//
// Whoever makes the condition true does so with an atomic store or under a lock, and then calls
// Wake. The loss of a peer and Close wake everybody.
type Waiter struct {
	e       *Engine
	key     Key
	purpose Purpose
	spins   int
	yielded int // spins, at the last yield
	watched int // the spins for a peer that was running
	leads   bool
	sleeper *sleeper
}

// Wait begins a wait for the event key.
func (e *Engine) Wait(key Key, purpose Purpose) Waiter {
	return Waiter{e: e, key: key, purpose: purpose}
}

// Sleepy reports whether the next Pause sleeps until a Wake.
func (w *Waiter) Sleepy() bool { return w.sleeper != nil }

// Pause lets time pass, delivering messages meanwhile. Its error is the context's, or that of
// Interrupt. A wait that other ranks are sure to end may ignore the latter.
func (w *Waiter) Pause(ctx context.Context) error {
	e := w.e
	if w.sleeper != nil {
		return w.sleep(ctx, nil)
	}
	e.Flush()
	if w.spin() {
		if !e.Shared.Poll() {
			sys.Relax()
		}
		return nil
	}
	if w.stayAwake() {
		return ctx.Err()
	}
	w.stopLeading()
	e.Shared.Urge()
	if w.purpose.Peer >= 0 {
		e.Peers[w.purpose.Peer].Watch(w.purpose.Peer)
	}
	w.sleeper = e.addSleeper(ctx, w.key, w.purpose, false)
	return nil
}

// spin counts a pause, and reports whether it is to be a mere look at shared memory.
func (w *Waiter) spin() bool {
	e, peer := w.e, w.purpose.Peer
	if w.watched < spinCount && e.watchesPeers() && e.isNear(peer) && e.Shared.Running(peer) {
		w.watched++
		return true
	}
	w.spins++
	return w.spins < spinCount && e.hasCore() && (e.Network == nil || e.isNear(peer))
}

// PauseFor is Pause that sleeps for at most d, and reports whether that has passed.
func (w *Waiter) PauseFor(ctx context.Context, d time.Duration) (expired bool, err error) {
	if w.sleeper == nil {
		return false, w.Pause(ctx)
	}
	limit := time.NewTimer(d)
	defer limit.Stop()
	if err = w.sleep(ctx, limit.C); errors.Is(err, errExpired) {
		return true, nil
	}
	return false, err
}

var errExpired = errors.New("the pause is over")

func (w *Waiter) sleep(ctx context.Context, limit <-chan time.Time) error {
	select {
	case <-w.sleeper.wakeup:
		return w.sleeper.takeFailure()
	case <-limit:
		return errExpired
	case <-ctx.Done():
		return ctx.Err()
	}
}

// stayAwake polls once, and reports whether to go on polling. Only one
// goroutine of a rank does that for long, as each takes a thread.
func (w *Waiter) stayAwake() bool {
	e := w.e
	if !w.lead() {
		return e.Poll()
	}
	if e.Poll() {
		w.spins, w.yielded = spinCount, spinCount
		e.RunWoken()
		return true
	}
	rest := 1
	if e.Network != nil {
		w.spins += callCost
		rest = callCost // a socket that is read without pause is locked when its data comes
	}
	switch {
	case w.spins > awakeCount, e.Throttled && w.spins > spinCount+callCost:
		return false
	case e.InProcess:
		w.spins += callCost
		runtime.Gosched()
	case e.hasCore() && w.spins < w.yielded+yieldCount:
		for range rest {
			sys.Relax()
		}
	default:
		if e.hasCore() {
			e.Shared.Urge()
		}
		if w.spins += callCost; !e.yield() {
			w.spins += backoffCost
			w.yielded = w.spins
			return e.hasCore()
		}
		w.yielded = w.spins
	}
	return true
}

// lead reports whether this is the waiter that busy-polls the transports, which it becomes if none is.
func (w *Waiter) lead() bool {
	if !w.leads && w.e.led.CompareAndSwap(false, true) {
		w.leads = true
		w.e.busyPoll(true)
	}
	return w.leads
}

func (w *Waiter) stopLeading() {
	if w.leads {
		w.leads = false
		w.e.busyPoll(false)
		w.e.led.Store(false)
	}
}

// SkipSpinning makes the waiter sleep as soon as nothing arrives, as its wait will be long.
func (w *Waiter) SkipSpinning() { w.spins = awakeCount }

// End ends the wait.
func (w *Waiter) End() {
	if w.leads || w.sleeper != nil {
		w.end()
	}
}

func (w *Waiter) end() {
	w.stopLeading()
	if w.sleeper != nil {
		w.e.removeSleeper(w.sleeper)
		w.sleeper = nil
	}
}

// Spin implements request.Driver.
func (e *Engine) Spin(ctx context.Context, done func() bool) {
	w := e.Wait(Key{}, Purpose{What: "a request", Peer: -1})
	defer w.End()
	for !done() && !w.Sleepy() && w.Pause(ctx) == nil {
	}
}
