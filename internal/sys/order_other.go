//go:build (!amd64 && !386) || race

package sys

import "sync/atomic"

// StoreRelease stores value after every earlier load and store; later loads may pass it.
func StoreRelease(word *atomic.Uint32, value uint32) { word.Store(value) }
