//go:build !race

package bulk

import (
	"unsafe"

	"github.com/onesided/onesided/internal/sys"
)

// longestInL1 is the longest copy whose operands fit in the first-level cache.
const longestInL1 = 20 << 10

// copyWide copies n bytes between places that are apart, if the CPU has a faster way than the built-in one.
func copyWide(dst, src *byte, n int) bool {
	switch {
	case !sys.WideVectors:
		return false
	case n >= ShortestAligned && (uintptr(unsafe.Pointer(dst))-uintptr(unsafe.Pointer(src)))%64 == 0: // else some CPUs take many times as long
		copyString(dst, src, n)
	case n <= longestInL1:
		copyVectors(dst, src, n)
	default:
		return false
	}
	return true
}

//go:noescape
func copyVectors(dst, src *byte, n int)

//go:noescape
func copyString(dst, src *byte, n int)
