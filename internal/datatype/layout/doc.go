// Package layout picks elements out of a buffer, as MPI's derived datatypes do. It copies between
// such selections, and describes parts of them for the wire.
//
// A [Layout] counts in elements and knows no type; a [Unit] says where the bytes of an element are.
// The constructors are documented in package rma, which exports them.
package layout
