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

// Owner has operations that must know how much the program needs them. Both methods may complete the request.
type Owner interface {
	// Need says that the program sleeps until this very request is complete.
	Need(*State)
	// Polled says that the program has looked at the request, perhaps among others.
	Polled(*State)
}

// A Source is what many requests have in common.
type Source struct {
	Driver
	Owner Owner // may be nil
	// Drive, unless it is nil, stands in for Spin in a wait for one request.
	Drive func(context.Context, *State)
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
	if timer, ok := s.source.Driver.(Timer); ok {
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

// State is a pending operation. One without a Source is complete.
type State struct {
	source *Source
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
func New(source *Source) *State { return &State{source: source} }

// Init makes a zero State pending.
func (s *State) Init(source *Source) { s.source = source }

// NewDeferred returns a request that any number of operations may share. They are complete, but their
// messages may lie until it is waited for.
func NewDeferred(source *Source) *State {
	s := New(source)
	s.status.Store(deferred)
	return s
}

// Result returns the result of a finished request to the program.
func (s *State) Result() error {
	if s == nil || s.source == nil {
		return nil
	}
	status := s.status.Load()
	if status == deferred {
		s.source.Flush()
	}
	return status.err
}

// Succeeded reports whether a request is complete, and leaves nothing to do or to report.
func (s *State) Succeeded() bool { return s == nil || s.source == nil || s.status.Load() == succeeded }

// Owner returns the Owner of a request, or nil.
func (s *State) Owner() Owner {
	if s.source == nil {
		return nil
	}
	return s.source.Owner
}

// Complete ends the request. Only the first call counts.
func (s *State) Complete(err error) {
	result := succeeded
	if err != nil {
		result = &status{err: err}
	}
	for old := s.status.Load(); !old.final(); old = s.status.Load() {
		if s.status.CompareAndSwap(old, result) && old != nil {
			close(old.ch)
			s.source.Expect(-1)
		}
	}
}

// Finished reports whether the request is complete, without polling.
func (s *State) Finished() bool { return s == nil || s.source == nil || s.status.Load().final() }

// Driver returns the driver of a request that was made by New.
func (s *State) Driver() Driver { return s.source.Driver }

var closed = func() chan struct{} {
	ch := make(chan struct{})
	close(ch)
	return ch
}()

// Done returns a channel that closes on completion.
func (s *State) Done() <-chan struct{} {
	if s != nil && s.source != nil {
		s.source.Flush()
	}
	if s.Finished() {
		return closed
	}
	if s.status.Load() == nil {
		s.source.Expect(1) // first, so that Complete cannot take it back before it is counted
		if !s.status.CompareAndSwap(nil, &status{ch: make(chan struct{})}) {
			s.source.Expect(-1)
		}
	}
	if ch := s.status.Load().ch; ch != nil {
		return ch
	}
	return closed
}

// Awaited is Done for a caller that waits for nothing else.
func (s *State) Awaited() <-chan struct{} {
	if !s.Finished() && s.source.Owner != nil {
		s.source.Owner.Need(s)
	}
	return s.Done()
}

// Drive works for a pending request until it is complete, or it is time to sleep.
func (s *State) Drive(ctx context.Context) {
	if s.source.Drive != nil {
		s.source.Drive(ctx, s)
	} else {
		s.source.Spin(ctx, s.Finished)
	}
}

// Polled tells the owner of a pending request.
func (s *State) Polled() {
	if !s.Finished() && s.source.Owner != nil {
		s.source.Owner.Polled(s)
	}
}
