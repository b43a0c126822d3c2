//go:build !amd64 && !386

package sys

// Fence orders every earlier load and store before every later one. Go's atomics promise that only
// among themselves, and window memory is read and written plainly.
func Fence()
