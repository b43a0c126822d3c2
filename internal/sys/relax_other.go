//go:build !amd64 && !arm64

package sys

// Relax tells the processor that the caller spins.
func Relax() {}
