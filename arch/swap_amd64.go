//go:build !race

package arch

import "golang.org/x/sys/cpu"

// shuffles holds the VPSHUFB pattern for units of 2, 4 and 8 bytes, at index unit/4.
var shuffles = [3][16]byte{
	{1, 0, 3, 2, 5, 4, 7, 6, 9, 8, 11, 10, 13, 12, 15, 14},
	{3, 2, 1, 0, 7, 6, 5, 4, 11, 10, 9, 8, 15, 14, 13, 12},
	{7, 6, 5, 4, 3, 2, 1, 0, 15, 14, 13, 12, 11, 10, 9, 8},
}

// swapVector swaps a prefix of src and returns its length.
func swapVector(dst, src []byte, unit int) int {
	n := len(src) &^ 31
	if n == 0 || !cpu.X86.HasAVX2 {
		return 0
	}
	// Assembly cannot be preempted, so it runs for a bounded time.
	const piece = 1 << 20
	for done := 0; done < n; done += piece {
		shuffleAVX2(&dst[done], &src[done], min(n-done, piece), &shuffles[unit/4])
	}
	return n
}

// shuffleAVX2 permutes each 16 of n bytes by pattern. n is a multiple of 32.
//
//go:noescape
func shuffleAVX2(dst, src *byte, n int, pattern *[16]byte)
