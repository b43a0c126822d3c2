// Package arch describes how a rank represents data.
package arch

// Descriptor is Open MPI's architecture word, bit for bit.
type Descriptor uint32
