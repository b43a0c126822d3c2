//go:build !race

package datatype

import (
	"golang.org/x/sys/cpu"

	"github.com/onesided/onesided/internal/sys"
	"github.com/onesided/onesided/rma"
)

var hasWide = sys.WideVectors //nolint:unused // the assembly does

// vectors returns the AVX2 loops, if the CPU can run them.
func vectors() *vectorTable {
	if !cpu.X86.HasAVX2 {
		return new(vectorTable)
	}
	v := &vectorTable{
		Int8:       {rma.Sum: add8, rma.Min: minInt8, rma.Max: maxInt8},
		Int16:      {rma.Sum: add16, rma.Prod: mul16, rma.Min: minInt16, rma.Max: maxInt16},
		Int32:      {rma.Sum: add32, rma.Prod: mul32, rma.Min: minInt32, rma.Max: maxInt32},
		Int64:      {rma.Sum: add64, rma.Min: minInt64, rma.Max: maxInt64},
		Uint8:      {rma.Sum: add8, rma.Min: minUint8, rma.Max: maxUint8},
		Uint16:     {rma.Sum: add16, rma.Prod: mul16, rma.Min: minUint16, rma.Max: maxUint16},
		Uint32:     {rma.Sum: add32, rma.Prod: mul32, rma.Min: minUint32, rma.Max: maxUint32},
		Uint64:     {rma.Sum: add64},
		Float32:    {rma.Sum: addFloat32, rma.Prod: mulFloat32, rma.Min: minFloat32, rma.Max: maxFloat32},
		Float64:    {rma.Sum: addFloat64, rma.Prod: mulFloat64, rma.Min: minFloat64, rma.Max: maxFloat64},
		Complex64:  {rma.Sum: addFloat32},
		Complex128: {rma.Sum: addFloat64},
	}
	for k := Int8; k <= Uint64; k++ {
		v[k][rma.And], v[k][rma.Or], v[k][rma.Xor] = andBits, orBits, xorBits
	}
	return v
}

func add8(dst, src *byte, n int)
func add16(dst, src *byte, n int)
func add32(dst, src *byte, n int)
func add64(dst, src *byte, n int)
func mul16(dst, src *byte, n int)
func mul32(dst, src *byte, n int)
func minInt8(dst, src *byte, n int)
func minInt16(dst, src *byte, n int)
func minInt32(dst, src *byte, n int)
func minUint8(dst, src *byte, n int)
func minUint16(dst, src *byte, n int)
func minUint32(dst, src *byte, n int)
func maxInt8(dst, src *byte, n int)
func maxInt16(dst, src *byte, n int)
func maxInt32(dst, src *byte, n int)
func maxUint8(dst, src *byte, n int)
func maxUint16(dst, src *byte, n int)
func maxUint32(dst, src *byte, n int)
func andBits(dst, src *byte, n int)
func orBits(dst, src *byte, n int)
func xorBits(dst, src *byte, n int)
func addFloat32(dst, src *byte, n int)
func addFloat64(dst, src *byte, n int)
func mulFloat32(dst, src *byte, n int)
func mulFloat64(dst, src *byte, n int)
func minInt64(dst, src *byte, n int)
func maxInt64(dst, src *byte, n int)
func minFloat32(dst, src *byte, n int)
func minFloat64(dst, src *byte, n int)
func maxFloat32(dst, src *byte, n int)
func maxFloat64(dst, src *byte, n int)
