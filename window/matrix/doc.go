// Package matrix is a block-distributed matrix of float64, in the manner of Global Arrays.
//
// [New] cuts a matrix into a grid of blocks, at most one for each rank. Any rank can then get, put or
// accumulate any rectangular patch, whoever owns it, and the owners take no part. A patch costs one
// transfer for each owner that it touches, and the transfers overlap. The local side is a gonum
// [mat.Dense], or a view of one from its Slice method. [Matrix.Local] is the rank's own block, with
// no copy.
//
// # Completion
//
// There are no epochs to open. Get, Put, Accumulate and FetchAndOp are complete at the owners when
// they return. Accumulate and FetchAndOp are atomic, element by element, against each other. Any
// other write to an element must be ordered against all other uses of it: by [Matrix.Sync], or by a
// mutex or message where nobody uses Local.
//
// # Errors
//
// Errors are of type [*rma.Error]. A call with a bad argument changes nothing. A call that needs a
// failed rank returns [rma.ErrRankFailed], and may have moved the other owners' parts of its patch.
//
// Any goroutine may call any method. New, Sync and Free are collective calls on the communicator.
package matrix
