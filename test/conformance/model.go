package conformance

import (
	"cmp"
	"slices"

	"github.com/onesided/onesided/rma"
)

// A model is a window whose operations happen one after another.
type model[T comparable] struct {
	element[T]
	memory [][]T // by rank
}

// A use is one access to an element in the current round.
type use struct {
	origin        int
	flushes       int    // how many the origin had made to this target before
	op            rma.Op // 0 unless the call accumulates
	reads, writes bool
}

// commutes reports whether u and a later use v give the same results in every order that MPI allows.
func (m *model[T]) commutes(u, v use) bool {
	rounds := m.factor != nil && (u.op == rma.Sum || u.op == rma.Prod)
	switch {
	case !u.writes && !v.writes:
		return true
	case u.origin == v.origin:
		return u.flushes < v.flushes || u.op != 0 && v.op != 0
	}
	return u.op == v.op && m.ops[u.op] != nil && !rounds && !u.reads && !v.reads
}

// plan applies those steps of a round that are legal, and returns them with the results to expect.
func (m *model[T]) plan(round Round) (actions []*action[T]) {
	uses := map[[2]int][]use{}  // by rank and index
	flushes := map[[2]int]int{} // by origin and target
	for i, step := range round.Steps {
		a := m.normalise(step, epoch(round.Epoch))
		var picked, places []int
		a.here, picked = a.Here.build(a.Dims)
		a.there, places = a.There.build(a.Dims)
		mem, pair := m.memory[a.Target], [2]int{a.Origin, a.Target}
		if len(mem) == 0 || span(places) > len(mem) {
			continue
		}
		a.Disp %= len(mem) - max(span(places), 1) + 1

		u := use{origin: a.Origin, flushes: flushes[pair], op: a.op}
		u.reads = a.Call != callPut && a.Call != callPutValue && a.Call != callAccumulate
		u.writes = a.Call != callGet && a.Call != callGetValue && a.op != rma.NoOp
		if slices.ContainsFunc(places, func(at int) bool {
			return slices.ContainsFunc(uses[[2]int{a.Target, a.Disp + at}], func(earlier use) bool { return !m.commutes(earlier, u) })
		}) {
			continue
		}

		a.src, a.dst = m.operands(a.op, span(picked), i, step.Disp), m.values(span(picked), i)
		a.wantSrc, a.wantDst = slices.Clone(a.src), slices.Clone(a.dst)
		for k, at := range places {
			key := [2]int{a.Target, a.Disp + at}
			uses[key] = append(uses[key], u)
			m.access(a, u, &mem[a.Disp+at], picked[k])
		}
		if a.Flush {
			flushes[pair]++
		}
		actions = append(actions, a)
	}
	return actions
}

// normalise fits a step to the number of ranks, the element type and the epoch.
func (m *model[T]) normalise(s Step, e epoch) *action[T] {
	s.Origin, s.Target, s.Flush = s.Origin%len(m.memory), s.Target%len(m.memory), s.Flush && e.passive()
	if s.Call == callCompareAndSwap && !m.swappable {
		s.Call = callFetchAndOp
	}
	if s.Call >= callPutValue {
		s.Dims, s.Layouts = [3]int{1, 1, 1}, false
	}
	if !s.Layouts {
		s.Here, s.There = Shape{}, Shape{}
	}
	var ops []rma.Op
	switch s.Call {
	case callAccumulate:
		ops = append(m.reductions(), rma.Replace)
	case callGetAccumulate, callFetchAndOp:
		ops = append(m.reductions(), rma.Replace, rma.NoOp)
	case callCompareAndSwap:
		ops = []rma.Op{rma.Replace}
	default:
		ops = []rma.Op{0}
	}
	return &action[T]{Step: s, op: ops[s.Op%len(ops)]}
}

// access applies a to one element of the window, and element i of a's buffers.
func (m *model[T]) access(a *action[T], u use, cell *T, i int) {
	if u.reads {
		a.wantDst[i] = *cell
	}
	if a.Call == callCompareAndSwap {
		if a.Op%3 != 2 {
			a.old = *cell
		}
		if a.old != *cell {
			return
		}
	}
	if u.writes {
		*cell = m.apply(cmp.Or(a.op, rma.Replace), *cell, a.src[i])
	}
}
