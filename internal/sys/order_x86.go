//go:build (amd64 || 386) && !race

package sys

import (
	"sync/atomic"
	"unsafe"
)

// StoreRelease stores value after every earlier load and store; later loads may pass it. Any store
// does that on x86, and Go's compiler keeps stores in order.
func StoreRelease(word *atomic.Uint32, value uint32) { *(*uint32)(unsafe.Pointer(word)) = value }
