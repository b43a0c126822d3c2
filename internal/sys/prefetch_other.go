//go:build !amd64 && !arm64

package sys

import "unsafe"

// PrefetchForWrite asks for the cache lines of count > 0 addresses, step bytes apart from the first on. It never faults.
func PrefetchForWrite(unsafe.Pointer, int, int) {}
