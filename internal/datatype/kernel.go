package datatype

import (
	"fmt"

	"github.com/onesided/onesided/internal/datatype/bulk"
	"github.com/onesided/onesided/rma"
)

// Kernel sets dst[i] = dst[i] op src[i] for the whole elements of src. dst is at least as long. Both
// are aligned for the element type, and they do not overlap.
//
// Min and Max are Go's min and max: a NaN in either operand gives a NaN, and -0 is less than +0.
// Under MinLoc and MaxLoc a NaN beats every number and ties with another NaN, and -0 ties with +0.
type Kernel func(dst, src []byte)

// kernelRow holds the kernels of one kind, by operator.
type kernelRow [rma.NoOp + 1]Kernel

var kernels = newKernels(vectors())

// Kernel returns the kernel of op. The error wraps [rma.ErrArg] if op is no operator, and
// [rma.ErrType] if it is not defined for the type.
func (t *Type) Kernel(op rma.Op) (Kernel, error) {
	if op <= rma.NoOp {
		if k := t.kernels[op]; k != nil {
			return k, nil
		}
	}
	return nil, t.refuse(op)
}

func (t *Type) refuse(op rma.Op) error {
	if op < rma.Sum || op > rma.NoOp {
		return fmt.Errorf("%w: %v is not an operator", rma.ErrArg, op)
	}
	return fmt.Errorf("%w: %v is not defined for %v", rma.ErrType, op, t)
}

// KernelOf returns the kernel of op for k, or nil if either is invalid or op is not defined for k.
func KernelOf(k Kind, op rma.Op) Kernel {
	if k >= kindCount || op > rma.NoOp {
		return nil
	}
	return kernels[k][op]
}

// newKernels returns every kernel. Each uses its loop in v, if there is one, for long operands.
func newKernels(v *vectorTable) [kindCount]kernelRow {
	table := [kindCount]kernelRow{
		Bool:       logicalKernels[uint8](),
		Int8:       integerKernels[int8](&v[Int8]),
		Int16:      integerKernels[int16](&v[Int16]),
		Int32:      integerKernels[int32](&v[Int32]),
		Int64:      integerKernels[int64](&v[Int64]),
		Uint8:      integerKernels[uint8](&v[Uint8]),
		Uint16:     integerKernels[uint16](&v[Uint16]),
		Uint32:     integerKernels[uint32](&v[Uint32]),
		Uint64:     integerKernels[uint64](&v[Uint64]),
		Float32:    floatKernels[float32](&v[Float32]),
		Float64:    floatKernels[float64](&v[Float64]),
		Complex64:  {rma.Sum: sum[complex64](v[Complex64][rma.Sum]), rma.Prod: prod[complex64](nil)},
		Complex128: {rma.Sum: sum[complex128](v[Complex128][rma.Sum]), rma.Prod: prodComplex128},
	}
	addLocKernels[int8](&table, Int8)
	addLocKernels[int16](&table, Int16)
	addLocKernels[int32](&table, Int32)
	addLocKernels[int64](&table, Int64)
	addLocKernels[uint8](&table, Uint8)
	addLocKernels[uint16](&table, Uint16)
	addLocKernels[uint32](&table, Uint32)
	addLocKernels[uint64](&table, Uint64)
	addLocKernels[float32](&table, Float32)
	addLocKernels[float64](&table, Float64)
	for k := range table {
		table[k][rma.Replace] = bulk.Copy
		table[k][rma.NoOp] = func(_, _ []byte) {}
	}
	return table
}

func logicalKernels[T integer]() kernelRow {
	return kernelRow{rma.LogicalAnd: logicalAnd[T], rma.LogicalOr: logicalOr[T], rma.LogicalXor: logicalXor[T]}
}

func integerKernels[T integer](v *vectorRow) kernelRow {
	row := logicalKernels[T]()
	row[rma.Sum], row[rma.Prod] = sum[T](v[rma.Sum]), prod[T](v[rma.Prod])
	row[rma.Min], row[rma.Max] = minimum[T](v[rma.Min]), maximum[T](v[rma.Max])
	row[rma.And], row[rma.Or], row[rma.Xor] = and[T](v[rma.And]), or[T](v[rma.Or]), xor[T](v[rma.Xor])
	return row
}

func floatKernels[T float32 | float64](v *vectorRow) kernelRow {
	return kernelRow{
		rma.Sum: sum[T](v[rma.Sum]), rma.Prod: prod[T](v[rma.Prod]),
		rma.Min: minimum[T](v[rma.Min]), rma.Max: maximum[T](v[rma.Max]),
	}
}

func addLocKernels[V ordered](table *[kindCount]kernelRow, value Kind) {
	table[value+toLoc] = kernelRow{rma.MinLoc: minLoc[V, int32], rma.MaxLoc: maxLoc[V, int32]}
	table[value+toLoc64] = kernelRow{rma.MinLoc: minLoc[V, int64], rma.MaxLoc: maxLoc[V, int64]}
}
