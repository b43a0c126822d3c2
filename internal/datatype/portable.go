package datatype

import (
	"fmt"
	"reflect"

	"github.com/onesided/onesided/rma"
)

// wordSize is one of the two ways in which Go's targets lay out types.
type wordSize int

const (
	narrow wordSize = iota // 386, arm, mips, mipsle: int has 4 bytes, and 8-byte numbers align to 4
	wide                   // all others
	native = wordSize(^uint(0) >> 63)
)

func (w wordSize) bytes() int64 { return 4 << w }

type extent struct{ size, align int64 }

// layOut applies the compiler's rules for word size w to s, whose parts are laid out already.
func (s *shape) layOut(w wordSize) {
	switch {
	case s.wordSized():
		s.extent[w] = extent{w.bytes(), w.bytes()}
	case s.leaf != Opaque:
		s.extent[w] = extent{int64(s.size), min(int64(s.leaf.unit()), w.bytes())}
	case s.elem != nil:
		e := s.elem.extent[w]
		s.extent[w] = extent{e.size * int64(s.rt.Len()), e.align}
	case s.rt.PkgPath() == "sync/atomic" && s.rt.Name() == "align64":
		s.extent[w] = extent{0, 8} // the marker that aligns atomic.Int64 and atomic.Uint64
	default:
		end, align := int64(0), int64(1)
		for i := range s.fields {
			f := &s.fields[i]
			f.at[w] = roundUp(end, f.extent[w].align)
			end, align = f.at[w]+f.extent[w].size, max(align, f.extent[w].align)
		}
		if end > 0 && s.fields[len(s.fields)-1].size == 0 {
			end++ // keeps the address of a last, empty field inside the struct
		}
		s.extent[w] = extent{roundUp(end, align), align}
	}
}

func roundUp(n, align int64) int64 { return (n + align - 1) / align * align }

func (s *shape) wordSized() bool {
	k := s.rt.Kind()
	return k == reflect.Int || k == reflect.Uint || k == reflect.Uintptr
}

// disparity is a part of a shape whose offset or size depends on the word size.
type disparity struct {
	path string
	part *shape
	at   [2]int64
}

func (s *shape) firstDisparity() *disparity {
	switch {
	case s.size == 0:
		return nil
	case s.wordSized():
		return &disparity{part: s}
	case s.elem != nil:
		if d := s.elem.differs; d != nil {
			return &disparity{"[0]" + d.path, d.part, d.at}
		}
		if e := s.elem.extent; s.rt.Len() > 1 && e[narrow].size != e[wide].size {
			return &disparity{"[1]", s.elem, [2]int64{e[narrow].size, e[wide].size}}
		}
	}
	for _, f := range s.fields {
		if f.size > 0 && f.at[narrow] != f.at[wide] {
			return &disparity{"." + f.name, f.shape, f.at}
		}
		if d := f.differs; d != nil {
			return &disparity{"." + f.name + d.path, d.part, [2]int64{f.at[narrow] + d.at[narrow], f.at[wide] + d.at[wide]}}
		}
	}
	return nil
}

func (s *shape) checkPortable() error {
	var what string
	switch d := s.differs; {
	case s.leaf != Opaque && d != nil:
		what = "its size differs"
	case d != nil:
		what = fmt.Sprintf("%s has %d bytes at offset %d, or %d at offset %d", fieldName(d.path),
			d.part.extent[narrow].size, d.at[narrow], d.part.extent[wide].size, d.at[wide])
	case s.extent[narrow].size != s.extent[wide].size:
		what = "the padding after " + fieldName(s.lastLeaf()) + " differs"
	default:
		return nil
	}
	return fmt.Errorf("%w: %v depends on the word size: %s; on 32-bit ranks it is %s; on 64-bit ranks it is %s",
		rma.ErrMismatch, s.rt, what, s.describe(narrow), s.describe(wide))
}

// lastLeaf returns the path of the last leaf of s.
func (s *shape) lastLeaf() string {
	if s.elem != nil {
		return fmt.Sprintf("[%d]%s", s.rt.Len()-1, s.elem.lastLeaf())
	}
	for i := len(s.fields) - 1; i >= 0; i-- {
		if f := s.fields[i]; f.size > 0 {
			return "." + f.name + f.lastLeaf()
		}
	}
	return ""
}
