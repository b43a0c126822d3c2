package layout

import (
	"cmp"
	"slices"
)

// overlap says whether a pattern picks some element twice.
type overlap uint8

const (
	disjoint overlap = iota
	overlapping
	unexamined // a decoded pattern, whose receiver seldom asks
)

// searchSteps bounds the search for an overlap between interleaved dimensions.
const searchSteps = 1 << 20

// Overlaps reports whether l picks some element twice.
//
// It is exact but for one case. Where dimensions interleave, so that a stride is less than the reach
// of the smaller ones, the question is NP-hard; a layout that about a million steps of search do not
// settle counts as overlapping.
func (l Layout) Overlaps() bool {
	p := l.pattern
	return p != nil && p.overlap != disjoint && (p.overlap == overlapping || p.findOverlap() == overlapping)
}

func (p *pattern) findOverlap() overlap {
	if runsOverlap(p.runs) || dimsOverlap(p.block, p.dims) {
		return overlapping
	}
	return disjoint
}

func runsOverlap(runs []run) bool {
	byStart := func(a, b run) int { return cmp.Compare(a.start, b.start) }
	if !slices.IsSortedFunc(runs, byStart) {
		runs = slices.Clone(runs)
		slices.SortFunc(runs, byStart)
	}
	for i := 1; i < len(runs); i++ {
		if runs[i].start < runs[i-1].start+runs[i-1].n {
			return true
		}
	}
	return false
}

// dimsOverlap reports whether two picks have the same index: whether moves along the dimensions,
// each shorter than its count and not all zero, can cancel out.
func dimsOverlap(block int, dims []dim) bool {
	if len(dims) == 0 {
		return false
	}
	s := search{steps: searchSteps}
	s.dims[0] = dim{block, 1}
	all := s.dims[:1+copy(s.dims[1:], dims)]
	for k := range all { // turning a dimension round only moves the whole
		all[k].stride = max(all[k].stride, -all[k].stride)
	}
	slices.SortFunc(all, func(a, b dim) int { return cmp.Compare(a.stride, b.stride) })
	if all[0].stride == 0 {
		return true
	}
	for k, d := range all[:len(all)-1] {
		s.reach[k+1] = s.reach[k] + (d.count-1)*d.stride
	}
	// Let k be the widest dimension that moves. By symmetry, it moves forward.
	for k, d := range all {
		for move := min(d.count-1, s.reach[k]/d.stride); move > 0; move-- {
			if s.cancels(k-1, move*d.stride) {
				return true
			}
		}
	}
	return false
}

// search looks for moves that cancel out. No sum in it exceeds the layout's span.
type search struct {
	dims  [MaxDims + 1]dim // by ascending stride
	reach [MaxDims + 1]int // how far the dimensions before each can move
	steps int
}

// cancels reports whether dimensions 0 to k can move by gap, or the steps have run out.
func (s *search) cancels(k, gap int) bool {
	if s.steps--; gap == 0 || s.steps < 0 {
		return true
	}
	if k < 0 {
		return false
	}
	gap = max(gap, -gap)
	d, reach := s.dims[k], s.reach[k]
	least := max((gap-reach)/d.stride, 1-d.count)
	for move := min((gap+reach)/d.stride, d.count-1); move >= least; move-- {
		if left := gap - move*d.stride; left <= reach && s.cancels(k-1, left) {
			return true
		}
	}
	return false
}
