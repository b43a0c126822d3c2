package layout

import (
	"math"
	"sort"
)

// Indexed picks blocks[i] elements from index disps[i], for each i in turn.
func Indexed(blocks, disps []int) Layout {
	if len(blocks) != len(disps) {
		return invalidf("indexed layout has %d blocks and %d displacements", len(blocks), len(disps))
	}
	p := &pattern{runs: make([]run, 0, len(blocks))}
	for i, n := range blocks {
		if n < 0 {
			return invalidf("block %d of indexed layout has the negative length %d", i, n)
		} else if n > 0 {
			p.shift = min(p.shift, disps[i])
		}
	}
	for i, n := range blocks {
		if start := disps[i] - p.shift; n > 0 && (start < 0 || !p.add(start, n)) {
			return invalid(errOverflow)
		}
	}
	switch {
	case len(p.runs) == 0:
		return Layout{}
	case len(p.runs) == 1 && p.shift == 0:
		return Layout{count: p.runs[0].n, start: p.runs[0].start}
	}
	p.overlap = p.findOverlap()
	return Layout{count: p.picked(), pattern: p}
}

// add appends n > 0 elements from start >= 0 to an indexed pattern. It reports false on overflow.
func (p *pattern) add(start, n int) bool {
	first := p.picked()
	if n > math.MaxInt-max(start, first) {
		return false
	}
	p.span = max(p.span, start+n)
	if last := len(p.runs) - 1; last >= 0 && p.runs[last].start+p.runs[last].n == start {
		p.runs[last].n += n
	} else {
		p.runs = append(p.runs, run{start, n, first})
	}
	return true
}

// picked returns the count of an indexed pattern.
func (p *pattern) picked() int {
	if len(p.runs) == 0 {
		return 0
	}
	last := p.runs[len(p.runs)-1]
	return last.first + last.n
}

// find returns the position of the run that holds picked element number i.
func (p *pattern) find(i int) int {
	return sort.Search(len(p.runs), func(r int) bool { return p.runs[r].first > i }) - 1
}
