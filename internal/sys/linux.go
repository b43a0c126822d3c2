//go:build linux && !portable

package sys

// SharedMemory says that processes of one host can map each other's memory.
const SharedMemory = true

// SendDelay is how long a process must live on for what it has sent to leave.
const SendDelay = 0
