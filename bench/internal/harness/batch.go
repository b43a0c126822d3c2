package harness

import (
	"math"
	"runtime"
	"time"

	"github.com/onesided/onesided/bench/internal/result"
	"github.com/onesided/onesided/comm"
)

// Measure calls batch with growing counts until one call lasts goal, and reports that call: its time
// and this process's allocations per operation. If together is not nil, all of its ranks run the
// batches, and rank 0's clock decides. The counts grow as in bench/peers/peer.c.
func Measure(name string, goal time.Duration, together *comm.Comm, batch func(n int) error) (result.Line, error) {
	var before, after runtime.MemStats
	took := make([]time.Duration, 1)
	for n := 4; ; n = grow(n, took[0], goal) {
		runtime.ReadMemStats(&before)
		if together != nil {
			// Reading the statistics stops the world: no rank should time another's stop.
			if err := together.Barrier(); err != nil {
				return result.Line{}, err
			}
		}
		start := time.Now()
		err := batch(n)
		took[0] = time.Since(start)
		runtime.ReadMemStats(&after)
		if err == nil && together != nil {
			err = comm.Bcast(together, took, 0)
		}
		if err != nil {
			return result.Line{}, err
		}
		if took[0] >= goal || n == maxBatch {
			return result.Timed(name, int64(n), took[0]).With(Allocs(&before, &after, n), result.Allocs), nil
		}
	}
}

const maxBatch = math.MaxInt32

// grow aims a fifth past the goal, and at most at eight times the last count.
func grow(n int, took, goal time.Duration) int {
	factor := min(1.2*float64(goal)/float64(max(took, 1)), 8)
	return int(min(float64(n)*factor+1, maxBatch))
}

// Allocs returns the allocations for each of n operations, to two decimals.
func Allocs(before, after *runtime.MemStats, n int) float64 {
	return math.Round(100*float64(after.Mallocs-before.Mallocs)/float64(n)) / 100
}
