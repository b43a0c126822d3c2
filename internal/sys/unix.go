//go:build unix

package sys

import (
	"errors"
	"io"
	"net"
	"os"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// The errors of sockets that callers tell apart.
const (
	ErrRefused   = unix.ECONNREFUSED
	ErrNoRoute   = unix.ENETUNREACH
	ErrNoAddress = unix.EADDRNOTAVAIL
)

// Shortages are the errors for want of descriptors, memory or ports.
var Shortages = []syscall.Errno{unix.EMFILE, unix.ENFILE, unix.ENOBUFS, unix.ENOMEM, ErrNoAddress}

// OpenFiles returns the most descriptors that this process may have, if there is a limit.
func OpenFiles() (uint64, bool) { return limit(unix.RLIMIT_NOFILE) }

// LockedMemory returns the most bytes that this process may lock, if there is a limit.
func LockedMemory() (uint64, bool) { return limit(unix.RLIMIT_MEMLOCK) }

func limit(resource int) (uint64, bool) {
	var l unix.Rlimit
	err := unix.Getrlimit(resource, &l)
	return l.Cur, err == nil
}

// CPUTime returns the user and system time of this process's threads, or else of its ended children.
func CPUTime(children bool) (time.Duration, error) {
	used, who := unix.Rusage{}, unix.RUSAGE_SELF
	if children {
		who = unix.RUSAGE_CHILDREN
	}
	err := unix.Getrusage(who, &used)
	return time.Duration(used.Utime.Nano() + used.Stime.Nano()), err
}

// CheckRoom returns an error unless n more bytes could be mapped.
func CheckRoom(n int) error {
	probe, err := unix.Mmap(-1, 0, n, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANON)
	if err != nil {
		return err
	}
	return unix.Munmap(probe)
}

// LockFile takes, or else releases, a file's lock between processes.
func LockFile(f *os.File, take bool) error {
	how := unix.LOCK_UN
	if take {
		how = unix.LOCK_EX
	}
	for {
		if err := unix.Flock(int(f.Fd()), how); !errors.Is(err, unix.EINTR) {
			return os.NewSyscallError("flock", err)
		}
	}
}

// IsInheritedSocket reports whether fd is a socket that this process was started with. One that Go code has opened
// since would be marked close-on-exec.
func IsInheritedSocket(fd int) bool {
	flags, badFlags := unix.FcntlInt(uintptr(fd), unix.F_GETFD, 0)
	_, notSocket := unix.GetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_TYPE)
	return badFlags == nil && notSocket == nil && flags&unix.FD_CLOEXEC == 0
}

// KeepOpen tries to keep a connection's socket open until the process ends.
func KeepOpen(conn net.Conn) {
	control(conn, func(fd uintptr) { _, _ = unix.FcntlInt(fd, unix.F_DUPFD_CLOEXEC, 0) })
}

// HasBacklog reports whether a connection may be waiting at a listener.
func HasBacklog(l net.Listener) (found bool) {
	control(l, func(fd uintptr) {
		n, _ := unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}, 0)
		found = n > 0
	})
	return found
}

// control calls f with the descriptor of a socket that is open.
func control(socket io.Closer, f func(fd uintptr)) {
	if conn, ok := socket.(syscall.Conn); ok {
		if raw, err := conn.SyscallConn(); err == nil {
			_ = raw.Control(f)
		}
	}
}
