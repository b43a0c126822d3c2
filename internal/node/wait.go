package node

import (
	"context"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/onesided/onesided/internal/host"
)

// How long a waiter stays awake. It spins, then yields its core, then sleeps.
const (
	spinTurns  = 96  // before it yields, if its rank has a core to itself
	yieldTurns = 600 // since the last arrival, before it sleeps
	// A yield that takes this long went to a thread that computes. Yielding to that costs a
	// scheduler tick each time, while a sleeper is let in at once.
	slowYield = time.Millisecond
	shunTime  = 20 * time.Millisecond
)

// Key names an event on this rank.
type Key struct {
	Object uint32
	Index  uint64
}

// The indexes of the node's own events.
const (
	outboxIndex = iota + 1
	callIndex
)

// Purpose says what a goroutine waits for.
type Purpose struct {
	What   string
	Peer   int      // -1 if none
	Detail Detailer // may be nil
}

// Detailer tells more about the event with an index, such as who holds a lock.
type Detailer interface{ Detail(index uint64) string }

type waits struct {
	crowded    bool
	goroutines bool         // the ranks are goroutines of one process
	led        atomic.Bool  // a waiter attends the transports
	woke       atomic.Bool  // a sleeper was woken since the leader looked
	shunUntil  atomic.Int64 // nobody yields before this time
	sleeping   atomic.Int32

	mu       sync.Mutex
	sleepers map[Key]*sleeper
	expected int
}

type sleeper struct {
	bell       chan struct{}
	purpose    Purpose
	since      time.Duration
	prev, next *sleeper
}

var spareSleepers = sync.Pool{New: func() any { return &sleeper{bell: make(chan struct{}, 1)} }}

// Waiter paces one goroutine's wait:
//
//	w := n.Wait(key, purpose)
//	defer w.End()
//	for !condition() { w.Pause(ctx) }
//
// Whoever makes the condition true does so with an atomic store or under a lock, and then calls
// Wake. The loss of a peer and Close wake everybody.
type Waiter struct {
	n       *Node
	key     Key
	purpose Purpose
	turns   int
	leads   bool
	last    time.Duration
	sleeper *sleeper
}

// Wait begins a wait for the event key.
func (n *Node) Wait(key Key, purpose Purpose) Waiter {
	return Waiter{n: n, key: key, purpose: purpose}
}

// Sleepy reports whether the next Pause sleeps until a Wake.
func (w *Waiter) Sleepy() bool { return w.sleeper != nil }

// Pause lets time pass, delivering messages meanwhile. Its error is the context's.
func (w *Waiter) Pause(ctx context.Context) error {
	n := w.n
	if w.sleeper != nil {
		select {
		case <-w.sleeper.bell:
			return nil
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	w.turns++
	if w.turns < spinTurns && !n.crowded && n.network == nil {
		if !n.shm.Poll() {
			host.Relax()
		}
		return nil
	}
	if w.stayAwake() {
		return ctx.Err()
	}
	w.resign()
	if w.purpose.Peer >= 0 {
		n.Watch(w.purpose.Peer)
	}
	w.sleeper = n.enlist(w.key, w.purpose)
	return nil
}

// stayAwake takes one turn at polling, and reports whether there should be another. Only one
// goroutine of a rank does that for long, as each takes a thread.
func (w *Waiter) stayAwake() bool {
	n := w.n
	if !w.leads {
		if !n.led.CompareAndSwap(false, true) {
			return n.Poll()
		}
		w.leads, w.last = true, host.Now()
		n.attend(true)
	}
	if n.Poll() {
		w.turns, w.last = spinTurns, 0
		if n.woke.Load() && n.woke.Swap(false) {
			runtime.Gosched()
		}
		return true
	}
	switch {
	case w.turns > spinTurns+yieldTurns:
		return false
	case n.goroutines:
		runtime.Gosched()
		return true
	case !n.crowded && w.turns%8 != 0:
		host.Relax()
		return true
	case w.last == 0:
		w.last = host.Now()
	}
	if int64(w.last) < n.shunUntil.Load() {
		return !n.crowded && w.skipYield()
	}
	host.Yield()
	before := w.last
	if w.last = host.Now(); w.last-before > slowYield {
		n.shunUntil.Store(int64(w.last + shunTime))
	}
	return true
}

func (w *Waiter) skipYield() bool {
	w.last = 0
	return true
}

func (w *Waiter) resign() {
	if w.leads {
		w.leads = false
		w.n.attend(false)
		w.n.led.Store(false)
	}
}

// End ends the wait.
func (w *Waiter) End() {
	if w.leads || w.sleeper != nil {
		w.end()
	}
}

func (w *Waiter) end() {
	w.resign()
	if w.sleeper != nil {
		w.n.dismiss(w.key, w.sleeper)
		w.sleeper = nil
	}
}

// Spin implements request.Driver.
func (n *Node) Spin(ctx context.Context, done func() bool) {
	w := n.Wait(Key{}, Purpose{What: "a request", Peer: -1})
	defer w.End()
	for !done() && !w.Sleepy() && w.Pause(ctx) == nil {
	}
}

// Poll delivers what has arrived, and reports whether there was anything.
func (n *Node) Poll() bool {
	arrived := n.shm.Poll()
	for _, l := range n.network {
		arrived = l.Poll() || arrived
	}
	return arrived
}

func (n *Node) attend(on bool) {
	n.shm.Attend(on)
	for _, l := range n.network {
		l.Attend(on)
	}
}
