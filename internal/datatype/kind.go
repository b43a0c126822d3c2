package datatype

import (
	"strconv"
	"unsafe"

	"github.com/onesided/onesided/rma"
)

// Kind is what an [rma.Op] sees of a type. Its values travel on the wire and must not change.
type Kind uint8

// The kinds. Go's int, uint and uintptr, and named types, have the kind of their representation.
const (
	Opaque Kind = iota // structs and arrays
	Bool
	Int8
	Int16
	Int32
	Int64
	Uint8
	Uint16
	Uint32
	Uint64
	Float32
	Float64
	Complex64
	Complex128
	LocInt8
	LocInt16
	LocInt32
	LocInt64
	LocUint8
	LocUint16
	LocUint32
	LocUint64
	LocFloat32
	LocFloat64
	// Those of rma.Loc64 follow, in the same order.
	kindCount = LocFloat64 + 1 + (Float64 - Int8 + 1)
)

// toLoc, added to an integer or float kind, gives the kind of its rma.Loc.
const toLoc = LocInt8 - Int8

// toLoc64 does so for rma.Loc64.
const toLoc64 = LocFloat64 + 1 - Int8

var kindNames = [...]string{
	"opaque", "bool", "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64",
	"float32", "float64", "complex64", "complex128",
}

// wideLoc is the size of a pair of which one half has 8 bytes: 16 on 64-bit targets, 12 on 32-bit ones.
const wideLoc = uint8(unsafe.Sizeof(rma.Loc[int64]{}))

var kindSizes = [256]uint8{
	Bool: 1,
	Int8: 1, Int16: 2, Int32: 4, Int64: 8,
	Uint8: 1, Uint16: 2, Uint32: 4, Uint64: 8,
	Float32: 4, Float64: 8, Complex64: 8, Complex128: 16,
	LocInt8: 8, LocInt16: 8, LocInt32: 8, LocInt64: wideLoc,
	LocUint8: 8, LocUint16: 8, LocUint32: 8, LocUint64: wideLoc,
	LocFloat32: 8, LocFloat64: wideLoc,
	Int8 + toLoc64: wideLoc, wideLoc, wideLoc, 16, wideLoc, wideLoc, wideLoc, 16, wideLoc, 16,
}

// Size returns the bytes of one element on this machine, or 0 for Opaque or an invalid kind.
func (k Kind) Size() int { return int(kindSizes[k]) }

// Comparable reports whether compare-and-swap takes the kind: integers and bools.
func (k Kind) Comparable() bool { return Bool <= k && k <= Uint64 }

// String returns Go's name for the kind's plainest type.
func (k Kind) String() string {
	switch {
	case k < LocInt8:
		return kindNames[k]
	case k > LocFloat64 && k < kindCount:
		return "Loc64[" + kindNames[k-toLoc64] + "]"
	case k < kindCount:
		return "Loc[" + kindNames[k-toLoc] + "]"
	}
	return "Kind(" + strconv.Itoa(int(k)) + ")"
}
