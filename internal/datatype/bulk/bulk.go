// Package bulk copies long runs of bytes as fast as C's memcpy.
package bulk

import (
	"fmt"
	"os"
	"sync"
	"unsafe"
)

// From 1 MiB on, the built-in copy of amd64 writes past the caches. That is slower by half while the
// operands fit in the last-level cache, so such copies are made in pieces.
const (
	least = 1 << 10 // for a copy to be worth a choice
	long  = 1 << 20
	piece = 256 << 10
)

// ShortestAligned is the length from which a copy gains if its operands begin at the same place in a cache line. It then
// overwrites whole lines without fetching them, which halves its time where another core has read them.
const ShortestAligned = 5 << 10

// Skew returns how far into a cache line a copy of src is best begun. It is a multiple of 8.
func Skew(src []byte) int {
	if len(src) < ShortestAligned {
		return 0
	}
	return int(uintptr(unsafe.Pointer(&src[0])) & 56)
}

// most is the longest copy whose operands are taken to fit, beside those of another core.
var most = sync.OnceValue(func() int {
	var kib int
	size, _ := os.ReadFile("/sys/devices/system/cpu/cpu0/cache/index3/size") // not every kernel tells
	_, _ = fmt.Sscanf(string(size), "%dK", &kib)
	return min(max(kib/4, 4<<10), 16<<10) << 10
})

// Copy copies min(len(dst), len(src)) bytes, which may overlap. It is inlined, so that a short copy
// costs one comparison more than the built-in one.
func Copy(dst, src []byte) {
	if len(src) < least {
		copy(dst, src)
	} else {
		copyLong(dst, src)
	}
}

func copyLong(dst, src []byte) {
	n := min(len(dst), len(src))
	ahead := uintptr(unsafe.Pointer(unsafe.SliceData(dst))) - uintptr(unsafe.Pointer(unsafe.SliceData(src)))
	switch {
	case n < least || ahead < uintptr(n) || -ahead < uintptr(n) || n >= long && n > most():
		copy(dst, src)
	case copyWide(&dst[0], &src[0], n):
	default:
		for done := 0; done < n; done += piece {
			copy(dst[done:n], src[done:min(done+piece, n)])
		}
	}
}

// Bytes returns the memory of s. T must hold no pointers.
func Bytes[T any](s []T) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(s))), len(s)*int(unsafe.Sizeof(s[0])))
}

// Overlap reports whether two slices share a byte.
func Overlap(a, b []byte) bool {
	ahead := uintptr(unsafe.Pointer(unsafe.SliceData(a))) - uintptr(unsafe.Pointer(unsafe.SliceData(b)))
	return len(a) > 0 && len(b) > 0 && (ahead < uintptr(len(b)) || -ahead < uintptr(len(a)))
}
