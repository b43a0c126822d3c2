package conformance

import (
	"slices"

	"github.com/onesided/onesided/comm"
	"github.com/onesided/onesided/rma"
)

func (r *rig) collectiveLengths() []int { return []int{0, 1, 5, 1025, r.large() / r.n} }

// sumOf returns the sum of words(n, rank) over the first ranks.
func sumOf(n, ranks int) []uint64 {
	sum := make([]uint64, n)
	for rank := range ranks {
		for i, x := range words(n, rank) {
			sum[i] += x
		}
	}
	return sum
}

func (r *rig) joined(part func(rank int) []uint64) []uint64 { return slices.Concat(fill(r.n, part)...) }

func rootedCollectives(r *rig) {
	for _, n := range r.collectiveLengths() {
		src, sum := words(n, r.me), sumOf(n, r.n)
		whole := r.joined(func(rank int) []uint64 { return words(n, rank) })
		r.inTurn("root", func(root int) {
			data := slices.Clone(src)
			must(comm.Bcast(r.c, data, root))
			same(data, whole[root*n:][:n], "Bcast")

			var reduced, gathered []uint64
			if r.me == root {
				reduced, gathered = make([]uint64, n), make([]uint64, n*r.n)
			}
			must(comm.Reduce(r.c, reduced, src, rma.Sum, root))
			must(comm.Gather(r.c, gathered, src, root))
			must(comm.Scatter(r.c, data, gathered, root))
			same(data, src, "Scatter")
			if r.me == root {
				same(reduced, sum, "Reduce")
				same(gathered, whole, "Gather")
			}
		})
		same(src, words(n, r.me), "the source")
	}
}

func allCollectives(r *rig) {
	for _, n := range r.collectiveLengths() {
		src, dst, all := words(n, r.me), make([]uint64, n), make([]uint64, n*r.n)
		must(comm.Allreduce(r.c, dst, src, rma.Sum))
		same(dst, sumOf(n, r.n), "Allreduce")
		copy(dst, src)
		must(comm.Allreduce(r.c, dst, dst, rma.Sum))
		same(dst, sumOf(n, r.n), "Allreduce in place")
		must(comm.Scan(r.c, dst, src, rma.Sum))
		same(dst, sumOf(n, r.me+1), "Scan")
		must(comm.Exscan(r.c, dst, src, rma.Sum))
		if r.me > 0 {
			same(dst, sumOf(n, r.me), "Exscan")
		}
		must(comm.Allgather(r.c, all, src))
		same(all, r.joined(func(rank int) []uint64 { return words(n, rank) }), "Allgather")
		must(comm.Alltoall(r.c, all, r.joined(func(to int) []uint64 { return words(n, r.me, to) })))
		same(all, r.joined(func(from int) []uint64 { return words(n, from, r.me) }), "Alltoall")
		same(src, words(n, r.me), "the source")
	}
}

func raggedCollectives(r *rig) {
	for _, unit := range []int{1, 9001} {
		part := func(from, to int) []uint64 { return words((from+2*to)%3*unit, from, to) }
		check := func(parts [][]uint64, to int, what string) {
			equal(len(parts), r.n, "the number of parts from "+what)
			for from := range parts {
				same(parts[from], part(from, to), what)
			}
		}
		outgoing := fill(r.n, func(to int) []uint64 { return part(r.me, to) })
		check(got(comm.Alltoallv(r.c, outgoing)), r.me, "Alltoallv")
		check(got(comm.Allgatherv(r.c, outgoing[0])), 0, "Allgatherv")
		r.inTurn("root", func(root int) {
			var parts [][]uint64
			if gathered := got(comm.Gatherv(r.c, outgoing[root], root)); r.me == root {
				check(gathered, root, "Gatherv")
				parts = outgoing
			}
			same(got(comm.Scatterv(r.c, parts, root)), part(root, r.me), "Scatterv")
		})
	}
}

// rankOrder composes affine maps, which is associative but not commutative.
func rankOrder(r *rig) {
	type affine struct{ Scale, Shift uint32 }
	compose := func(a, b affine) affine { return affine{a.Scale * b.Scale, a.Shift*b.Scale + b.Shift} }
	of := func(rank, i int) affine { return affine{uint32(mix(rank, i)) | 1, uint32(mix(i, rank))} }
	for _, n := range r.collectiveLengths() {
		data := fill(n, func(i int) affine { return of(r.me, i) })
		must(comm.AllreduceFunc(r.c, data, data, compose))
		same(data, fill(n, func(i int) affine {
			all := of(0, i)
			for rank := 1; rank < r.n; rank++ {
				all = compose(all, of(rank, i))
			}
			return all
		}), "the composition")
	}
}

// sameBits reduces numbers whose sum and product depend on the order of rounding.
func sameBits(r *rig) {
	for _, n := range r.collectiveLengths() {
		for _, op := range []rma.Op{rma.Sum, rma.Prod} {
			data := fill(n/2, func(i int) complex128 {
				return complex(1/float64(1+mix(r.me, i)%1000), float64(mix(i, r.me)%1000)/7)
			})
			must(comm.Allreduce(r.c, data, data, op))
			first := slices.Clone(data)
			must(comm.Bcast(r.c, first, 0))
			same(data, first, "this rank's result beside rank 0's")
		}
	}
}
