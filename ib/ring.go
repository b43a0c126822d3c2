//go:build ib

package ib

// ringSize is the size of a staging or landing ring. It is a power of two.
const ringSize = 128 << 10

// ring hands out contiguous ranges of a buffer, which come back in the same order. Its positions
// count bytes modulo 2^32.
type ring struct{ head, tail uint32 }

// span returns the position at which n bytes would begin. The alignment is a power of two.
func (r *ring) span(n, align int) uint32 {
	start := (r.head + uint32(align) - 1) &^ (uint32(align) - 1)
	if left := ringSize - start%ringSize; uint32(n) > left {
		start += left
	}
	return start
}

func (r *ring) fits(n, align int) bool { return r.span(n, align)+uint32(n)-r.tail <= ringSize }

// take returns the offset of n bytes that fit.
func (r *ring) take(n, align int) int {
	start := r.span(n, align)
	r.head = start + uint32(n)
	return int(start % ringSize)
}
