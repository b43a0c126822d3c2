package layout

import (
	"errors"
	"fmt"
	"math"
	"math/bits"
	"slices"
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
	shift   int // not above 0; see Shift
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

// Shift returns the lowest index that l was made with, if that is negative, and else 0. All other methods count from
// that index on, and so see none that is negative.
func (l Layout) Shift() int {
	if l.pattern == nil {
		return 0
	}
	return l.pattern.shift
}

// Prefix returns the layout of the first n elements, with the same span unless l is a run. n is at most l's count.
func (l Layout) Prefix(n int) Layout {
	p := l.pattern
	switch {
	case n == l.count:
	case n == 0:
		return Layout{}
	case p != nil && p.indexed():
		cut := *p
		cut.runs = slices.Clone(p.runs[:p.find(n-1)+1])
		cut.runs[len(cut.runs)-1].n -= cut.picked() - n
		l.pattern = &cut
	}
	l.count = n
	return l
}

// Check returns why l cannot be used on a slice of some length, or nil.
func (l Layout) Check(length int, written bool) error {
	switch {
	case l.Err() != nil:
		return l.Err()
	case written && l.Overlaps():
		return errors.New("layout would write an element twice")
	case l.Shift() < 0:
		return fmt.Errorf("layout picks index %d of a slice", l.Shift())
	case l.Span() > length:
		return fmt.Errorf("layout spans %d elements of a slice of %d", l.Span(), length)
	}
	return nil
}

// Run reports whether l is valid and picks exactly the indexes start to start+Count()-1, in order.
func (l Layout) Run() (start int, ok bool) { return l.start, l.pattern == nil }

// mulAdd returns a*b + c for operands that are not negative, and whether that fits in an int.
func mulAdd(a, b, c int) (int, bool) {
	hi, lo := bits.Mul(uint(a), uint(b))
	return int(lo) + c, hi == 0 && lo <= uint(math.MaxInt-c)
}
