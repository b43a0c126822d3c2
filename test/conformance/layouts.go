package conformance

import (
	"fmt"
	"slices"

	"github.com/onesided/onesided/rma"
)

// A Shape describes a layout in plain numbers. Any non-negative numbers make a valid one that picks
// no element twice.
type Shape struct {
	Kind int
	Gaps [3]int
}

const shapeKinds = 6

// build returns a layout of dims[0]*dims[1]*dims[2] elements, and the indexes that it must pick.
func (s Shape) build(dims [3]int) (rma.Layout, []int) {
	a, b, c := dims[0], dims[1], dims[2]
	g := s.Gaps
	grid := func(start, sa, sb, sc int) []int {
		return fill(a*b*c, func(i int) int { return start + i/(b*c)*sa + i/c%b*sb + i%c*sc })
	}
	switch s.Kind % shapeKinds {
	case 1:
		return rma.Vector(a*b, c, c+g[0]), grid(0, b*(c+g[0]), c+g[0], 1)
	case 2:
		sc := 1 + g[2]
		sb := c*sc + g[1]
		return rma.Strided(dims[:], []int{b*sb + g[0], sb, sc}), grid(0, b*sb+g[0], sb, sc)
	case 3: // transposed
		return rma.Strided(dims[:], []int{1, a + g[0], b*(a+g[0]) + g[1]}), grid(0, 1, a+g[0], b*(a+g[0])+g[1])
	case 4:
		row, plane := c+2*g[2], (b+g[1]+1)*(c+2*g[2])
		return rma.Subarray([]int{a + g[0], b + g[1] + 1, row}, dims[:], g[:]), grid(g[0]*plane+g[1]*row+g[2], plane, row, 1)
	case 5: // blocks from last to first
		stride := c + g[0]
		start := g[1] + max(a*b-1, 0)*stride
		disps := fill(a*b, func(i int) int { return start - i*stride })
		return rma.Indexed(slices.Repeat([]int{c}, a*b), disps), grid(start, -b*stride, -stride, 1)
	}
	return rma.Contiguous(a * b * c), grid(0, b*c, c, 1)
}

// span returns the length of the shortest slice that has all of indexes.
func span(indexes []int) int {
	if len(indexes) == 0 {
		return 0
	}
	return slices.Max(indexes) + 1
}

// layouts pairs each kind of layout at the origin with each at the target, and then a few large ones.
func layouts(r *rig, f flavor) {
	w := expose[uint64](r, f, r.scale(40_000, 250_000))
	must(w.LockAll())
	for i := range shapeKinds * shapeKinds {
		if !r.Short || i%5 == 0 {
			from, to := Shape{i / shapeKinds, [3]int{1, 2, 1}}, Shape{i, [3]int{2, 0, 3}}
			label(fmt.Sprint(from, to), func() { layoutRoundTrip(r, w, [3]int{2, 3, 4}, from, to, (r.me+i)%r.n, i%2 == 0) })
		}
	}
	for kind := 1; kind < shapeKinds; kind += r.scale(2, 1) {
		from, to := Shape{kind + 2, [3]int{1, 0, 0}}, Shape{kind, [3]int{1, 1, 0}}
		label(fmt.Sprint("large ", from, to), func() {
			layoutRoundTrip(r, w, [3]int{r.scale(41, 251), 101, 3}, from, to, r.next(), kind%2 == 0)
		})
	}
	must(w.UnlockAll())
	w.free()
}

// layoutRoundTrip uses every layout call on a target that no other rank uses meanwhile.
func layoutRoundTrip(r *rig, w *exposure[uint64], dims [3]int, local, remote Shape, target int, requests bool) {
	here, picked := local.build(dims)
	there, places := remote.build(dims)
	equal([2]int{here.Count(), there.Count()}, [2]int{len(picked), len(picked)}, "the counts")
	const margin = 3
	disp, model := w.at(target, margin), words(span(places)+2*margin, 1)
	src, fetched, read := words(span(picked), 2), make([]uint64, span(picked)), make([]uint64, span(picked))
	must(w.Put(model, target, disp-margin))
	must(w.Flush(target))

	if requests {
		finish(w.RPutLayout(src, here, target, disp, there))
		must(w.Flush(target))
		finish(w.RAccumulateLayout(src, here, target, disp, there, rma.Sum))
		finish(w.RGetAccumulateLayout(fetched, here, src, here, target, disp, there, rma.Sum))
		must(w.Flush(target))
		finish(w.RGetLayout(read, here, target, disp, there))
	} else {
		must(w.PutLayout(src, here, target, disp, there))
		must(w.Flush(target))
		must(w.AccumulateLayout(src, here, target, disp, there, rma.Sum))
		must(w.GetAccumulateLayout(fetched, here, src, here, target, disp, there, rma.Sum))
		must(w.Flush(target))
		must(w.GetLayout(read, here, target, disp, there))
		must(w.FlushLocal(target))
	}

	twice, thrice, memory := make([]uint64, len(src)), make([]uint64, len(src)), make([]uint64, len(model))
	for k, i := range picked {
		twice[i], thrice[i], model[margin+places[k]] = 2*src[i], 3*src[i], 3*src[i]
	}
	same(fetched, twice, "GetAccumulateLayout's result")
	same(read, thrice, "what GetLayout read")
	same(src, words(len(src), 2), "the source")
	finish(w.RGet(memory, target, disp-margin))
	same(memory, model, "the target's memory")
	r.barrier()
}

// column has each rank put one column of every rank's matrix, from a layout that repeats its source.
func column(r *rig, f flavor) {
	rows, columns := r.scale(256, 1024), r.n+61
	w := expose[float64](r, f, rows*columns)
	w.visit(r, fence, func(target int) {
		src := []float64{float64(r.me) + 0.5, -1}
		must(w.PutLayout(src, rma.Vector(rows/2, 2, 0), target, w.at(target, r.me), rma.Vector(rows, 1, columns)))
	})
	same(w.mem, fill(rows*columns, func(i int) float64 {
		if i%columns >= r.n {
			return 0
		}
		return [2]float64{float64(i%columns) + 0.5, -1}[i/columns%2]
	}), "the matrix")
	w.free()
}
