package layout

import (
	"math"
	"slices"
)

// MaxDims is the most dimensions that a strided layout or a subarray may have.
const MaxDims = 16

// Vector picks count runs of block elements, whose starts are stride apart.
func Vector(count, block, stride int) Layout {
	if count < 0 || block < 0 {
		return invalidf("vector has a negative length: count %d, block %d", count, block)
	}
	return nested(0, []int{count, block}, []int{stride, 1})
}

// Strided picks the indexes i[0]*strides[0] + i[1]*strides[1] + ..., for 0 <= i[k] < counts[k].
// The last i varies fastest.
func Strided(counts, strides []int) Layout {
	if len(counts) != len(strides) {
		return invalidf("strided layout has %d counts and %d strides", len(counts), len(strides))
	}
	if len(counts) == 0 || len(counts) > MaxDims {
		return invalidf("strided layout has %d dimensions, not 1 to %d", len(counts), MaxDims)
	}
	for k, count := range counts {
		if count < 0 {
			return invalidf("dimension %d of strided layout has the negative count %d", k, count)
		}
	}
	return nested(0, counts, strides)
}

// Subarray picks a box out of a row-major array.
func Subarray(sizes, subsizes, starts []int) Layout {
	n := len(sizes)
	if len(subsizes) != n || len(starts) != n {
		return invalidf("subarray has %d sizes, %d subsizes and %d starts", n, len(subsizes), len(starts))
	}
	if n == 0 || n > MaxDims {
		return invalidf("subarray has %d dimensions, not 1 to %d", n, MaxDims)
	}
	for k, size := range sizes {
		if size < 0 || subsizes[k] < 0 || starts[k] < 0 || subsizes[k] > size-starts[k] {
			return invalidf("dimension %d of subarray does not fit: %d elements from %d, of %d", k, subsizes[k], starts[k], size)
		}
	}
	if slices.Contains(subsizes, 0) {
		return Layout{}
	}
	var strides [MaxDims]int
	start, stride := 0, 1
	for k := n - 1; k >= 0; k-- {
		outer, ok := mulAdd(stride, sizes[k], 0)
		if !ok {
			return invalid(errOverflow)
		}
		strides[k], start, stride = stride, start+starts[k]*stride, outer
	}
	return nested(start, subsizes, strides[:n])
}

// nested returns the strided layout from start with the fewest dimensions. Only strides may be negative.
func nested(start int, counts, strides []int) Layout {
	if slices.Contains(counts, 0) {
		return Layout{}
	}
	var storage [MaxDims]dim
	dims := storage[:0]
	for k, count := range slices.Backward(counts) {
		if count > 1 {
			dims = append(dims, dim{count, strides[k]})
		}
	}
	back, ok := reachBack(dims)
	start += back
	count, span, fits := measure(start, 1, dims)
	if !ok || !fits {
		return invalid(errOverflow)
	}
	block, dims := merge(dims)
	if len(dims) == 0 {
		return Layout{count: count, start: start}
	}
	p := &pattern{span: span, shift: -back, block: block, dims: make([]dim, len(dims))}
	copy(p.dims, dims)
	p.overlap = p.findOverlap()
	return Layout{count, start, p}
}

// reachBack returns how far negative strides lead below the first index, and whether that fits in an int.
func reachBack(dims []dim) (back int, ok bool) {
	for _, d := range dims {
		if back, ok = mulAdd(d.count-1, max(-d.stride, 0), back); !ok || d.stride == math.MinInt {
			return 0, false
		}
	}
	return back, true
}

// measure returns the count and span of a strided layout whose counts are positive, and whether
// they fit in an int.
func measure(start, block int, dims []dim) (count, span int, ok bool) {
	if span, ok = mulAdd(1, block, start); !ok {
		return 0, 0, false
	}
	count = block
	for _, d := range dims {
		if count, ok = mulAdd(count, d.count, 0); !ok {
			return 0, 0, false
		}
		if span, ok = mulAdd(d.count-1, max(d.stride, 0), span); !ok {
			return 0, 0, false
		}
	}
	return count, span, true
}

// merge joins, in place, each dimension that continues the one inside it. The innermost becomes the
// block if it is contiguous.
func merge(dims []dim) (block int, merged []dim) {
	block, merged = 1, dims[:0]
	for _, d := range dims {
		last := len(merged) - 1
		switch {
		case last < 0 && d.stride == block:
			block *= d.count
		case last >= 0 && d.stride >= 0 && merged[last].stride >= 0 && uint(d.stride) == uint(merged[last].count)*uint(merged[last].stride):
			merged[last].count *= d.count
		default:
			merged = append(merged, d)
		}
	}
	return block, merged
}
