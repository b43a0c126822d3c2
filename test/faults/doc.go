// Package faults tests, with processes, what goes wrong short of a clean death: errors on one rank,
// deadlocks, collectives that differ, and ranks that are stopped, busy or short of descriptors.
// Partitions need root, and are in test/chaos and test/cluster.
package faults
