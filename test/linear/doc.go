// Package linear records the calls that real processes make on mutexes, reader-writer mutexes and
// atomics, and has porcupine check that each history is linearizable.
package linear
