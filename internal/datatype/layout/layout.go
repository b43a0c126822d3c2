package layout

import (
	"errors"
	"fmt"
	"math"
	"math/bits"
)

// Layout is an immutable sequence of element indexes. The zero value picks nothing, and so does an
// invalid layout.
type Layout struct {
	count   int
	start   int      // the first index, unless the pattern is indexed
	pattern *pattern // nil for one ascending run
}

// pattern describes a layout that is not one run. It is invalid, strided or indexed.
type pattern struct {
	err     error
	span    int
	overlap overlap

	// A strided pattern repeats a run of block elements along each dimension.
	block int
	dims  []dim // innermost first

	// An indexed pattern lists its runs.
	runs []run
}

type dim struct{ count, stride int }

// run is n > 0 elements from index start. The runs before it pick first elements.
type run struct{ start, n, first int }

var (
	errOverflow    = errors.New("layout overflows int")
	negativeLength = &pattern{err: errors.New("layout has a negative length")}
)

func invalid(err error) Layout { return Layout{pattern: &pattern{err: err}} }

func invalidf(format string, args ...any) Layout { return invalid(fmt.Errorf(format, args...)) }

// Contiguous picks the first n elements. It does not allocate.
func Contiguous(n int) Layout {
	if n < 0 {
		return Layout{pattern: negativeLength}
	}
	return Layout{count: n}
}

// Err returns why l is invalid, or nil.
func (l Layout) Err() error {
	if l.pattern == nil {
		return nil
	}
	return l.pattern.err
}

// Count returns the number of elements picked.
func (l Layout) Count() int { return l.count }

// Span returns one more than the highest index picked, or 0 if there is none.
func (l Layout) Span() int {
	if l.pattern == nil {
		return l.start + l.count
	}
	return l.pattern.span
}

// Run reports whether l is valid and picks exactly the indexes start to start+Count()-1, in order.
func (l Layout) Run() (start int, ok bool) { return l.start, l.pattern == nil }

// mulAdd returns a*b + c for operands that are not negative, and whether that fits in an int.
func mulAdd(a, b, c int) (int, bool) {
	hi, lo := bits.Mul(uint(a), uint(b))
	return int(lo) + c, hi == 0 && lo <= uint(math.MaxInt-c)
}
