package datatype

import (
	"encoding/binary"
	"slices"

	"github.com/onesided/onesided/arch"
	"github.com/onesided/onesided/internal/datatype/bulk"
)

// plan lists the bytes of one element that depend on the byte order.
type plan []step

// step covers size bytes from offset, in pieces of unit bytes. Each piece is reversed or, if inner
// is set, swapped by that plan.
type step struct {
	offset, size, unit int
	inner              plan
}

// maxInlined is the longest plan that is copied into that of an enclosing struct. Longer ones are
// shared, which bounds a plan's memory.
const maxInlined = 8

const (
	maxScalar  = 8       // the most numbers in a step that are not worth a call to a vector loop
	batchBytes = 8 << 10 // how much of a buffer a plan works on at a time
)

// unit returns the size of the numbers in a leaf: half its own if it is complex.
func (k Kind) unit() int {
	if k == Complex64 || k == Complex128 {
		return k.Size() / 2
	}
	return k.Size()
}

func (s *shape) swapPlan() plan {
	switch {
	case s.size == 0:
		return nil
	case s.leaf.unit() > 1:
		return plan{{size: s.size, unit: s.leaf.unit()}}
	case s.elem != nil && s.elem.plan != nil:
		return plan{s.elem.repeated(s.size)}
	}
	var p plan
	for _, f := range s.fields {
		steps := f.plan
		if len(steps) > maxInlined {
			steps = plan{f.repeated(f.size)}
		}
		for _, next := range steps {
			next.offset += f.offset
			if n := len(p); n > 0 && p[n-1].continuedBy(next) {
				p[n-1].size += next.size
			} else {
				p = append(p, next)
			}
		}
	}
	return p
}

func (s step) continuedBy(next step) bool {
	return s.inner == nil && next.inner == nil && s.unit == next.unit && s.offset+s.size == next.offset
}

// repeated returns the step that swaps size bytes of consecutive values of s, whose plan is not empty.
func (s *shape) repeated(size int) step {
	if only := s.plan[0]; only.size == s.size {
		only.size = size
		return only
	}
	return step{size: size, unit: s.size, inner: s.plan}
}

// Swap copies the whole elements of src to dst in the other byte order. Padding is copied as it is.
// dst may be src, and must not overlap it otherwise. Neither needs any alignment.
func (t *Type) Swap(dst, src []byte) {
	src = src[:len(src)-len(src)%t.Size]
	dst = dst[:len(dst):len(dst)][:len(src)]
	if t.shape.plan == nil {
		bulk.Copy(dst, src)
		return
	}
	all := t.shape.repeated(len(src))
	if all.inner == nil {
		reverse(dst, src, all.unit)
		return
	}
	// A plan passes over its values once for each step, so it takes as many as stay in the cache.
	batch := max(batchBytes/t.Size, 1) * t.Size
	for len(src) > 0 {
		n := min(batch, len(src))
		copy(dst, src[:n])
		all.inner.apply(dst[:n], all.unit)
		dst, src = dst[n:], src[n:]
	}
}

// apply swaps, in place, the consecutive values of the given size in b.
func (p plan) apply(b []byte, size int) {
	for _, s := range p {
		if s.inner == nil && s.size <= maxScalar*s.unit {
			for at := s.offset; at < s.offset+s.size; at += s.unit {
				reverseEvery(b[at:], size, s.unit)
			}
			continue
		}
		for value := range slices.Chunk(b, size) {
			if part := value[s.offset:][:s.size]; s.inner != nil {
				s.inner.apply(part, s.unit)
			} else {
				reverse(part, part, s.unit)
			}
		}
	}
}

func reverse(dst, src []byte, unit int) {
	switch unit {
	case 2:
		arch.Swap16(dst, src)
	case 4:
		arch.Swap32(dst, src)
	default:
		arch.Swap64(dst, src)
	}
}

// reverseEvery reverses the numbers of 2, 4 or 8 bytes that start at multiples of stride in b.
func reverseEvery(b []byte, stride, unit int) {
	switch unit {
	case 2:
		for i := 0; i < len(b); i += stride {
			b[i], b[i+1] = b[i+1], b[i]
		}
	case 4:
		for i := 0; i < len(b); i += stride {
			binary.BigEndian.PutUint32(b[i:i+4], binary.LittleEndian.Uint32(b[i:i+4]))
		}
	default:
		for i := 0; i < len(b); i += stride {
			binary.BigEndian.PutUint64(b[i:i+8], binary.LittleEndian.Uint64(b[i:i+8]))
		}
	}
}
