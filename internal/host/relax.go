//go:build amd64 || arm64

package host

// Relax tells the processor that the caller spins.
func Relax()
