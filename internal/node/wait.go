package node

import (
	"context"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/onesided/onesided/internal/observe"
	"github.com/onesided/onesided/internal/sys"
	"github.com/onesided/onesided/internal/transport"
)

// How long a waiter stays awake. It spins, then yields its core now and then, and then sleeps. If
// other threads want the core, it yields at every turn. A turn is one look at shared memory.
const (
	spinTurns    = 96             // before it busy-polls the transports
	yieldTurns   = 512            // between yields
	awakeTurns   = 4800           // since the last arrival, before it sleeps
	callTurns    = 8              // what a system call counts for
	shunnedTurns = awakeTurns / 2 // what a yield that is left out counts for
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

// Detailer tells more about the event with an index, such as who holds a lock. It is comparable.
type Detailer interface{ Detail(index uint64) string }

type waits struct {
	seat
	goroutines bool        // the ranks are goroutines of one process
	led        atomic.Bool // a waiter busy-polls the transports
	woke       atomic.Bool // a sleeper was woken since the leader looked
	napping    atomic.Bool // the leader is
	napBeyond  int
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
	yielded int // the turn of the last yield
	leads   bool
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
	if w.turns < spinTurns && n.hasCore() && (n.network == nil || w.purpose.Peer >= 0 && n.peers[w.purpose.Peer].near) {
		if !n.shm.Poll() {
			sys.Relax()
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
	if !w.lead() {
		return n.Poll()
	}
	if n.Poll() {
		w.turns, w.yielded = spinTurns, spinTurns
		n.giveWay()
		return true
	}
	rest := 1
	if n.network != nil {
		w.turns += callTurns
		rest = callTurns // a socket that is read without pause is locked when its data comes
	}
	switch {
	case w.turns > awakeTurns:
		return false
	case n.goroutines:
		w.turns += callTurns
		runtime.Gosched()
	case n.hasCore() && w.turns < w.yielded+yieldTurns:
		for range rest {
			sys.Relax()
		}
	default:
		if w.turns += callTurns; !n.yield() {
			w.turns += shunnedTurns
			w.yielded = w.turns
			return n.hasCore()
		}
		w.yielded = w.turns
	}
	return true
}

// Catch is the short way for a message that the caller is about to wait for. If the next message
// over shared memory comes soon, from a rank in this one's byte order, it goes to take, which is
// bound by the rules of an Object's methods. If take reports false, it is delivered as any other.
func (n *Node) Catch(from int, take func(*transport.Header, []byte) bool) bool {
	if p := &n.peers[from]; !p.near || p.swapped || n.Disguised {
		return false
	}
	turns := 0
	if n.hasCore() {
		turns = spinTurns
	}
	return n.shm.Catch(from, turns, take)
}

// lead reports whether this is the waiter that busy-polls the transports, which it becomes if none is.
func (w *Waiter) lead() bool {
	if !w.leads && w.n.led.CompareAndSwap(false, true) {
		w.leads = true
		w.n.busyPoll(true)
	}
	return w.leads
}

func (w *Waiter) resign() {
	if w.leads {
		w.leads = false
		w.n.busyPoll(false)
		w.n.led.Store(false)
	}
}

// Tire makes the waiter sleep as soon as nothing arrives, as its wait will be long.
func (w *Waiter) Tire() { w.turns = awakeTurns }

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

// BeginWait implements request.Timer.
func (n *Node) BeginWait() time.Duration {
	if n.recorder == nil {
		return 0
	}
	return observe.Now()
}

// EndWait implements request.Timer.
func (n *Node) EndWait(op string, start time.Duration, err error) {
	if n.recorder != nil {
		n.recorder.Record(observe.Event{Op: op, Peer: -1, Err: err}, start)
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

func (n *Node) busyPoll(on bool) {
	n.shm.BusyPoll(on)
	for _, l := range n.network {
		l.BusyPoll(on)
	}
}
