//go:build linux && !portable

package sys

import (
	"syscall"
	_ "unsafe" // for linkname
)

// The runtime keeps these two for programs outside it; see go.dev/issue/67401.

//go:linkname entersyscallblock runtime.entersyscallblock
func entersyscallblock()

//go:linkname exitsyscall runtime.exitsyscall
func exitsyscall()

// Block is syscall.Syscall6 for a call that is likely to sleep, and gives up its processor at once.
// Otherwise the runtime's monitor takes it, and then wakes every 20 µs for a while, on a core that a rank needs.
//
//go:uintptrescapes
//go:nosplit
//go:norace
func Block(call, a, b, c, d uintptr) (result uintptr, errno syscall.Errno) {
	entersyscallblock()
	result, _, errno = syscall.RawSyscall6(call, a, b, c, d, 0, 0)
	exitsyscall()
	return result, errno
}
