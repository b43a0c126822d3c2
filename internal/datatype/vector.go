package datatype

import "github.com/onesided/onesided/rma"

// vector is a kernel's loop in assembly. It combines n bytes, a positive multiple of vectorBytes,
// and needs no alignment.
type vector func(dst, src *byte, n int)

type (
	vectorRow   [rma.Xor + 1]vector
	vectorTable [Complex128 + 1]vectorRow
)

const (
	// vectorBytes is what one iteration of a vector's loop combines.
	vectorBytes = 128

	// maxUnpreempted bounds the bytes of one call to assembly, which the runtime cannot preempt.
	maxUnpreempted = 1 << 20
)

// run combines a prefix of the operands and returns the rest. A nil vector combines nothing.
func (v vector) run(dst, src []byte) (dstRest, srcRest []byte) {
	for v != nil && len(src) >= vectorBytes {
		n := min(len(src)&^(vectorBytes-1), maxUnpreempted)
		dstRest = dst[n:] // checks the length before any memory is touched
		v(&dst[0], &src[0], n)
		dst, src = dstRest, src[n:]
	}
	return dst, src
}
