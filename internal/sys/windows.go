//go:build windows

package sys

import (
	"errors"
	"net"
	"os"
	"syscall"
	"time"

	"golang.org/x/sys/windows"
)

// The errors of sockets that callers tell apart.
const (
	ErrRefused   = windows.WSAECONNREFUSED
	ErrNoRoute   = windows.WSAENETUNREACH
	ErrNoAddress = windows.WSAEADDRNOTAVAIL
)

// Shortages are the errors for want of descriptors, memory or ports.
var Shortages = []syscall.Errno{windows.WSAEMFILE, windows.WSAENOBUFS, ErrNoAddress}

// OpenFiles reports that there is no limit on descriptors.
func OpenFiles() (uint64, bool) { return 0, false }

// LockedMemory reports that there is no limit on locked memory.
func LockedMemory() (uint64, bool) { return 0, false }

// CPUTime is not measured here.
func CPUTime(bool) (time.Duration, error) { return 0, errors.ErrUnsupported }

// CheckRoom returns an error unless n more bytes could be committed.
func CheckRoom(n int) error {
	probe, err := windows.VirtualAlloc(0, uintptr(n), windows.MEM_RESERVE|windows.MEM_COMMIT, windows.PAGE_READWRITE)
	if err != nil {
		return err
	}
	return windows.VirtualFree(probe, 0, windows.MEM_RELEASE)
}

// LockFile takes, or else releases, a file's lock between processes. A lock keeps readers from its bytes, so
// it covers one far beyond the end.
func LockFile(f *os.File, take bool) error {
	at := &windows.Overlapped{OffsetHigh: 1 << 30}
	if take {
		return os.NewSyscallError("LockFileEx", windows.LockFileEx(windows.Handle(f.Fd()), windows.LOCKFILE_EXCLUSIVE_LOCK, 0, 1, 0, at))
	}
	return os.NewSyscallError("UnlockFileEx", windows.UnlockFileEx(windows.Handle(f.Fd()), 0, 1, 0, at))
}

// IsInheritedSocket reports false, as no launcher passes one on here.
func IsInheritedSocket(int) bool { return false }

// KeepOpen does nothing here.
func KeepOpen(net.Conn) {}

// HasBacklog reports whether a connection may be waiting at a listener.
func HasBacklog(net.Listener) bool { return true }
