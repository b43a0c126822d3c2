package conformance

import (
	"slices"

	"github.com/onesided/onesided/comm"
	"github.com/onesided/onesided/rma"
	"github.com/onesided/onesided/window"
)

func elementCases() (entries []entry) {
	for _, s := range subjects {
		entries = append(entries, entry{"types/" + s.String(), func(r *rig) {
			if s.fits(r) {
				s.checkCollectives(r)
				s.checkWindow(r)
			}
			s.checkRefusals(r)
		}})
	}
	return entries
}

// checkCollectives moves the type in messages and collectives, and reduces it with each of its ops.
func (e element[T]) checkCollectives(r *rig) {
	const n = 37
	src, dst := e.values(n, r.me), make([]T, n)
	for step := range r.n {
		from := (r.me + r.n - step) % r.n
		got(comm.Sendrecv(r.c, src, (r.me+step)%r.n, 1, dst, from, 1))
		same(dst, e.values(n, from), "the message")
	}
	for rank, part := range got(comm.Allgatherv(r.c, src)) {
		same(part, e.values(n, rank), "the gathered part")
	}
	same(src, e.values(n, r.me), "the source")

	for _, op := range e.reductions() {
		label(op.String(), func() {
			prefix := [][]T{e.operands(op, n, 0)}
			for rank := 1; rank < r.n; rank++ {
				prefix = append(prefix, e.combine(op, prefix[rank-1], e.operands(op, n, rank)))
			}
			// MPI leaves open whether a logical op turns a lone integer into 0 or 1.
			check := func(last int, what string) {
				if last == 0 && rma.LogicalAnd <= op && op <= rma.LogicalOr {
					same(e.combine(op, dst, dst), e.combine(op, prefix[0], prefix[0]), what)
				} else if last == 0 && op == rma.LogicalXor {
					same(e.combine(op, dst, make([]T, n)), e.combine(op, prefix[0], make([]T, n)), what)
				} else {
					same(dst, prefix[last], what)
				}
			}
			src := e.operands(op, n, r.me)
			must(comm.Allreduce(r.c, dst, src, op))
			check(r.n-1, "Allreduce")
			must(comm.Scan(r.c, dst, src, op))
			check(r.me, "Scan")
			root := int(op) % r.n
			must(comm.Reduce(r.c, dst, src, op, root))
			if r.me == root {
				check(r.n-1, "Reduce")
			}
			same(src, e.operands(op, n, r.me), "the source")
		})
	}
}

// checkWindow applies each op from every rank to every rank, on memory that the origin may be able
// to map and on memory that it cannot.
func (e element[T]) checkWindow(r *rig) {
	const n = 67 // longer than a vector loop's stride, with a tail
	for _, f := range []flavor{allocated, created} {
		label(f.String(), func() {
			w := expose[T](r, f, r.n*n)
			want := make([][]T, r.n)
			must(w.LockAll())
			for target := range r.n {
				want[target] = e.exercise(w.Window, target, r.me*n, n, r.me)
			}
			must(w.UnlockAll())
			mine := slices.Concat(got(comm.Alltoallv(r.c, want))...)
			same(w.mem, mine, "the local memory")
			w.free()
		})
	}
}

// exercise works on n elements that no other origin touches, and returns what they hold in the end.
func (e element[T]) exercise(w *window.Window[T], target, disp, n, key int) (model []T) {
	dst := make([]T, n)
	for _, op := range append(e.reductions(), rma.NoOp, rma.Replace) {
		label(op.String(), func() {
			model = e.values(n, key, target, int(op))
			must(w.Put(model, target, disp))
			must(w.Flush(target))

			src := e.operands(op, n, key, target)
			if op != rma.NoOp {
				must(w.Accumulate(src, target, disp, op))
				model = e.combine(op, model, src)
			}
			must(w.GetAccumulate(dst, src, target, disp, op))
			between := model
			model = e.combine(op, model, src)
			equal(got(w.FetchAndOp(src[1], target, disp+2, op)), model[2], "FetchAndOp's result")
			model[2] = e.apply(op, model[2], src[1])
			must(w.Flush(target))
			same(dst, between, "GetAccumulate's result")
			same(src, e.operands(op, n, key, target), "the source")

			must(w.Get(dst, target, disp))
			must(w.Flush(target))
			same(dst, model, "the target's memory")
		})
	}
	for i := 0; e.swappable && i < 9; i++ { // every position in a word
		old := model[i+1-i%2]
		equal(got(w.CompareAndSwap(old, model[i+20], target, disp+i)), model[i], "CompareAndSwap's result")
		if model[i] == old {
			model[i] = model[i+20]
		}
	}
	model[n-1] = e.value(mix(key))
	must(w.PutValue(model[n-1], target, disp+n-1))
	must(w.Flush(target))
	equal(got(w.GetValue(target, disp+n-1)), model[n-1], "GetValue's result")
	return model
}

// checkRefusals tries the ops that the type lacks, or the type itself if ranks differ over it.
func (e element[T]) checkRefusals(r *rig) {
	one := e.values(1)
	if !e.fits(r) {
		calls{
			"Allocate":      errOf(window.Allocate[T](r.c, 1)),
			"Create":        errOf(window.Create(r.c, one)),
			"CreateDynamic": errOf(window.CreateDynamic[T](r.c)),
			"Bcast":         comm.Bcast(r.c, one, 0),
			"Allreduce":     comm.Allreduce(r.c, one, one, e.reductions()[0]),
			"Allgatherv":    errOf(comm.Allgatherv(r.c, one)),
		}.refused(rma.ErrMismatch)
		return
	}
	w := expose[T](r, allocated, 1)
	must(w.LockAll())
	for op := rma.Sum; op < rma.Replace; op++ {
		if e.ops[op] == nil {
			calls{
				op.String() + " in Accumulate":    w.Accumulate(one, r.next(), 0, op),
				op.String() + " in GetAccumulate": w.GetAccumulate(make([]T, 1), one, r.next(), 0, op),
				op.String() + " in FetchAndOp":    errOf(w.FetchAndOp(one[0], r.next(), 0, op)),
				op.String() + " in Allreduce":     comm.Allreduce(r.c, one, one, op),
			}.refused(rma.ErrType)
		}
	}
	if !e.swappable {
		calls{"CompareAndSwap": errOf(w.CompareAndSwap(*new(T), one[0], r.next(), 0))}.refused(rma.ErrType)
	}
	must(w.UnlockAll())
	r.barrier()
	same(w.mem, make([]T, 1), "the memory")
	w.free()
}
