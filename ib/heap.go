//go:build ib

package ib

import "unsafe"

// The runtime promises to keep this function and its signature for outside packages. It has no
// public way to tell its heap from other memory, and weak.Make crashes on the latter.
//
//go:linkname findObject runtime.findObject
func findObject(p, refBase, refOff uintptr) (base uintptr, span unsafe.Pointer, index uintptr)

// onHeap reports whether mem is part of an object on Go's heap.
func onHeap(mem []byte) bool {
	base, _, _ := findObject(uintptr(unsafe.Pointer(unsafe.SliceData(mem))), 0, 0)
	return base != 0
}
