// Package docs tests README.md, docs/*.md and examples/README.md: their Go compiles, and their
// relative links resolve.
//
// A fenced block of Go is a whole file, some declarations, or some statements of a function that
// returns an error. The last two kinds need no imports, may leave variables unused, and may use or
// shadow the names in testdata/prelude.go. So may the code in a table's column that is headed "Go".
//
// With the build tag mpi, the C program of the porting guide is built and run too, by MPICH.
package docs
