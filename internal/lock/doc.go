// Package lock is the one protocol behind mutexes, reader-writer mutexes and epoch locks.
//
// A lock is a [Cell] in its home's memory: a word that names the owner, and a byte per rank that
// says what the rank waits for. Only a compare-and-swap of the word changes the owner. No step of
// the protocol waits, and no step needs the rank that took the step before it, so a rank may die
// anywhere: its home then takes [Cell.Evict] in its name. A rank that cannot reach the memory has
// its home take every step for it.
//
// A [Table] is the cells of one window. Each rank takes its steps through a [Client], and the home
// takes those of others through its [Server].
//
// Ordering: every access to a cell is a sequentially consistent atomic, or a completed verbs
// operation. The protocol needs that, as three of its races are settled by each side writing one
// location and then reading the other's: an offer against a withdrawal, an offer against a waiter
// that falls asleep, and a writer's claim against a reader's count.
package lock
