// Package mutex provides mutexes that exclude the goroutines of all the ranks of a communicator.
//
// All ranks [Create] a group together, and each says how many mutexes it hosts. As in MPICH's
// MPIX_Mutex, a mutex is an array at its home rank with one byte per rank that says "waiting";
// beside it is a word that says who owns it. Unlock hands over to the next waiting rank after its
// own, so a waiter is passed at most once by each other rank. The home need make no call.
//
// An Unlock happens before the next Lock returns. It completes this rank's operations in passive epochs,
// so the next holder sees what this one has put.
//
// If a holder dies, every rank gets [ErrOwnerDied] until one has repaired the data in
// [Mutex.Recover]. A dead waiter or reader is skipped. If the home dies, its mutexes move to another
// rank. Holders and waiters carry on; a mutex that no survivor held needs Recover, as the dead rank may have.
//
// [Keyed] has a mutex for each key, and [LockAll] takes several at once. [Cond] and [Semaphore] wait for more than a mutex.
package mutex
