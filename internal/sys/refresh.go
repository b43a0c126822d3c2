package sys

import "unsafe"

// IsWord reports whether mem is at most a word, and so aligned that one load reads it whole.
func IsWord(mem []byte) bool {
	n := uintptr(len(mem))
	return n <= unsafe.Sizeof(n) && n&(n-1) == 0 && uintptr(unsafe.Pointer(&mem[0]))&(n-1) == 0
}

// Refresh copies memory that others may be writing, which the race detector is not shown, and reports whether
// dst has changed. Later loads come after it.
//
//go:norace
func Refresh(dst, src []byte) (changed bool) {
	var word uint64
	if from, to := unsafe.Pointer(&src[0]), unsafe.Pointer(&word); len(src) > 1 && IsWord(src) {
		switch len(src) {
		case 2:
			*(*uint16)(to) = *(*uint16)(from)
		case 4:
			*(*uint32)(to) = *(*uint32)(from)
		default:
			word = *(*uint64)(from)
		}
		src = (*[8]byte)(to)[:len(src)]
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
