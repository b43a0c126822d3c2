// Package contend runs the mutex workload of bench/peers/peer.c under any lock: every rank repeats
// lock, get, flush, put, flush, unlock on a counter. It has other workloads too, and two simple locks to compare with.
package contend

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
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

// An RWLocker also has a lock for readers.
type RWLocker interface {
	RLock(context.Context) error
	RUnlock() error
}

// A HostedLocker knows its home. That of any other is its counter's.
type HostedLocker interface{ Home() int }

// The workloads.
const (
	Counter    = "counter"
	Empty      = "empty"       // nothing inside the lock
	ReadMostly = "read-mostly" // nine turns in ten only get the counter, under a read lock if there is one
	Keys       = "keys"        // Counter, but lock number i is picked in proportion to (i+1)^-1.1
)

// Config describes a run.
type Config struct {
	Workload    string
	Goroutines  int // per rank
	Hold, Think time.Duration
	Duration    time.Duration
}

// A Result sums up a run over all ranks.
type Result struct {
	Locks              []int64       // by rank
	Elapsed            time.Duration // from this rank's first lock to a barrier after the run
	P50, P99, Worst    time.Duration // of the waits for the lock
	HomeP99, OthersP99 time.Duration // of the waits at a lock's home, and at other ranks; 0 if there were none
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

// Line returns r as a benchmark line, with the figures that the C peer has too.
func (r Result) Line(name string) result.Line {
	return result.Timed(name, r.Total(), r.Elapsed).With(r.Share(), result.Share).With(float64(r.P99), result.P99)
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
		g := guarded{lock: lock, home: i % c.Size(), disp: i / c.Size() * spacing}
		g.reader, _ = lock.(RWLocker)
		home := g.home
		if hosted, ok := lock.(HostedLocker); ok {
			home = hosted.Home()
		}
		if targets[i] = g; home != c.Rank() {
			targets[i].away = 1
		}
	}
	picks := skewed(cfg.Workload, len(locks), c.Rank())
	workers := make([]worker, cfg.Goroutines)
	for i := range workers {
		workers[i] = worker{Config: cfg, counters: counters, targets: targets, picks: picks, empty: cfg.Workload == Empty, reads: cfg.Workload == ReadMostly}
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
	var increments int64
	for i := range workers {
		increments += workers[i].increments
	}
	sums, err := sumCounters(c, counters, increments)
	if err != nil {
		return Result{}, err
	}
	if err := errors.Join(counters.UnlockAll(), counters.Free()); err != nil {
		return Result{}, err
	}
	if sums[0] != sums[1] {
		return Result{}, fmt.Errorf("%w: counted %d after %d increments", ErrCounter, sums[0], sums[1])
	}
	return r, nil
}

const lineUpTime = 10 * time.Millisecond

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
	defer time.Sleep(lineUpTime)
	return c.Barrier()
}

// race runs the workers, from this rank's first lock to a barrier.
func race(ctx context.Context, c *comm.Comm, workers []worker) (time.Duration, error) {
	first := &workers[0]
	if err := c.Barrier(); err != nil {
		return 0, err
	}
	start := time.Now().Add(lineUpTime) // no counter stops an empty loop, so all ranks go by one clock
	if err := lineUp(ctx, c, first.targets[0].lock); err != nil {
		return 0, err
	}
	if !first.empty || time.Now().Before(start) {
		start = time.Now()
	}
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
		waits [3]histogram // at the home, elsewhere, and both
	)
	for i := range workers {
		w := &workers[i]
		locks += w.locks
		worst[0] = max(worst[0], w.worst)
		for away := range w.waits {
			for bucket, count := range &w.waits[away] {
				waits[away][bucket] += count
				waits[2][bucket] += count
			}
		}
	}
	r := Result{Locks: make([]int64, c.Size()), Elapsed: elapsed}
	err := errors.Join(
		comm.Allgather(c, r.Locks, []int64{locks}),
		comm.Allreduce(c, worst, worst, rma.Max),
		comm.Allreduce(c, waits[0][:], waits[0][:], rma.Sum),
		comm.Allreduce(c, waits[1][:], waits[1][:], rma.Sum),
		comm.Allreduce(c, waits[2][:], waits[2][:], rma.Sum),
	)
	if err != nil {
		return Result{}, err
	}
	r.Worst = worst[0]
	quantile := func(h *histogram, p float64) time.Duration { return min(h.quantile(p), r.Worst) }
	r.P50, r.P99, r.HomeP99, r.OthersP99 = quantile(&waits[2], 0.5), quantile(&waits[2], 0.99), quantile(&waits[0], 0.99), quantile(&waits[1], 0.99)
	return r, nil
}

// sumCounters returns the sums of all ranks' counters, and of their increments.
func sumCounters(c *comm.Comm, counters *window.Window[int64], increments int64) ([]int64, error) {
	sums := []int64{0, increments}
	if err := counters.Sync(); err != nil {
		return nil, err
	}
	for _, count := range counters.Local() {
		sums[0] += count &^ finished
	}
	return sums, comm.Allreduce(c, sums, sums, rma.Sum)
}

// skewed draws the numbers of locks for the workload Keys beforehand, since a draw takes as long as a lock.
func skewed(workload string, locks, rank int) (picks []uint32) {
	if workload != Keys {
		return nil
	}
	zipf := rand.NewZipf(rand.New(rand.NewPCG(uint64(rank), 0)), 1.1, 1, uint64(locks-1))
	for range max(4*locks, 4096) {
		picks = append(picks, uint32(zipf.Uint64()))
	}
	return picks
}
