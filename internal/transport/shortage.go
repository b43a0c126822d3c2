package transport

import (
	"errors"
	"fmt"
	"net"
	"os"
	"slices"
	"syscall"
	"time"
)

// IsShortage reports whether a system call failed for want of descriptors, memory or ports.
func IsShortage(err error) bool {
	errno, _ := errors.AsType[syscall.Errno](err)
	return slices.Contains([]syscall.Errno{syscall.EMFILE, syscall.ENFILE, syscall.ENOBUFS, syscall.ENOMEM, syscall.EADDRNOTAVAIL}, errno)
}

// ExplainShortage adds the limit that a shortage has met.
func ExplainShortage(err error) error {
	var limit syscall.Rlimit
	switch {
	case errors.Is(err, syscall.EMFILE) && syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit) == nil:
		return fmt.Errorf("%w (ulimit -n is %d)", err, limit.Cur)
	case errors.Is(err, syscall.ENFILE):
		return fmt.Errorf("%w (the limit is sysctl fs.file-max)", err)
	case errors.Is(err, syscall.EADDRNOTAVAIL):
		return fmt.Errorf("%w (the limit is sysctl net.ipv4.ip_local_port_range)", err)
	}
	return err
}

// PatientListener retries an Accept that fails for a shortage. No call of this rank waits for it, so
// after a second it prints the cause, once.
type PatientListener struct {
	net.Listener
	Rank   int
	warned bool
}

// Accept implements net.Listener.
func (l *PatientListener) Accept() (net.Conn, error) {
	for start := time.Now(); ; time.Sleep(10 * time.Millisecond) {
		conn, err := l.Listener.Accept()
		if !IsShortage(err) {
			return conn, err
		}
		if !l.warned && time.Since(start) > time.Second {
			l.warned = true
			fmt.Fprintf(os.Stderr, "onesided: rank %d cannot accept a peer's connection, and keeps trying: %v\n", l.Rank, ExplainShortage(err))
		}
	}
}
