package sys

import "unsafe"

// IsWord reports whether mem is one aligned word, which a load reads whole.
func IsWord(mem []byte) bool {
	return uintptr(len(mem)) == unsafe.Sizeof(uintptr(0)) && uintptr(unsafe.Pointer(&mem[0]))%uintptr(len(mem)) == 0
}

// Refresh copies memory that others may be writing, which the race detector is not shown, and reports whether
// dst has changed. Later loads come after it.
//
//go:norace
func Refresh(dst, src []byte) (changed bool) {
	if IsWord(src) {
		word := *(*uintptr)(unsafe.Pointer(&src[0]))
		src = (*[unsafe.Sizeof(word)]byte)(unsafe.Pointer(&word))[:]
	}
	for i, b := range src {
		if dst[i] != b {
			dst[i], changed = b, true
		}
	}
	if changed {
		Fence()
	}
	return changed
}
