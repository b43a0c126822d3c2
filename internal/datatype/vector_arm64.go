//go:build !race

package datatype

import "github.com/onesided/onesided/rma"

// vectors returns the NEON loops, which every arm64 CPU can run.
func vectors() *vectorTable {
	v := &vectorTable{
		Int8: {rma.Sum: add8}, Uint8: {rma.Sum: add8},
		Int16: {rma.Sum: add16}, Uint16: {rma.Sum: add16},
		Int32: {rma.Sum: add32}, Uint32: {rma.Sum: add32},
		Int64: {rma.Sum: add64}, Uint64: {rma.Sum: add64},
		Float32: {rma.Sum: addFloat32}, Complex64: {rma.Sum: addFloat32},
		Float64: {rma.Sum: addFloat64}, Complex128: {rma.Sum: addFloat64},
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
func andBits(dst, src *byte, n int)
func orBits(dst, src *byte, n int)
func xorBits(dst, src *byte, n int)
func addFloat32(dst, src *byte, n int)
func addFloat64(dst, src *byte, n int)
