// Package lifetime tests, with processes, what comm.Local cannot show because it never unmaps memory:
// calls that race with Free, Close and Revoke, slices that outlive their windows, and the bounds on a
// rank's queues, mappings and descriptors.
package lifetime
