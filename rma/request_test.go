package rma_test

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"github.com/onesided/onesided/internal/progress/request"
	"github.com/onesided/onesided/rma"
)

// driver is a rank at which nothing arrives, unless onPoll makes it.
type driver struct {
	onPoll   func()
	sleepers atomic.Int32
}

func (d *driver) Poll() bool {
	if d.onPoll != nil {
		d.onPoll()
	}
	return d.onPoll != nil
}

func (d *driver) Spin(context.Context, func() bool) { d.Poll() }
func (d *driver) Flush()                            {}
func (d *driver) Expect(delta int)                  { d.sleepers.Add(int32(delta)) }

func (d *driver) Await(_ context.Context, wait func(<-chan struct{})) error {
	wait(nil)
	return nil
}

func (d *driver) pending() (r *rma.Request, complete func(error)) {
	s := request.New(&request.Source{Driver: d})
	return (*rma.Request)(s), s.Complete
}

func cancelled() context.Context {
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	return ctx
}

func TestNilAndZeroRequestsAreComplete(t *testing.T) {
	for _, r := range []*rma.Request{nil, {}} {
		<-r.Done()
		if done, err := r.Test(); !done || err != nil || r.Wait(cancelled()) != nil {
			t.Errorf("done %v, error %v", done, err)
		}
	}
}

func TestEverySleeperGetsTheFirstResult(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var d driver
		r, complete := d.pending()
		var wg sync.WaitGroup
		for range 4 {
			wg.Go(func() {
				if err := r.Wait(t.Context()); !errors.Is(err, rma.ErrRankFailed) {
					t.Errorf("got %v", err)
				}
			})
		}
		synctest.Wait()
		asleep := d.sleepers.Load()
		complete(rma.ErrRankFailed)
		complete(nil)
		wg.Wait()
		if asleep != 1 || d.sleepers.Load() != 0 {
			t.Errorf("the driver expected %d sleepers, then %d", asleep, d.sleepers.Load())
		}
	})
}

func TestCancelledWaitLeavesTheRequestPending(t *testing.T) {
	r, complete := new(driver).pending()
	err := r.Wait(cancelled())
	if e, ok := errors.AsType[*rma.Error](err); !ok || e.Op != "rma.Wait" || !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
	done := r.Done()
	if finished, err := r.Test(); finished || err != nil {
		t.Errorf("done %v, error %v", finished, err)
	}
	complete(nil)
	<-done
	if err := r.Wait(cancelled()); err != nil {
		t.Errorf("once complete: %v", err)
	}
}

func TestEachCallMakesProgress(t *testing.T) {
	for name, call := range map[string]func(*rma.Request) error{
		"Wait":    func(r *rma.Request) error { return r.Wait(cancelled()) },
		"Test":    func(r *rma.Request) error { _, err := r.Test(); return err },
		"WaitAny": func(r *rma.Request) error { _, err := rma.WaitAny(cancelled(), r); return err },
	} {
		var d driver
		r, complete := d.pending()
		d.onPoll = func() { complete(rma.ErrTruncated) }
		if err := call(r); !errors.Is(err, rma.ErrTruncated) {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

func TestWaitAllOutlastsAFailure(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var d driver
		first, completeFirst := d.pending()
		second, completeSecond := d.pending()
		completeFirst(rma.ErrRange)
		result := make(chan error, 1)
		go func() { result <- rma.WaitAll(t.Context(), first, nil, second) }()
		if synctest.Wait(); len(result) > 0 {
			t.Error("returned while a request was pending")
		}
		completeSecond(rma.ErrRevoked)
		if err := <-result; !errors.Is(err, rma.ErrRange) {
			t.Errorf("got %v", err)
		}
	})
}

func TestWaitAnyWakesForAnyRequest(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var d driver
		first, _ := d.pending()
		second, complete := d.pending()
		go func() {
			synctest.Wait()
			complete(rma.ErrRevoked)
		}()
		if i, err := rma.WaitAny(t.Context(), nil, first, second); i != 2 || !errors.Is(err, rma.ErrRevoked) {
			t.Errorf("got %d, %v", i, err)
		}
	})
}

func TestWaitsThatFindNothing(t *testing.T) {
	r, _ := new(driver).pending()
	var none context.Context
	for name, c := range map[string]struct {
		ctx  context.Context
		reqs []*rma.Request
		want error
	}{
		"no requests": {t.Context(), nil, nil},
		"only nils":   {t.Context(), []*rma.Request{nil, nil}, nil},
		"cancelled":   {cancelled(), []*rma.Request{r}, context.Canceled},
		"nil context": {none, []*rma.Request{r}, rma.ErrArg},
		"too many":    {t.Context(), slices.Repeat([]*rma.Request{r}, 1<<16), rma.ErrArg},
	} {
		if i, err := rma.WaitAny(c.ctx, c.reqs...); i != -1 || !errors.Is(err, c.want) {
			t.Errorf("%s: got %d, %v", name, i, err)
		}
	}
	if err := r.Wait(none); !errors.Is(err, rma.ErrArg) {
		t.Errorf("Wait with a nil context: got %v", err)
	}
}
