package transport

import (
	"errors"
	"fmt"
	"net"
	"os"
	"slices"
	"syscall"
	"time"

	"github.com/onesided/onesided/internal/sys"
)

// IsShortage reports whether a system call failed for want of descriptors, memory or ports.
func IsShortage(err error) bool {
	errno, _ := errors.AsType[syscall.Errno](err)
	return slices.Contains(sys.Shortages, errno)
}

// ExplainShortage adds the limit that a shortage has met.
func ExplainShortage(err error) error {
	switch limit, limited := sys.OpenFiles(); {
	case errors.Is(err, syscall.EMFILE) && limited:
		return fmt.Errorf("%w (ulimit -n is %d)", err, limit)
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
	Rank int
	// Lasting, if not nil, is called once a connection has waited for half of Timeout. Its dialer takes this
	// rank for a busy one, and would wait for long. So the transport dials some peer, which shows the
	// shortage to its own Judge.
	Lasting Hook
	Timeout time.Duration

	warned bool
}

// Accept implements net.Listener.
func (l *PatientListener) Accept() (net.Conn, error) {
	for start, idle, lasting := time.Now(), time.Now(), l.Lasting; ; time.Sleep(10 * time.Millisecond) {
		conn, err := l.Listener.Accept()
		if !IsShortage(err) {
			return conn, err
		}
		if !sys.HasBacklog(l.Listener) { // the kernel looks for a descriptor before it looks for a connection
			idle = time.Now()
		} else if l.Timeout > 0 && time.Since(idle) > l.Timeout/2 {
			lasting.Call()
			lasting = nil
		}
		if !l.warned && time.Since(start) > time.Second {
			l.warned = true
			fmt.Fprintf(os.Stderr, "onesided: rank %d cannot accept a peer's connection, and keeps trying: %v\n", l.Rank, ExplainShortage(err))
		}
	}
}

// NewPatientListener returns the listener of a transport. unused reports whether that could connect to a rank, and has not tried.
func NewPatientListener(l net.Listener, cfg *Config, t Transport, unused func(rank int) bool) *PatientListener {
	return &PatientListener{Listener: l, Rank: cfg.Rank, Timeout: cfg.Timeout, Lasting: func() {
		for rank := range cfg.Arch {
			if rank != cfg.Rank && unused(rank) {
				t.Watch(rank)
				return
			}
		}
	}}
}
