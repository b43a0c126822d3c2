package contend

import (
	"math/bits"
	"time"

	"gonum.org/v1/gonum/stat"
)

const (
	fineBits = 5  // each doubling of time has 32 buckets
	maxBits  = 42 // of nanoseconds: over an hour
)

// A histogram counts waits in fixed memory. A bucket's middle is within 1.6% of all that it holds.
type histogram [(maxBits - fineBits + 1) << fineBits]int64

func (h *histogram) add(d time.Duration, weight int64) {
	ns := uint64(min(d, 1<<maxBits-1))
	shift := max(bits.Len64(ns)-fineBits-1, 0)
	h[shift<<fineBits+int(ns>>shift)] += weight
}

func middle(bucket int) float64 {
	shift := max(bucket>>fineBits-1, 0)
	return float64(int64(bucket-shift<<fineBits)<<shift + 1<<shift/2)
}

// quantile needs p above 0. That of an empty histogram is 0.
func (h *histogram) quantile(p float64) time.Duration {
	var values, weights []float64
	for bucket, count := range h {
		if count > 0 {
			values, weights = append(values, middle(bucket)), append(weights, float64(count))
		}
	}
	if values == nil {
		return 0
	}
	return time.Duration(stat.Quantile(p, stat.Empirical, values, weights))
}
