// Package progress is how a rank waits. A waiting goroutine polls the transports, so that it
// delivers the message that it waits for, and after a while sleeps until it is woken.
package progress

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/onesided/onesided/internal/observe"
	"github.com/onesided/onesided/internal/transport"
)

// Engine is one rank's waiters and background goroutines.
type Engine struct {
	Config
	yieldState
	deferrals

	// OnStall is called every StallPeriod while somebody sleeps, on a goroutine that Join waits for.
	OnStall      func()
	led          atomic.Bool // a waiter busy-polls the transports
	woke         atomic.Bool // a sleeper was woken since that waiter looked
	futexWaiting atomic.Bool // that waiter is in FutexWait
	sleeping     atomic.Int32
	timedUntil   atomic.Int64 // see Timed

	mu       sync.Mutex
	sleepers map[Key]*sleeper
	version  uint64 // see Version
	watchdog *time.Timer
	watching bool
	expected int // sleepers, and requests that somebody waits for on a channel

	spared  bool // see SpareProcessors
	closed  atomic.Bool
	spawn   sync.Mutex // orders workers.Add before Join's wait
	workers sync.WaitGroup
}

// Config is what an Engine knows of its rank. It is set before the first wait.
type Config struct {
	Shared    transport.Shared
	Network   []transport.Transport
	Peers     []transport.Transport // by world rank, the one that reaches it
	InProcess bool                  // the ranks are goroutines of one process
	Cores     int                   // that this rank may run on
	Rivals    int                   // the ranks that may run on any of those, this one included
	Throttled bool                  // a quota gives the ranks of this host less than a core each, so that polling uses up their time
	Recorder  *observe.Recorder     // nil if nobody observes
}

// Crowded reports whether this rank's cores are shared by more ranks than they number, or can pay for.
func (c *Config) Crowded() bool { return c.Rivals > c.Cores || c.Throttled }

func (c *Config) isNear(rank int) bool {
	return rank >= 0 && c.Peers[rank] == transport.Transport(c.Shared)
}

// Poll delivers what has arrived, and reports whether there was anything.
func (e *Engine) Poll() bool {
	e.Flush()
	arrived := e.Shared.Poll()
	for _, t := range e.Network {
		arrived = t.Poll() || arrived
	}
	return arrived
}

func (e *Engine) busyPoll(on bool) {
	e.Shared.BusyPoll(on)
	for _, t := range e.Network {
		t.BusyPoll(on)
	}
}

// Peek is transport.Shared.Peek, for as long as spinning pays. The peer is reached by Shared.
func (e *Engine) Peek(peer int) (*transport.Header, []byte) {
	if e.Flush(); e.hasCore() || e.watchesPeers() {
		return e.Shared.Peek(peer, spinCount)
	}
	return e.Shared.Peek(peer, 0)
}

// Go runs f in a goroutine that Join waits for. After Close it does nothing, and reports false.
func (e *Engine) Go(f func()) bool {
	if !e.AddWorker() {
		return false
	}
	go func() {
		defer e.WorkerDone()
		f()
	}()
	return true
}

// AddWorker is Go for a caller that starts the goroutine itself. That must call WorkerDone.
func (e *Engine) AddWorker() bool {
	e.spawn.Lock()
	defer e.spawn.Unlock()
	if !e.closed.Load() {
		e.workers.Add(1)
	}
	return !e.closed.Load()
}

// WorkerDone undoes AddWorker.
func (e *Engine) WorkerDone() { e.workers.Done() }

// Closed reports whether Close was called.
func (e *Engine) Closed() bool { return e.closed.Load() }

// Close makes Closed true, and wakes every waiter.
func (e *Engine) Close() {
	e.spawn.Lock()
	e.closed.Store(true)
	e.spawn.Unlock()
	e.WakeAll()
}

// Join waits for the background goroutines, after Close.
func (e *Engine) Join() { e.workers.Wait() }

// BeginWait implements request.Timer.
func (e *Engine) BeginWait() time.Duration {
	if e.Recorder == nil {
		return 0
	}
	return observe.Now()
}

// EndWait implements request.Timer.
func (e *Engine) EndWait(op string, start time.Duration, err error) {
	if e.Recorder != nil {
		e.Recorder.Record(observe.Event{Op: op, Peer: -1, Err: err}, start)
	}
}
