package rma

import (
	"cmp"
	"context"
	"fmt"
	"reflect"
	"slices"
	"time"

	"github.com/onesided/onesided/internal/progress/request"
)

// Request is an operation that may still be using its buffers. A nil *Request is complete. Any
// number of goroutines may wait for one Request.
type Request request.State

func (r *Request) state() *request.State { return (*request.State)(r) }

// Wait returns the operation's result once it is complete. If ctx ends first, the error wraps the
// context's, and the request stays pending, as it does after ErrDeadlock.
func (r *Request) Wait(ctx context.Context) (err error) {
	s := r.state()
	if s.Finished() {
		return s.Result()
	}
	if ctx == nil {
		return errNilContext("rma.Wait")
	}
	defer s.BeginWait().End("rma.Wait", &err)
	if s.Drive(ctx); !s.Finished() {
		if err := sleep(ctx, s); !s.Finished() {
			return &Error{Op: "rma.Wait", Rank: -1, Err: cmp.Or(err, ctx.Err())}
		}
	}
	return s.Result()
}

func sleep(ctx context.Context, s *request.State) error {
	done := s.Awaited()
	return s.Driver().Await(ctx, func(interrupt <-chan struct{}) {
		select {
		case <-done:
		case <-ctx.Done():
		case <-interrupt:
		}
	})
}

func errNilContext(op string) error {
	return &Error{Op: op, Rank: -1, Err: fmt.Errorf("%w: nil context", ErrArg)}
}

// Test reports whether the operation is complete and, if so, its result. It does not wait.
func (r *Request) Test() (bool, error) {
	s := r.state()
	if !s.Finished() {
		if s.Driver().Poll(); !s.Finished() {
			s.Polled()
			return false, nil
		}
	}
	return true, s.Result()
}

// Done returns a channel that closes when the operation is complete, with no further call.
func (r *Request) Done() <-chan struct{} { return r.state().Awaited() }

// WaitAll waits for every request, even after one has failed, and returns the first error.
func WaitAll(ctx context.Context, reqs ...*Request) (first error) {
	for _, r := range reqs {
		if r.state().Succeeded() {
			continue
		}
		if err := r.Wait(ctx); first == nil {
			first = err
		}
	}
	return first
}

// WaitAny waits until one request is complete, and returns its index and result. It skips nil
// requests, and returns -1 if all are nil or ctx ends first. Set a returned request to nil before
// the next call. It takes at most 65,535 pending requests.
func WaitAny(ctx context.Context, reqs ...*Request) (int, error) {
	index, err := waitAny(ctx, "rma.WaitAny", reqs)
	if index < 0 {
		return -1, err
	}
	return index, reqs[index].state().Result()
}

// WaitSome is [WaitAny] that returns the indexes of all requests that are complete, in order, and the first of their
// errors. It returns none if all are nil or ctx ends first.
func WaitSome(ctx context.Context, reqs ...*Request) (done []int, first error) {
	if index, err := waitAny(ctx, "rma.WaitSome", reqs); index < 0 {
		return nil, err
	}
	for i, r := range reqs {
		if r != nil && r.state().Finished() {
			done, first = append(done, i), cmp.Or(first, r.state().Result())
		}
	}
	return done, first
}

// TestAll reports whether every request is complete and, if so, the first of their errors. It does not wait.
func TestAll(reqs ...*Request) (all bool, first error) {
	for _, r := range reqs {
		done, err := r.Test()
		if !done {
			return false, nil
		}
		first = cmp.Or(first, err)
	}
	return true, first
}

func waitAny(ctx context.Context, op string, reqs []*Request) (_ int, err error) {
	index := slices.IndexFunc(reqs, func(r *Request) bool { return r != nil })
	if index < 0 {
		return -1, nil
	}
	first := reqs[index].state()
	found := func() bool {
		index = slices.IndexFunc(reqs, func(r *Request) bool { return r != nil && r.state().Finished() })
		return index >= 0
	}
	if ctx == nil {
		return -1, errNilContext(op)
	}
	if !found() {
		defer first.BeginWait().End(op, &err)
		first.Driver().Spin(ctx, found)
	}
	if !found() {
		if err := sleepForAny(ctx, first.Driver(), reqs); !found() {
			return -1, &Error{Op: op, Rank: -1, Err: cmp.Or(err, ctx.Err())}
		}
	}
	return index, nil
}

func sleepForAny(ctx context.Context, driver request.Driver, reqs []*Request) error {
	const most, pollPeriod = 65535, 100 * time.Millisecond
	var cases []reflect.SelectCase
	add := func(ch reflect.Value) { cases = append(cases, reflect.SelectCase{Dir: reflect.SelectRecv, Chan: ch}) }
	allOwned := true
	for _, r := range reqs {
		if r != nil {
			add(reflect.ValueOf(r.state().Done()))
			allOwned = allOwned && r.state().Owner() != nil
		}
	}
	if len(cases) > most {
		return fmt.Errorf("%w: %d requests; at most %d", ErrArg, len(cases), most)
	}
	add(reflect.ValueOf(ctx.Done()))
	return driver.Await(ctx, func(interrupt <-chan struct{}) {
		ticks := time.NewTicker(pollPeriod)
		defer ticks.Stop()
		if len(cases) < most { // else Select has no room for these
			if add(reflect.ValueOf(interrupt)); allOwned {
				add(reflect.ValueOf(ticks.C))
			}
		}
		for {
			if i, _, _ := reflect.Select(cases); cases[i].Chan.Type() != reflect.TypeOf(ticks.C) {
				return
			}
			for _, r := range reqs {
				r.state().Polled()
			}
		}
	})
}
