package datatype

import (
	"unsafe"

	"github.com/onesided/onesided/internal/datatype/bulk"
)

// Bytes returns the memory of s. T must hold no pointers.
func Bytes[T any](s []T) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(s))), len(s)*int(unsafe.Sizeof(s[0])))
}

// One returns the memory of *v. T must hold no pointers.
func One[T any](v *T) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(v)), unsafe.Sizeof(*v))
}

// Slice returns the whole elements in b, or nil if there are none. T must hold no pointers, and b
// must be aligned for it.
func Slice[T any](b []byte) []T {
	size := unsafe.Sizeof(*(*T)(nil))
	if size == 0 || uintptr(len(b)) < size {
		return nil
	}
	return unsafe.Slice((*T)(unsafe.Pointer(unsafe.SliceData(b))), uintptr(len(b))/size)
}

// At returns element number i of [Slice], or nil if there is no such.
func At[T any](b []byte, i int) *T {
	size := unsafe.Sizeof(*(*T)(nil))
	if size == 0 || uintptr(i) >= uintptr(len(b))/size {
		return nil
	}
	return (*T)(unsafe.Add(unsafe.Pointer(unsafe.SliceData(b)), uintptr(i)*size))
}

// MaxAlign is the largest alignment that any element type needs on this machine.
const MaxAlign = int(unsafe.Alignof(complex128(0)))

// Size returns the bytes of a T, as a constant of each instance.
func Size[T any]() uintptr { return unsafe.Sizeof(*(*T)(nil)) }

// Address returns where b begins. That does not change once b is on the heap.
func Address(b []byte) uint64 { return uint64(uintptr(unsafe.Pointer(unsafe.SliceData(b)))) }

// Aligned reports whether b begins at a multiple of align, which is a power of two or 0.
func Aligned(b []byte, align int) bool { return Address(b)&uint64(max(align, 1)-1) == 0 }

// Borrow is [One] for a callee that the compiler cannot see, such as a [Kernel], and that keeps no
// reference: *v does not escape to the heap.
func Borrow[T any](v *T) []byte {
	hidden := uintptr(unsafe.Pointer(v))
	return unsafe.Slice(*(**byte)(unsafe.Pointer(&hidden)), unsafe.Sizeof(*v))
}

// Same reports whether *a and *b have the same bytes.
func Same[T any](a, b *T) bool {
	if unsafe.Sizeof(*a) == 8 {
		return *(*[8]byte)(unsafe.Pointer(a)) == *(*[8]byte)(unsafe.Pointer(b))
	}
	return string(One(a)) == string(One(b))
}

// Add64 adds *v to *dst and reports true, if their kind is a 64-bit integer or float. It is the
// commonest [Kernel], in a form that is inlined.
func Add64[T any](kind Kind, dst, v *T) bool {
	switch {
	case unsafe.Sizeof(*v) != 8:
		return false
	case kind == Int64 || kind == Uint64:
		*(*uint64)(unsafe.Pointer(dst)) += *(*uint64)(unsafe.Pointer(v))
	case kind == Float64:
		*(*float64)(unsafe.Pointer(dst)) += *(*float64)(unsafe.Pointer(v))
	default:
		return false
	}
	return true
}

// NewBytes returns n bytes that are aligned for any element type.
func NewBytes(n int) []byte { return make([]byte, n, max(n+7, n)&^7) }

// Overlap reports whether two slices share a byte.
func Overlap(a, b []byte) bool { return bulk.Overlap(a, b) }
