//go:build amd64 || 386

package sys

import "sync/atomic"

// Fence orders every earlier load and store before every later one. Any locked instruction does that
// on x86, for less than MFENCE, and this one is inlined.
func Fence() {
	var word atomic.Uint32
	word.Swap(0)
}
