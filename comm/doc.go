// Package comm starts a job's ranks, groups them in communicators, and moves messages between them.
//
// A program hands its body to [Main], and runs under rmarun, mpiexec, mpirun or srun; with no
// launcher it is a world of one rank. Tests use [Local], whose ranks are goroutines.
//
// # Elements
//
// Lengths count elements of T, which is any type without pointers. Sender and receiver must use the
// same type, or types made of one kind of number, such as [2]float64 and float64; anything else is
// [rma.ErrMismatch]. Byte order is converted. Between ranks of different word sizes, a type whose
// layout depends on the word size, such as int, is rma.ErrMismatch.
//
// # Messages
//
// Messages from one rank to another on one communicator are matched in the order in which they were
// sent. A message of up to 32 KiB leaves at once, while its receiver holds less than 256 KiB from
// this rank, counting 64 bytes extra for each. One of up to 256 KiB may leave at once too, and on
// one host so may 1 MiB from [Sendrecv]. Any other waits for its receive. So a slow receiver slows its
// senders, and a program must not rely on [Send] returning early.
//
// # Collectives
//
// Every rank of a communicator calls its collectives, constructors included, in the same order, with
// the same root and operator. They take O(log P) steps, except where every pair of ranks has much
// to exchange. Goroutines take turns at the collectives of one communicator; to run two at once,
// give each its own [Comm.Dup].
//
// A buffer of the wrong length on one rank is an error there, and on every rank whose result
// depends on it. Nobody hangs, and the communicator stays usable. So it is with a type or
// operator that differs. A wrong root or kind of call, or a type or operator that one rank refuses, is [rma.ErrMismatch] too, and may fail all later collectives.
// After an error, a buffer for results may be partly written.
//
// # Failures
//
// Every error is an [*rma.Error], but for that of [Local], which joins those of its ranks.
//
// A call that needs a dead rank returns [rma.ErrRankFailed], and so does every collective that
// begins once the death is known. One that is under way may succeed on some ranks only; a constructor
// never does. Messages between survivors go on. To recover, call [Comm.Revoke] to free the ranks that
// wait, and [Comm.Shrink] for a communicator of the survivors.
//
// A call that needs a rank which has closed the communicator returns [rma.ErrClosed]. Ranks that wait
// for each other get [rma.ErrDeadlock]. docs/failures.md has the details.
package comm
