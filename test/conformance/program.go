package conformance

import (
	"fmt"
	"math/rand/v2"
	"slices"

	"github.com/onesided/onesided/comm"
	"github.com/onesided/onesided/rma"
	"github.com/onesided/onesided/window"
)

// A Program is a sequence of epochs and operations on one window, in plain numbers. It runs on any
// number of ranks: ranks and displacements wrap round, and a step is dropped if it does not fit the
// window or would conflict with an earlier one in MPI's sense.
type Program struct {
	Element int
	Flavor  int
	Lengths []int // of each rank's part
	Rounds  []Round
}

// A Round is one epoch of all ranks.
type Round struct {
	Epoch int
	Store bool // ranks overwrite some of their own memory first
	Steps []Step
}

// A Step is one call.
type Step struct {
	Call, Op             int
	Origin, Target, Disp int
	Dims                 [3]int
	Here, There          Shape
	Layouts              bool // use the call's layout form
	Request              bool // use the form that returns a request, or completes at the flush
	Flush                bool // flush after it, if the epoch is passive
}

// The calls.
const (
	callPut = iota
	callGet
	callAccumulate
	callGetAccumulate
	callPutValue
	callGetValue
	callFetchAndOp
	callCompareAndSwap
	callCount
)

// NewProgram makes a program from choices. choose(n) returns a number from 0 to n-1; smaller
// numbers make simpler programs.
func NewProgram(choose func(n int) int) Program {
	flip := func() bool { return choose(2) == 1 }
	shape := func() Shape { return Shape{choose(shapeKinds), [3]int{choose(3), choose(2), choose(2)}} }
	stretch := []int{1, 1, 9, 150}[choose(4)]
	step := func(int) Step {
		return Step{
			Call: choose(callCount), Op: choose(60),
			Origin: choose(5), Target: choose(5), Disp: choose(40 * stretch),
			Dims: [3]int{1 + choose(2), 1 + choose(3), (1 + choose(4*stretch+1)) % (4*stretch + 1)},
			Here: shape(), There: shape(), Layouts: flip(), Request: flip(), Flush: choose(4) == 3,
		}
	}
	return Program{
		Element: choose(len(subjects)),
		Flavor:  choose(int(flavorCount)),
		Lengths: fill(5, func(int) int { return (100 - choose(11)*10) * stretch }),
		Rounds: fill(1+choose(6), func(int) Round {
			return Round{Epoch: choose(int(epochCount)), Store: flip(), Steps: fill(1+choose(40), step)}
		}),
	}
}

// Run runs the program on all ranks, and compares each result, and the memory after each round, with
// those of a sequential model.
func (p Program) Run(world *comm.Comm) error {
	return catch(func() { p.run(newRig(world, Options{})) })
}

func (p Program) run(r *rig) {
	flavor(p.Flavor).within(r, func(r *rig, f flavor) {
		s := subjects[p.Element]
		if !s.fits(r) {
			s = subjects[0]
		}
		label(fmt.Sprintf("%v in %v", s, f), func() { s.runProgram(r, f, p) })
	})
}

func seededPrograms(r *rig, f flavor) {
	for i := range r.scale(4, len(subjects)) {
		p := NewProgram(rand.New(rand.NewPCG(r.Seed, mix(int(f), i))).IntN)
		p.Flavor = int(f)
		label(fmt.Sprint("program ", i, " of seed ", r.Seed), func() { p.run(r) })
	}
}

func (e element[T]) runProgram(r *rig, f flavor, p Program) {
	m := &model[T]{element: e, memory: fill(r.n, func(rank int) []T { return make([]T, p.Lengths[rank%len(p.Lengths)]) })}
	w := expose[T](r, f, len(m.memory[r.me]))
	for i, round := range p.Rounds {
		kind := epoch(round.Epoch)
		label(fmt.Sprintf("round %d, %v", i, kind), func() {
			if round.Store || i == 0 {
				for rank, mem := range m.memory {
					copy(mem, e.values(len(mem)/(1+i), rank, i))
				}
				copy(w.mem, m.memory[r.me][:len(w.mem)/(1+i)])
			}
			actions := slices.DeleteFunc(m.plan(round), func(a *action[T]) bool { return a.Origin != r.me })
			w.visit(r, kind, func(target int) {
				for _, a := range actions {
					if a.Target == target {
						label(fmt.Sprintf("%+v", a.Step), func() { a.issue(w) })
					}
				}
			})
			for _, a := range actions {
				label(fmt.Sprintf("%+v", a.Step), a.check)
			}
			same(w.mem, m.memory[r.me], "the local memory")
		})
	}
	w.free()
}

// An action is a step that the model has accepted, with its buffers.
type action[T comparable] struct {
	Step
	op          rma.Op
	here, there rma.Layout
	src, dst    []T
	old         T // what CompareAndSwap expects
	wantSrc     []T
	wantDst     []T
	request     *rma.Request
}

func (a *action[T]) issue(w *exposure[T]) {
	if a.Call >= callPutValue {
		must(a.issueValue(w.Window, w.at(a.Target, a.Disp)))
	} else {
		a.request = got(a.issueSlice(w.Window, w.at(a.Target, a.Disp)))
	}
	if a.Flush {
		must(w.Flush(a.Target))
		a.check()
	}
}

func (a *action[T]) issueValue(w *window.Window[T], disp int) (err error) {
	switch {
	case a.Call == callPutValue:
		err = w.PutValue(a.src[0], a.Target, disp)
	case a.Call == callGetValue:
		a.dst[0], err = w.GetValue(a.Target, disp)
	case a.Call == callFetchAndOp && a.Request:
		err = w.FetchAndOpInto(&a.dst[0], a.src[0], a.Target, disp, a.op)
	case a.Call == callFetchAndOp:
		a.dst[0], err = w.FetchAndOp(a.src[0], a.Target, disp, a.op)
	case a.Request:
		err = w.CompareAndSwapInto(&a.dst[0], a.old, a.src[0], a.Target, disp)
	default:
		a.dst[0], err = w.CompareAndSwap(a.old, a.src[0], a.Target, disp)
	}
	return err
}

func (a *action[T]) issueSlice(w *window.Window[T], disp int) (*rma.Request, error) {
	type form struct {
		call             int
		layouts, request bool
	}
	switch (form{a.Call, a.Layouts, a.Request}) {
	case form{callPut, false, false}:
		return nil, w.Put(a.src, a.Target, disp)
	case form{callPut, false, true}:
		return w.RPut(a.src, a.Target, disp)
	case form{callPut, true, false}:
		return nil, w.PutLayout(a.src, a.here, a.Target, disp, a.there)
	case form{callPut, true, true}:
		return w.RPutLayout(a.src, a.here, a.Target, disp, a.there)
	case form{callGet, false, false}:
		return nil, w.Get(a.dst, a.Target, disp)
	case form{callGet, false, true}:
		return w.RGet(a.dst, a.Target, disp)
	case form{callGet, true, false}:
		return nil, w.GetLayout(a.dst, a.here, a.Target, disp, a.there)
	case form{callGet, true, true}:
		return w.RGetLayout(a.dst, a.here, a.Target, disp, a.there)
	case form{callAccumulate, false, false}:
		return nil, w.Accumulate(a.src, a.Target, disp, a.op)
	case form{callAccumulate, false, true}:
		return w.RAccumulate(a.src, a.Target, disp, a.op)
	case form{callAccumulate, true, false}:
		return nil, w.AccumulateLayout(a.src, a.here, a.Target, disp, a.there, a.op)
	case form{callAccumulate, true, true}:
		return w.RAccumulateLayout(a.src, a.here, a.Target, disp, a.there, a.op)
	case form{callGetAccumulate, false, false}:
		return nil, w.GetAccumulate(a.dst, a.src, a.Target, disp, a.op)
	case form{callGetAccumulate, false, true}:
		return w.RGetAccumulate(a.dst, a.src, a.Target, disp, a.op)
	case form{callGetAccumulate, true, false}:
		return nil, w.GetAccumulateLayout(a.dst, a.here, a.src, a.here, a.Target, disp, a.there, a.op)
	}
	return w.RGetAccumulateLayout(a.dst, a.here, a.src, a.here, a.Target, disp, a.there, a.op)
}

// check compares the buffers of a completed action with the model's.
func (a *action[T]) check() {
	must(a.request.Wait(forever))
	same(a.src, a.wantSrc, "the source")
	same(a.dst, a.wantDst, "the result")
}
