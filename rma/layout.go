package rma

import (
	"fmt"

	"github.com/onesided/onesided/internal/datatype/layout"
)

// Layout picks elements out of a slice, in order, as MPI's derived datatypes do. All its numbers
// count elements. It is an immutable value, safe to share between goroutines, that needs no commit
// and no free. Its memory grows with its description, not with its count. The zero value picks
// nothing.
//
// Strides and displacements may be negative. At a window's target such a layout reaches below the call's
// displacement, and must stay inside the window; a slice has no negative index.
//
// The constructors keep none of their arguments and never panic. A negative count, or a count or
// index that overflows int, gives an invalid layout, and [Layout.Err] says why. A call returns
// [ErrRange] if its layout is invalid, picks an element twice where it is written, or picks too few
// for the data that it is to take. One that picks more takes the data in its first elements.
type Layout layout.Layout

// Contiguous picks the first n elements. It does not allocate.
func Contiguous(n int) Layout { return Layout(layout.Contiguous(n)) }

// Vector picks count blocks of block elements each. The first starts at index 0, and each of the
// others stride elements after the start of the one before. A column of a row-major matrix is
// Vector(rows, 1, columns).
func Vector(count, block, stride int) Layout { return Layout(layout.Vector(count, block, stride)) }

// Strided picks the indexes i[0]*strides[0] + i[1]*strides[1] + ..., where each i[k] runs from 0 to
// counts[k]-1, as nested loops would with the outermost first. Both slices have one entry for each
// of 1 to 16 dimensions. The innermost stride need not be 1, nor the strides in any order:
// Vector(c, b, s) is Strided([]int{c, b}, []int{s, 1}).
//
// If the dimensions interleave so intricately that about a million steps of search cannot rule out
// an overlap, the layout counts as overlapping: it can be read, but not written. That never happens
// where each stride is greater than the distance that all smaller ones cover.
func Strided(counts, strides []int) Layout { return Layout(layout.Strided(counts, strides)) }

// Indexed picks blocks[i] elements from index disps[i], for each i in turn. The slices have the same
// length. Blocks may be empty, and come in any order.
func Indexed(blocks, disps []int) Layout { return Layout(layout.Indexed(blocks, disps)) }

// Subarray picks a box out of a row-major array of the given sizes: along dimension k, subsizes[k]
// elements from starts[k]. The slices have one entry for each of 1 to 16 dimensions, and the box
// lies inside the array.
func Subarray(sizes, subsizes, starts []int) Layout {
	return Layout(layout.Subarray(sizes, subsizes, starts))
}

// Count returns the number of elements that l picks, which is 0 if l is invalid.
func (l Layout) Count() int { return layout.Layout(l).Count() }

// Span returns one more than the highest index that l picks, and at least 0: the length of the shortest slice for it.
func (l Layout) Span() int { return max(layout.Layout(l).Span()+layout.Layout(l).Shift(), 0) }

// Err returns nil if l is valid, and otherwise an error that wraps [ErrRange] and says why not.
func (l Layout) Err() error {
	if err := layout.Layout(l).Err(); err != nil {
		return fmt.Errorf("%w: %w", ErrRange, err)
	}
	return nil
}
