//go:build !race && !rmadebug

package conformance

import "github.com/onesided/onesided/rma"

type (
	celsius float32

	// padded has holes, and an odd number of words.
	padded struct {
		A int8
		B int32
		C [3]int16
	}
)

var moreSubjects = []subject{
	integers[int8]("int8"), integers[int16]("int16"), integers[uint16]("uint16"),
	integers[uint32]("uint32"), integers[uint64]("uint64"), wordSized(integers[int]("int")),
	floats[float32]("float32"), floats[celsius]("named-float32"),
	complexes[complex64]("complex64"), complexes[complex128]("complex128"),
	locations[int16]("loc-int16"), locations[float32]("loc-float32"),
	element[padded]{name: "padded-struct", value: func(h uint64) padded {
		return padded{int8(h), int32(h >> 8), [3]int16{int16(h >> 40), int16(h >> 48), 258}}
	}},
	triples(integers[uint16]("array")),
}

// triples are arrays of three elements, which are combined one by one.
func triples[T comparable](e element[T]) element[[3]T] {
	three := element[[3]T]{name: e.name, ops: map[rma.Op]func(a, b [3]T) [3]T{}}
	three.value = func(h uint64) [3]T { return [3]T{e.value(h), e.value(h >> 16), e.value(h >> 32)} }
	for op, f := range e.ops {
		three.ops[op] = func(a, b [3]T) [3]T { return [3]T{f(a[0], b[0]), f(a[1], b[1]), f(a[2], b[2])} }
	}
	return three
}

func complexes[T complex64 | complex128](name string) element[T] {
	value := func(h uint64) T { return T(complex(eighths[float64](h), eighths[float64](h>>10))) }
	factor := func(h uint64) T { return [...]T{-1, 1i, 2, -0.5i}[h%4] }
	return element[T]{name: name, value: value, factor: factor, ops: map[rma.Op]func(a, b T) T{
		rma.Sum:  func(a, b T) T { return a + b },
		rma.Prod: func(a, b T) T { return a * b },
	}}
}
