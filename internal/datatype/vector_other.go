//go:build !(amd64 || arm64) || race

package datatype

// vectors returns no loops: all kernels are Go, which the race detector can see.
func vectors() *vectorTable { return new(vectorTable) }
