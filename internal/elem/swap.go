package elem

import (
	"encoding/binary"

	"github.com/onesided/onesided/arch"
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
		copy(dst, src)
		return
	}
	all := t.shape.repeated(len(src))
	if all.inner == nil {
		reverse(dst, src, all.unit)
		return
	}
	copy(dst, src)
	all.inner.apply(dst, all.unit)
}

// apply swaps, in place, the consecutive values of the given size in b.
func (p plan) apply(b []byte, size int) {
	for ; len(b) > 0; b = b[size:] {
		for i := range p {
			s := &p[i]
			part := b[s.offset : s.offset+s.size]
			switch {
			case s.inner != nil:
				s.inner.apply(part, s.unit)
			case s.size == s.unit:
				reverseOne(part)
			default:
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

// reverseOne reverses one number of 2, 4 or 8 bytes.
func reverseOne(b []byte) {
	switch len(b) {
	case 2:
		b[0], b[1] = b[1], b[0]
	case 4:
		binary.BigEndian.PutUint32(b, binary.LittleEndian.Uint32(b))
	default:
		binary.BigEndian.PutUint64(b, binary.LittleEndian.Uint64(b))
	}
}
