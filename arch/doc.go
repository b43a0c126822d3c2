// Package arch describes how a rank represents data, and converts between two representations.
//
// A [Descriptor] is one 32-bit word: the byte order, the size of a C long, and the formats of the
// C types that differ between machines. Ranks exchange their words at start-up. Where two of them
// differ in byte order, [Swap16], [Swap32] and [Swap64] convert the data that passes between them.
//
// The package uses no cgo: [Local] knows the C ABI of each of Go's Linux targets.
package arch
