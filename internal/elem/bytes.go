package elem

import "unsafe"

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
