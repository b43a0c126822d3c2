// Package datatype turns a Go element type into what byte-oriented code needs to know about it: its
// size, a hash that ranks compare, a plan to change its byte order, and a kernel for each operator.
//
// Generic entry points call [Of] and [Bytes]; everything below them works on bytes and a [Type].
package datatype
