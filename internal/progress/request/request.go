// Package request is the inside of rma.Request: the side that completes it.
package request

import (
	"context"
	"sync"
	"sync/atomic"
	"time"
)

// Driver is the rank that a request's completion arrives at.
type Driver interface {
	// Poll delivers what has arrived.
	Poll() bool
	// Flush sends what was held back to share a packet.
	Flush()
	// Spin polls until done is true or it is time to sleep.
	Spin(ctx context.Context, done func() bool)
	// Expect counts those who sleep until something arrives.
	Expect(delta int)
	// Await runs wait, which sleeps, and must also return once interrupt has a value. Its error says why.
	Await(ctx context.Context, wait func(interrupt <-chan struct{})) error
}

// Owner is an operation that must know how much the program needs it. Both methods may complete the request.
type Owner interface {
	// Need says that the program sleeps until this very request is complete.
	Need()
	// Polled says that the program has looked at the request, perhaps among others.
	Polled()
}

// Timer is a Driver that records how long its pending requests are waited for.
type Timer interface {
	BeginWait() time.Duration
	EndWait(op string, start time.Duration, err error)
}

// Wait is a wait for a pending request that is under way.
type Wait struct {
	timer Timer
	start time.Duration
}

// BeginWait starts a wait for a request that was made by New.
func (s *State) BeginWait() Wait {
	if timer, ok := s.driver.(Timer); ok {
		return Wait{timer, timer.BeginWait()}
	}
	return Wait{}
}

// End ends the wait of the call op, whose result is *err.
func (w Wait) End(op string, err *error) {
	if w.timer != nil {
		w.timer.EndWait(op, w.start, *err)
	}
}

// State is a pending operation. One without a Driver is complete.
type State struct {
	driver  Driver
	done    atomic.Bool
	flushes bool
	owner   Owner // may be nil

	mu  sync.Mutex
	err error // written before done
	ch  chan struct{}
}

// New returns a pending request.
func New(d Driver) *State { return &State{driver: d} }

// Init makes a zero State pending, for an operation that is an Owner.
func (s *State) Init(d Driver, o Owner) { s.driver, s.owner = d, o }

// NewDeferred returns a request that any number of operations may share. They are complete, but their
// messages may lie until it is waited for.
func NewDeferred(d Driver) *State {
	s := &State{driver: d, flushes: true}
	s.done.Store(true)
	return s
}

// Result returns the result of a finished request to the program.
func (s *State) Result() error {
	if s == nil {
		return nil
	}
	if s.flushes {
		s.driver.Flush()
	}
	return s.err
}

// Owned reports whether the request has an Owner.
func (s *State) Owned() bool { return s.owner != nil }

// Complete ends the request. Only the first call counts.
func (s *State) Complete(err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.done.Load() {
		return
	}
	s.err = err
	s.done.Store(true)
	if s.ch != nil {
		close(s.ch)
		s.driver.Expect(-1)
	}
}

// Finished reports whether the request is complete, without polling.
func (s *State) Finished() bool { return s == nil || s.driver == nil || s.done.Load() }

// Driver returns the driver of a request that was made by New.
func (s *State) Driver() Driver { return s.driver }

var closed = func() chan struct{} {
	ch := make(chan struct{})
	close(ch)
	return ch
}()

// Done returns a channel that closes on completion.
func (s *State) Done() <-chan struct{} {
	if s != nil && s.driver != nil {
		s.driver.Flush()
	}
	if s.Finished() {
		return closed
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.done.Load() {
		return closed
	}
	if s.ch == nil {
		s.ch = make(chan struct{})
		s.driver.Expect(1)
	}
	return s.ch
}

// Awaited is Done for a caller that waits for nothing else.
func (s *State) Awaited() <-chan struct{} {
	if !s.Finished() && s.owner != nil {
		s.owner.Need()
	}
	return s.Done()
}

// Polled tells the owner of a pending request.
func (s *State) Polled() {
	if !s.Finished() && s.owner != nil {
		s.owner.Polled()
	}
}
