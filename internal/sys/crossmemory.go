//go:build linux && !portable

package sys

import (
	"unsafe"

	"golang.org/x/sys/unix"
)

// CopyAcross copies one or two spans, in order, from another process or, with write, to it. It reports
// whether all was copied. The kernel allows it where it would allow ptrace. The thread keeps its P.
func CopyAcross(pid int, write bool, first, second Span) bool {
	var local [2]unix.Iovec
	var remote [2]unix.RemoteIovec
	count, size := 0, 0
	for _, s := range [...]Span{first, second} {
		if uint64(uintptr(s.Remote)) != s.Remote {
			return false
		}
		if len(s.Local) > 0 {
			local[count].Base, remote[count] = &s.Local[0], unix.RemoteIovec{Base: uintptr(s.Remote), Len: len(s.Local)}
			local[count].SetLen(len(s.Local))
			count, size = count+1, size+len(s.Local)
		}
	}
	call := uintptr(unix.SYS_PROCESS_VM_READV)
	if write {
		call = unix.SYS_PROCESS_VM_WRITEV
	}
	n, _, errno := unix.RawSyscall6(call, uintptr(pid), uintptr(unsafe.Pointer(&local)), uintptr(count), uintptr(unsafe.Pointer(&remote)), uintptr(count), 0)
	return errno == 0 && int(n) == size
}
