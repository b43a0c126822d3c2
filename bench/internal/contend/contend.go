// Package contend runs the mutex workload of bench/peers/peer.c under any lock: every rank repeats
// lock, get, flush, put, flush, unlock on a counter.
package contend

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/onesided/onesided/bench/internal/result"
	"github.com/onesided/onesided/comm"
	"github.com/onesided/onesided/rma"
	"github.com/onesided/onesided/window"
)

// A Locker excludes all ranks, and their goroutines if there are several.
type Locker interface {
	Lock(context.Context) error
	Unlock() error
}

// Config describes a run.
type Config struct {
	Goroutines  int // per rank
	Hold, Think time.Duration
	Duration    time.Duration
}

// A Result sums up a run over all ranks.
type Result struct {
	Locks           []int64       // by rank
	Elapsed         time.Duration // from this rank's first lock to a barrier after the run
	P50, P99, Worst time.Duration // of the waits for the lock
}

// Total returns the locks that all ranks took.
func (r Result) Total() (n int64) {
	for _, locks := range r.Locks {
		n += locks
	}
	return n
}

// Rate returns locks per second, over all ranks.
func (r Result) Rate() float64 { return float64(r.Total()) / r.Elapsed.Seconds() }

// Share returns the least-served rank's count over the most-served one's.
func (r Result) Share() float64 { return float64(slices.Min(r.Locks)) / float64(slices.Max(r.Locks)) }

// Line returns r as a benchmark line.
func (r Result) Line(name string) result.Line {
	return result.Timed(name, r.Total(), r.Elapsed).With(r.Share(), result.Share).With(r.Rate(), "locks/s").
		With(float64(r.P50), "p50-ns").With(float64(r.P99), result.P99).With(float64(r.Worst), "worst-ns")
}

// ErrCounter means that the counters do not add up to the number of locks taken.
var ErrCounter = errors.New("the lock did not exclude")

// spacing keeps counters on cache lines of their own.
const spacing = 8

// Hosted returns how many of n locks and counters live on this rank. Number i lives on rank
// i%size, at index i/size.
func Hosted(c *comm.Comm, n int) int { return (n + c.Size() - 1 - c.Rank()) / c.Size() }

// Run is collective. Each lock guards a counter, which Run checks at the end.
func Run(ctx context.Context, c *comm.Comm, locks []Locker, cfg Config) (Result, error) {
	if err := warmUp(ctx, locks[0]); err != nil {
		return Result{}, err
	}
	counters, err := window.Allocate[int64](c, spacing*Hosted(c, len(locks)))
	if err != nil {
		return Result{}, err
	}
	return runOn(ctx, c, counters, locks, cfg)
}

// warmUp lets a lock connect, and learn that this rank comes straight back.
func warmUp(ctx context.Context, lock Locker) error {
	for range 16 {
		if err := lock.Lock(ctx); err != nil {
			return err
		}
		if err := lock.Unlock(); err != nil {
			return err
		}
	}
	return nil
}

func runOn(ctx context.Context, c *comm.Comm, counters *window.Window[int64], locks []Locker, cfg Config) (Result, error) {
	targets := make([]guarded, len(locks))
	for i, lock := range locks {
		targets[i] = guarded{lock, i % c.Size(), i / c.Size() * spacing}
	}
	workers := make([]worker, cfg.Goroutines)
	for i := range workers {
		workers[i] = worker{Config: cfg, counters: counters, targets: targets}
		workers[i].random.Seed(uint64(c.Rank()), uint64(i))
	}
	if err := counters.LockAll(); err != nil {
		return Result{}, err
	}
	elapsed, err := race(ctx, c, workers)
	if err != nil {
		return Result{}, err
	}
	r, err := summarize(c, workers, elapsed)
	if err != nil {
		return Result{}, err
	}
	sum, err := sumCounters(c, counters)
	if err != nil {
		return Result{}, err
	}
	if err := errors.Join(counters.UnlockAll(), counters.Free()); err != nil {
		return Result{}, err
	}
	if sum != r.Total() {
		return Result{}, fmt.Errorf("%w: counted %d after %d increments", ErrCounter, sum, r.Total())
	}
	return r, nil
}

// lineUp returns with the lock. Ranks leave a barrier a time slice apart, in which the first would take
// thousands of locks with no rival. So rank 0 holds the lock until the others have had time to ask.
func lineUp(ctx context.Context, c *comm.Comm, lock Locker) error {
	if c.Rank() != 0 {
		if err := c.Barrier(); err != nil {
			return err
		}
		return lock.Lock(ctx)
	}
	if err := lock.Lock(ctx); err != nil {
		return err
	}
	defer time.Sleep(10 * time.Millisecond)
	return c.Barrier()
}

// race runs the workers, from this rank's first lock to a barrier.
func race(ctx context.Context, c *comm.Comm, workers []worker) (time.Duration, error) {
	first := &workers[0]
	if err := lineUp(ctx, c, first.targets[0].lock); err != nil {
		return 0, err
	}
	start := time.Now()
	first.start = start
	if err := first.completeUntimed(); err != nil {
		return 0, err
	}
	errs := make([]error, len(workers))
	run := func(i int) {
		workers[i].start = start
		errs[i] = workers[i].run(ctx)
	}
	var others sync.WaitGroup
	for i := 1; i < len(workers); i++ {
		others.Go(func() { run(i) })
	}
	run(0)
	others.Wait()
	if err := errors.Join(errs...); err != nil {
		return 0, err
	}
	err := c.Barrier()
	return time.Since(start), err
}

func summarize(c *comm.Comm, workers []worker, elapsed time.Duration) (Result, error) {
	var (
		locks int64
		worst = []time.Duration{0}
		waits histogram
	)
	for i := range workers {
		w := &workers[i]
		locks += w.locks
		worst[0] = max(worst[0], w.worst)
		for bucket, count := range &w.waits {
			waits[bucket] += count
		}
	}
	r := Result{Locks: make([]int64, c.Size()), Elapsed: elapsed}
	err := errors.Join(
		comm.Allgather(c, r.Locks, []int64{locks}),
		comm.Allreduce(c, worst, worst, rma.Max),
		comm.Allreduce(c, waits[:], waits[:], rma.Sum),
	)
	if err != nil {
		return Result{}, err
	}
	r.Worst = worst[0]
	r.P50, r.P99 = min(waits.quantile(0.5), r.Worst), min(waits.quantile(0.99), r.Worst)
	return r, nil
}

func sumCounters(c *comm.Comm, counters *window.Window[int64]) (int64, error) {
	if err := counters.Sync(); err != nil {
		return 0, err
	}
	sum := []int64{0}
	for _, count := range counters.Local() {
		sum[0] += count &^ finished
	}
	err := comm.Allreduce(c, sum, sum, rma.Sum)
	return sum[0], err
}
