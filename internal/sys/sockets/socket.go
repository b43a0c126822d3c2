//go:build linux && !portable

package sockets

import (
	"io"
	"net"
	"net/netip"
	"os"
	"sync/atomic"
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/onesided/onesided/internal/sys/debug"
)

// Socket is a non-blocking descriptor that Go's netpoller does not know. Calls that cannot block
// are raw, which spares them the scheduler's bookkeeping. A full or empty socket is not an error:
// it moves 0 bytes.
type Socket int

// None is no socket.
const None Socket = -1

// wireOrder shows the race detector, which does not see raw calls, that a send happens before its
// receipt when both ranks are in one process.
var wireOrder atomic.Uint32

// Tune sets the options of a socket that is about to listen on, or dial, address.
func Tune(_, address string, c syscall.RawConn) error {
	if a, err := netip.ParseAddrPort(address); err != nil || !a.Addr().IsLoopback() {
		return nil
	}
	return c.Control(func(fd uintptr) {
		// Loopback has no congestion, and an algorithm that paces, such as BBR, only delays it.
		// Any user may choose Reno; where that fails, the default still works.
		_ = unix.SetsockoptString(int(fd), unix.IPPROTO_TCP, unix.TCP_CONGESTION, "reno")
	})
}

// Detach returns a second descriptor of conn's socket, which is not used until Start. Package net has made the
// socket non-blocking, and set TCP_NODELAY.
func Detach(conn net.Conn) (Socket, error) {
	raw, err := conn.(*net.TCPConn).SyscallConn()
	if err != nil {
		return None, err
	}
	var fd int
	var dupErr error
	if err := raw.Control(func(old uintptr) { fd, dupErr = unix.FcntlInt(old, unix.F_DUPFD_CLOEXEC, 0) }); err != nil {
		return None, err
	}
	return Socket(fd), os.NewSyscallError("fcntl", dupErr)
}

func moved(call string, n uintptr, errno syscall.Errno) (int, error) {
	switch errno {
	case 0:
		return int(n), nil
	case unix.EAGAIN, unix.EINTR:
		return 0, nil
	}
	return 0, os.NewSyscallError(call, errno)
}

// Receive reads into b, which is not empty. The end of the stream is io.EOF.
func (s Socket) Receive(b []byte) (int, error) {
	n, _, errno := unix.RawSyscall6(unix.SYS_RECVFROM, uintptr(s), uintptr(unsafe.Pointer(&b[0])), uintptr(len(b)), 0, 0, 0)
	if debug.Race {
		wireOrder.Load()
	}
	if n == 0 && errno == 0 {
		return 0, io.EOF
	}
	return moved("recv", n, errno)
}

// Send writes from b, which is not empty. more says that another Send follows at once.
func (s Socket) Send(b []byte, more bool) (int, error) {
	if debug.Race {
		wireOrder.Add(1)
	}
	n, _, errno := unix.RawSyscall6(unix.SYS_SENDTO, uintptr(s), uintptr(unsafe.Pointer(&b[0])), uintptr(len(b)), flags(more), 0, 0)
	return moved("send", n, errno)
}

// Gather is the argument of sendmsg.
type Gather struct {
	message unix.Msghdr
	parts   [2]unix.Iovec
}

// SendBoth writes from a and then b, neither of them empty.
func (s Socket) SendBoth(g *Gather, a, b []byte, more bool) (int, error) {
	if debug.Race {
		wireOrder.Add(1)
	}
	g.parts[0].Base, g.parts[1].Base = &a[0], &b[0]
	g.parts[0].SetLen(len(a))
	g.parts[1].SetLen(len(b))
	g.message.Iov = &g.parts[0]
	g.message.SetIovlen(len(g.parts))
	n, _, errno := unix.RawSyscall(unix.SYS_SENDMSG, uintptr(s), uintptr(unsafe.Pointer(&g.message)), flags(more))
	g.parts = [2]unix.Iovec{}
	return moved("sendmsg", n, errno)
}

// AwaitRoom sleeps until a send may make progress or fail. It reports false if the time is up first.
func (s Socket) AwaitRoom(limit time.Duration) bool {
	n, err := unix.Poll([]unix.PollFd{{Fd: int32(s), Events: unix.POLLOUT}}, int(limit.Milliseconds()))
	return n > 0 || err != nil
}

func flags(more bool) uintptr {
	if more {
		return unix.MSG_NOSIGNAL | unix.MSG_MORE
	}
	return unix.MSG_NOSIGNAL
}

// Start begins the use of the socket. It reports whether that has taken over the connection, which the caller must else close.
func (s Socket) Start() (owns bool) {
	_ = unix.SetsockoptInt(int(s), unix.SOL_SOCKET, unix.SO_KEEPALIVE, 0) // probes would do no harm
	return false
}

func (s Socket) queued(queue uint) int {
	var n uint32
	_, _, _ = unix.RawSyscall(unix.SYS_IOCTL, uintptr(s), uintptr(queue), uintptr(unsafe.Pointer(&n)))
	return int(n)
}

// Unread returns the bytes that have arrived, and wait. It is 0 for None.
func (s Socket) Unread() int { return s.queued(unix.SIOCINQ) }

// Unacknowledged returns at least the bytes that were sent, and would be lost to the peer if the connection broke.
func (s Socket) Unacknowledged() int { return s.queued(unix.SIOCOUTQ) }

// Delivered reports whether closing would lose nothing that was sent.
func (s Socket) Delivered() bool { return s.Unacknowledged() == 0 }

func (s Socket) info() (info unix.TCPInfo) {
	size := uint32(unsafe.Sizeof(info))
	_, _, _ = unix.RawSyscall6(unix.SYS_GETSOCKOPT, uintptr(s), unix.IPPROTO_TCP, unix.TCP_INFO, uintptr(unsafe.Pointer(&info)), uintptr(unsafe.Pointer(&size)), 0)
	return info
}

// Retransmitting reports whether the kernel is known to back off, as it gets no acknowledgement.
func (s Socket) Retransmitting() bool {
	info := s.info()
	return info.Retransmits > 0 || info.Probes > 1
}

// Ended reports whether nothing more can arrive, as the connection is closed or broken.
func (s Socket) Ended() bool {
	fd, now := unix.PollFd{Fd: int32(s), Events: unix.POLLRDHUP}, unix.Timespec{}
	_, _, _ = unix.RawSyscall6(unix.SYS_PPOLL, uintptr(unsafe.Pointer(&fd)), 1, uintptr(unsafe.Pointer(&now)), 0, 0, 0)
	return s == None || fd.Revents != 0
}

// Mute reports whether the kernel is known to have had nothing to send for so long.
func (s Socket) Mute(limit time.Duration) bool {
	return time.Duration(s.info().Last_data_sent)*time.Millisecond > limit && s.Delivered()
}

// Disconnect ends both directions. A blocked writer wakes, and the reader gets what had arrived and then the end of the stream.
func (s Socket) Disconnect() { _ = unix.Shutdown(int(s), unix.SHUT_RDWR) } // it fails only if they have ended

// CloseWrite ends the outgoing stream, behind what was sent.
func (s Socket) CloseWrite() { _ = unix.Shutdown(int(s), unix.SHUT_WR) }

// Close frees the socket. With discard it resets the connection.
func (s Socket) Close(discard bool) {
	if discard {
		_ = unix.SetsockoptLinger(int(s), unix.SOL_SOCKET, unix.SO_LINGER, &unix.Linger{Onoff: 1})
	}
	unix.Close(int(s))
}
