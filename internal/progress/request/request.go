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
	// Spin polls until done is true or it is time to sleep.
	Spin(ctx context.Context, done func() bool)
	// Expect counts those who sleep until something arrives.
	Expect(delta int)
	// Await runs wait, which sleeps, and must also return once interrupt has a value. Its error says why.
	Await(ctx context.Context, wait func(interrupt <-chan struct{})) error
}

// Owner is an operation that must know whether the program needs it. Need may complete the request.
type Owner interface{ Need() }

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
	done   atomic.Bool
	needed atomic.Bool
	Owner  Owner // may be nil

	mu  sync.Mutex
	err error // written before done
	ch  chan struct{}
}

// New returns a pending request.
func New(d Driver) *State { return &State{driver: d} }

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

// Err returns the result of a finished request.
func (s *State) Err() error {
	if s == nil {
		return nil
	}
	return s.err
}

// Driver returns the driver of a request that was made by New.
func (s *State) Driver() Driver { return s.driver }

var closed = func() chan struct{} {
	ch := make(chan struct{})
	close(ch)
	return ch
}()

// Done returns a channel that closes on completion.
func (s *State) Done() <-chan struct{} {
	if s.Finished() {
		return closed
	}
	s.Need()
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

// Need says that the program tests a pending request, or sleeps for it.
func (s *State) Need() {
	if s.Owner != nil && !s.needed.Load() && !s.needed.Swap(true) {
		s.Owner.Need()
	}
}
