package contend

import (
	"context"
	"errors"
	"math"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/onesided/onesided/comm"
	"github.com/onesided/onesided/window"
)

func TestQuantilesAreNearTheExactOnes(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var h histogram
		var all []int64
		for _, ns := range rapid.SliceOfN(rapid.Int64Range(0, int64(time.Hour)), 1, 50).Draw(t, "waits") {
			weight := rapid.SampledFrom([]int{1, block}).Draw(t, "weight")
			h.add(time.Duration(ns), int64(weight))
			all = append(all, slices.Repeat([]int64{ns}, weight)...)
		}
		slices.Sort(all)
		for _, p := range []float64{0.5, 0.99} {
			want := float64(all[int(math.Ceil(p*float64(len(all))))-1])
			if got := float64(h.quantile(p)); math.Abs(got-want) > want/64 {
				t.Fatalf("quantile %v is %v, want %v", p, got, want)
			}
		}
	})
}

func TestEndlessWaitFits(t *testing.T) {
	var h histogram
	if h.add(math.MaxInt64, 1); h.quantile(0.5) < time.Hour {
		t.Errorf("got %v", h.quantile(0.5))
	}
}

// A scripted lock serves one goroutine, and calls a function in each Lock.
type scripted struct {
	calls  int
	onLock func(call int) error
}

func (s *scripted) Lock(context.Context) error {
	s.calls++
	return s.onLock(s.calls)
}

func (s *scripted) Unlock() error { return nil }

func alone(t *testing.T, body func(c *comm.Comm, counters *window.Window[int64]) error) {
	t.Helper()
	err := comm.Local(1, func(c *comm.Comm) error {
		counters, err := window.Allocate[int64](c, spacing)
		if err != nil {
			return err
		}
		return body(c, counters)
	})
	if err != nil {
		t.Fatal(err)
	}
}

func TestLostUpdateIsCaught(t *testing.T) {
	alone(t, func(c *comm.Comm, counters *window.Window[int64]) error {
		losing := &scripted{onLock: func(call int) error {
			if call == 1 {
				counters.Local()[0]--
			}
			return nil
		}}
		if _, err := runOn(t.Context(), c, counters, []Locker{losing}, Config{Goroutines: 1, Duration: time.Millisecond}); !errors.Is(err, ErrCounter) {
			t.Errorf("got %v", err)
		}
		return nil
	})
}

func TestSamplingNeverHidesTheWorstWait(t *testing.T) {
	const stall = time.Millisecond
	alone(t, func(_ *comm.Comm, counters *window.Window[int64]) error {
		if err := counters.LockAll(); err != nil {
			return err
		}
		for stalled := 1; stalled <= block; stalled++ {
			w := &worker{counters: counters, start: time.Now()}
			w.targets = []guarded{{lock: &scripted{onLock: func(call int) error {
				if call == stalled {
					w.compute(stall)
				}
				return nil
			}}}}
			if _, err := w.sampledBlock(t.Context(), 0); err != nil || w.worst < stall || w.locks != block {
				t.Errorf("stall in lock %d: worst wait %v after %d locks: %v", stalled, w.worst, w.locks, err)
			}
		}
		return errors.Join(counters.UnlockAll(), counters.Free())
	})
}

func TestResultIsComputedAsThePeerDoes(t *testing.T) {
	r := Result{Locks: []int64{100, 400}, Elapsed: 2 * time.Second}
	if ns, _ := r.Line("X").Get("ns/op"); ns != 4e6 || r.Rate() != 250 || r.Share() != 0.25 {
		t.Errorf("got %v", r.Line("X"))
	}
}
