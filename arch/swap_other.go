//go:build !amd64 || race

package arch

// swapVector leaves every byte to the Go loops, which the race detector can see.
func swapVector(_, _ []byte, _ int) int { return 0 }
