// Package request is the inside of rma.Request: the side that completes it.
package request

import (
	"context"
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
	driver Driver
	owner  Owner                  // may be nil
	status atomic.Pointer[status] // nil while it is pending, and nobody has asked for its channel
}

// A status never changes. It has a channel while the operation is pending.
type status struct {
	ch  chan struct{}
	err error
}

// These are the statuses of success, without and with messages that may still be held back.
var succeeded, deferred = new(status), new(status)

func (s *status) final() bool { return s != nil && s.ch == nil }

// New returns a pending request.
func New(d Driver) *State { return &State{driver: d} }

// Init makes a zero State pending, for an operation that is an Owner.
func (s *State) Init(d Driver, o Owner) { s.driver, s.owner = d, o }

// NewDeferred returns a request that any number of operations may share. They are complete, but their
// messages may lie until it is waited for.
func NewDeferred(d Driver) *State {
	s := &State{driver: d}
	s.status.Store(deferred)
	return s
}

// Result returns the result of a finished request to the program.
func (s *State) Result() error {
	if s == nil || s.driver == nil {
		return nil
	}
	status := s.status.Load()
	if status == deferred {
		s.driver.Flush()
	}
	return status.err
}

// Succeeded reports whether a request is complete, and leaves nothing to do or to report.
func (s *State) Succeeded() bool { return s == nil || s.driver == nil || s.status.Load() == succeeded }

// Owned reports whether the request has an Owner.
func (s *State) Owned() bool { return s.owner != nil }

// Complete ends the request. Only the first call counts.
func (s *State) Complete(err error) {
	result := succeeded
	if err != nil {
		result = &status{err: err}
	}
	for old := s.status.Load(); !old.final(); old = s.status.Load() {
		if s.status.CompareAndSwap(old, result) && old != nil {
			close(old.ch)
			s.driver.Expect(-1)
		}
	}
}

// Finished reports whether the request is complete, without polling.
func (s *State) Finished() bool { return s == nil || s.driver == nil || s.status.Load().final() }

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
	if s.status.Load() == nil {
		s.driver.Expect(1) // first, so that Complete cannot take it back before it is counted
		if !s.status.CompareAndSwap(nil, &status{ch: make(chan struct{})}) {
			s.driver.Expect(-1)
		}
	}
	if ch := s.status.Load().ch; ch != nil {
		return ch
	}
	return closed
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
