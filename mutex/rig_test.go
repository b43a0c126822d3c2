package mutex

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"testing"

	"go.uber.org/goleak"

	"github.com/onesided/onesided/comm"
	"github.com/onesided/onesided/rma"
)

// What a program sees while no rank fails is checked in test/conformance.

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var (
	forever    = context.Background()
	transports = []string{"shm", "tcp"}
	errKilled  = errors.New("killed by the test")
)

// A rank is one goroutine rank of a test. All have a handle on one mutex, whose home is rank 0.
type rank struct {
	*comm.Comm
	*RWMutex
	t  *testing.T
	me int
	m  *Mutex
}

// play runs a role on each rank, over each transport.
func play(t *testing.T, roles []func(*rank), opts ...Option) {
	for _, transport := range transports {
		t.Run(transport, func(t *testing.T) { playOn(t, transport, roles, opts...) })
	}
}

func playOn(t *testing.T, transport string, roles []func(*rank), opts ...Option) {
	err := comm.Local(len(roles), func(c *comm.Comm) (err error) {
		g := must1(CreateRW(c, 1, opts...))
		rw := must1(g.Mutex(0, 0))
		defer func() {
			if p := recover(); p == errKilled { //nolint:errorlint // it is no error, but this very value
				err = errKilled
			} else if p != nil {
				t.Errorf("rank %d: %v", c.Rank(), p)
				c.Abort(1)
			}
		}()
		roles[c.Rank()](&rank{c, rw, t, c.Rank(), (*Mutex)(rw)})
		return g.Free()
	}, comm.WithTransport(transport))
	for line := range strings.Lines(fmt.Sprint(err)) {
		if err != nil && !strings.Contains(line, errKilled.Error()) {
			t.Error(line)
		}
	}
}

func must1[T any](v T, err error) T {
	must(err)
	return v
}

// die closes the rank first, so that no deferred call can tidy up for it.
func (r *rank) die() {
	must(r.m.home.set.g.Node.Close(false))
	panic(errKilled)
}

// meet is a barrier of the live ranks.
func (r *rank) meet() { must1(r.Agree(true)) }

func (r *rank) expect(ok bool, what string) {
	if r.t.Helper(); !ok {
		r.t.Errorf("rank %d: not true: %s", r.me, what)
	}
}

// fails checks an error's cause, and the rank that it names.
func (r *rank) fails(err, cause error, peer int) {
	r.t.Helper()
	if e, ok := errors.AsType[*rma.Error](err); !ok || !errors.Is(err, cause) || e.Rank != peer {
		r.t.Errorf("rank %d: got %v, want %v of rank %d", r.me, err, cause, peer)
	}
}

func errOf[T any](_ T, err error) error { return err }

func until(done func() bool) {
	for !done() {
		runtime.Gosched()
	}
}

// start begins a call, and returns the function that waits for its result.
func start(call func() error) func() error {
	result := make(chan error, 1)
	go func() { result <- call() }()
	return func() error { return <-result }
}

// waits returns the line in which this rank says that it sleeps for a mutex, or "".
func (r *rank) waits() string {
	lines := r.m.home.set.g.Node.Progress.Waits()
	if i := slices.IndexFunc(lines, func(line string) bool { return strings.Contains(line, "a mutex") }); i >= 0 {
		return lines[i]
	}
	return ""
}

// asleepIn starts a call, and returns once it sleeps as a waiter of the cell.
func (r *rank) asleepIn(call func(context.Context) error) func() error {
	result := start(func() error { return call(forever) })
	until(func() bool { return r.waits() != "" })
	return result
}

// behind starts a call, and returns once it queues behind another goroutine of this rank.
func (r *rank) behind(ctx context.Context, call func(context.Context) error) func() error {
	if r.m.local.Load() == vacant { // the holder took the mutex without the local queue
		return r.asleepIn(func(context.Context) error { return call(ctx) })
	}
	d := r.m.details()
	last := func() *waiter {
		d.mu.Lock()
		defer d.mu.Unlock()
		return d.queue.last
	}
	before := last()
	result := start(func() error { return call(ctx) })
	until(func() bool { return last() != before })
	return result
}

func (r *rank) lockAndUnlock() {
	must(r.Lock(forever))
	must(r.Unlock())
}

// meetOnly is the role of a rank that only meets the others, so many times.
func meetOnly(times int) func(*rank) {
	return func(r *rank) {
		for range times {
			r.meet()
		}
	}
}

// holdAndDie takes the mutex, and dies after two meetings.
func holdAndDie(r *rank) {
	must(r.Lock(forever))
	meetOnly(2)(r)
	r.die()
}
