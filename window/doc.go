// Package window is one-sided memory access: a rank exposes memory, and the others read, write and
// update it with no call on its side. It follows the one-sided chapter of MPI-4.1.
//
// A [Window] is made by all ranks of a communicator together. Operations start inside an epoch,
// which [Window.Fence], [Window.Start], [Window.Lock] or [Window.LockAll] opens, and are complete
// when it ends or is flushed. An operation is complete locally when its buffers are the caller's
// again, and remotely when the target's memory has changed; docs/memory-model.md has the rules.
//
// Lengths and displacements count elements of T, which is any type without pointers. Any call may
// come from any goroutine; epochs belong to the rank. Misuse returns an *rma.Error, touches no
// memory and leaves the window usable. comm.ProcNull is a valid target, and nothing happens there.
//
// # Limits
//
// An element of more than 16 KiB can be put and got, but not accumulated, and not moved between
// byte orders: that is rma.ErrUnsupported. A window has at most 65,536 notification slots, and its
// memory is aligned to at most 4,096 bytes.
//
// If Create is given a slice of another window, that window must outlive the new one.
//
// A rank maps shared memory in pieces: one for each 16 MiB of a rank's small windows and blocks, which
// lie apart in three classes of size, and one for each that is larger than 2 MiB. With 12,288 pieces it reaches further memory of its peers by
// messages, and with 16,384 its own allocations are rma.ErrNoMemory.
package window
