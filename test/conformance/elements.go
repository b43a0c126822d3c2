package conformance

import (
	"cmp"
	"slices"

	"github.com/onesided/onesided/arch"
	"github.com/onesided/onesided/rma"
)

// An element is the model of an element type: how to make its values, and what each op does to them.
type element[T comparable] struct {
	name  string
	value func(h uint64) T
	ops   map[rma.Op]func(old, operand T) T // without Replace and NoOp

	factor    func(h uint64) T // if set, the operands of Prod, whose products need no rounding
	swappable bool             // CompareAndSwap takes it
	wordSized bool             // its layout differs between 32- and 64-bit ranks
}

// A subject is an element of any type.
type subject interface {
	String() string
	fits(r *rig) bool
	checkCollectives(r *rig)
	checkWindow(r *rig)
	checkRefusals(r *rig)
	runProgram(r *rig, f flavor, p Program)
}

type (
	// particle has leaves of every width, and the same offsets on all architectures.
	particle struct {
		Mass  float64
		Pos   [3]float32
		ID    int32
		Phase complex64
		State struct {
			Flags uint16
			Live  bool
			Kind  int8
			Hits  uint32
		}
	}
)

func newParticle(h uint64) (p particle) {
	p.Mass, p.ID, p.Phase = float64(h>>12), int32(h), complex(eighths[float32](h), 1.5)
	p.Pos = [3]float32{float32(uint16(h)), eighths[float32](h >> 8), -3}
	p.State.Flags, p.State.Live, p.State.Kind, p.State.Hits = uint16(h>>8), h&1 == 0, int8(h>>3), uint32(h>>20)
	return p
}

// subjects has one type of each kind. Each takes a second to compile, so moreSubjects has the others.
var subjects = slices.Concat([]subject{
	integers[int64]("int64"), floats[float64]("float64"), integers[int32]("int32"), integers[uint8]("uint8"),
	element[bool]{name: "bool", swappable: true, value: func(h uint64) bool { return h&4 == 0 },
		ops: map[rma.Op]func(a, b bool) bool{
			rma.LogicalAnd: func(a, b bool) bool { return a && b },
			rma.LogicalOr:  func(a, b bool) bool { return a || b },
			rma.LogicalXor: func(a, b bool) bool { return a != b },
		}},
	wordSized(locations[float64]("loc-float64")),
	element[particle]{name: "struct", value: newParticle},
}, moreSubjects)

func wordSized[T comparable](e element[T]) element[T] {
	e.wordSized = true
	return e
}

func integers[T int | int8 | int16 | int32 | int64 | uint8 | uint16 | uint32 | uint64](name string) element[T] {
	truth := map[bool]T{true: 1}
	value := func(h uint64) T {
		if h%5 == 0 {
			return 0
		}
		return T(h)
	}
	return element[T]{name: name, value: value, swappable: true, ops: map[rma.Op]func(a, b T) T{
		rma.Sum:        func(a, b T) T { return a + b },
		rma.Prod:       func(a, b T) T { return a * b },
		rma.Min:        func(a, b T) T { return min(a, b) },
		rma.Max:        func(a, b T) T { return max(a, b) },
		rma.And:        func(a, b T) T { return a & b },
		rma.Or:         func(a, b T) T { return a | b },
		rma.Xor:        func(a, b T) T { return a ^ b },
		rma.LogicalAnd: func(a, b T) T { return truth[a != 0 && b != 0] },
		rma.LogicalOr:  func(a, b T) T { return truth[a != 0 || b != 0] },
		rma.LogicalXor: func(a, b T) T { return truth[(a != 0) != (b != 0)] },
	}}
}

// eighths returns numbers whose sums need no rounding, so that their order does not matter.
func eighths[T ~float32 | ~float64](h uint64) T { return T(int(h%1024)-512) / 8 }

func floats[T ~float32 | ~float64](name string) element[T] {
	factor := func(h uint64) T { return [...]T{1, -1, 2, -0.5}[h%4] }
	return element[T]{name: name, value: eighths[T], factor: factor, ops: map[rma.Op]func(a, b T) T{
		rma.Sum:  func(a, b T) T { return a + b },
		rma.Prod: func(a, b T) T { return a * b },
		rma.Min:  func(a, b T) T { return min(a, b) },
		rma.Max:  func(a, b T) T { return max(a, b) },
	}}
}

func locations[V int16 | float32 | float64](name string) element[rma.Loc[V]] {
	type loc = rma.Loc[V]
	best := func(sign int) func(a, b loc) loc {
		return func(a, b loc) loc {
			if cmp.Or(sign*cmp.Compare(a.Value, b.Value), cmp.Compare(a.Index, b.Index)) <= 0 {
				return a
			}
			return b
		}
	}
	value := func(h uint64) loc { return loc{Value: V(int(h%5) - 2), Index: int32(h >> 40)} } // many ties
	return element[loc]{name: name, value: value, ops: map[rma.Op]func(a, b loc) loc{rma.MinLoc: best(1), rma.MaxLoc: best(-1)}}
}

func (e element[T]) String() string { return e.name }

// fits reports whether all ranks lay the type out alike.
func (e element[T]) fits(r *rig) bool { return !e.wordSized || !r.mixed(arch.Long64) }

// reductions lists, in order, the ops that a collective takes for the type.
func (e element[T]) reductions() (ops []rma.Op) {
	for op := rma.Sum; op < rma.Replace; op++ {
		if e.ops[op] != nil {
			ops = append(ops, op)
		}
	}
	return ops
}

// operands returns n values for op that depend on keys.
func (e element[T]) operands(op rma.Op, n int, keys ...int) []T {
	value, seed := e.value, int(mix(keys...)>>40)
	if op == rma.Prod && e.factor != nil {
		value = e.factor
	}
	return fill(n, func(i int) T { return value(mix(seed, i)) })
}

func (e element[T]) values(n int, keys ...int) []T { return e.operands(rma.Replace, n, keys...) }

func (e element[T]) apply(op rma.Op, old, operand T) T {
	switch op {
	case rma.Replace:
		return operand
	case rma.NoOp:
		return old
	}
	return e.ops[op](old, operand)
}

func (e element[T]) combine(op rma.Op, old, operands []T) []T {
	return fill(len(old), func(i int) T { return e.apply(op, old[i], operands[i]) })
}
