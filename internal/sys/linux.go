//go:build linux && !portable

package sys

// SharedMemory says that processes of one host can map each other's memory.
const SharedMemory = true
