package tcp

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

// socket is a non-blocking descriptor that Go's netpoller does not know. Calls that cannot block
// are raw, which spares them the scheduler's bookkeeping. A full or empty socket is not an error:
// it moves 0 bytes.
type socket int

const noSocket socket = -1

// wireOrder shows the race detector, which does not see raw calls, that a send happens before its
// receipt when both ranks are in one process.
var wireOrder atomic.Uint32

// probing is on until a connection becomes a link's. A reset that reaches only one end would leave the other
// waiting in the handshake, as for a busy peer. A probe shows the difference, since the kernel answers it.
var probing = net.KeepAliveConfig{Enable: true, Idle: time.Second, Interval: time.Second, Count: 127}

// tune sets the options of a socket that is about to listen on, or dial, address.
func tune(_, address string, c syscall.RawConn) error {
	if a, err := netip.ParseAddrPort(address); err != nil || !a.Addr().IsLoopback() {
		return nil
	}
	return c.Control(func(fd uintptr) {
		// Loopback has no congestion, and an algorithm that paces, such as BBR, only delays it.
		// Any user may choose Reno; where that fails, the default still works.
		_ = unix.SetsockoptString(int(fd), unix.IPPROTO_TCP, unix.TCP_CONGESTION, "reno")
	})
}

// detach returns a second descriptor of conn's socket. Package net has made the
// socket non-blocking, and set TCP_NODELAY.
func detach(conn net.Conn) (socket, error) {
	raw, err := conn.(*net.TCPConn).SyscallConn()
	if err != nil {
		return noSocket, err
	}
	var fd int
	var dupErr error
	if err := raw.Control(func(old uintptr) { fd, dupErr = unix.FcntlInt(old, unix.F_DUPFD_CLOEXEC, 0) }); err != nil {
		return noSocket, err
	}
	return socket(fd), os.NewSyscallError("fcntl", dupErr)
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

// receive reads into b, which is not empty. The end of the stream is io.EOF.
func (s socket) receive(b []byte) (int, error) {
	n, _, errno := unix.RawSyscall6(unix.SYS_RECVFROM, uintptr(s), uintptr(unsafe.Pointer(&b[0])), uintptr(len(b)), 0, 0, 0)
	if debug.Race {
		wireOrder.Load()
	}
	if n == 0 && errno == 0 {
		return 0, io.EOF
	}
	return moved("recv", n, errno)
}

// send writes from b, which is not empty.
func (s socket) send(b []byte, flags uintptr) (int, error) {
	if debug.Race {
		wireOrder.Add(1)
	}
	n, _, errno := unix.RawSyscall6(unix.SYS_SENDTO, uintptr(s), uintptr(unsafe.Pointer(&b[0])), uintptr(len(b)), flags|unix.MSG_NOSIGNAL, 0, 0)
	return moved("send", n, errno)
}

// gather is the argument of sendmsg.
type gather struct {
	message unix.Msghdr
	parts   [2]unix.Iovec
}

// sendBoth writes from a and then b, neither of them empty.
func (s socket) sendBoth(g *gather, a, b []byte, flags uintptr) (int, error) {
	if debug.Race {
		wireOrder.Add(1)
	}
	g.parts[0].Base, g.parts[1].Base = &a[0], &b[0]
	g.parts[0].SetLen(len(a))
	g.parts[1].SetLen(len(b))
	g.message.Iov = &g.parts[0]
	g.message.SetIovlen(len(g.parts))
	n, _, errno := unix.RawSyscall(unix.SYS_SENDMSG, uintptr(s), uintptr(unsafe.Pointer(&g.message)), flags|unix.MSG_NOSIGNAL)
	g.parts = [2]unix.Iovec{}
	return moved("sendmsg", n, errno)
}

// awaitRoom sleeps until a send may make progress or fail. It reports false if the time is up first.
func (s socket) awaitRoom(limit time.Duration) bool {
	n, err := unix.Poll([]unix.PollFd{{Fd: int32(s), Events: unix.POLLOUT}}, int(limit.Milliseconds()))
	return n > 0 || err != nil
}

// queued returns the length of a queue, which is 0 for noSocket.
func (s socket) queued(queue uint) int {
	var n uint32
	_, _, _ = unix.RawSyscall(unix.SYS_IOCTL, uintptr(s), uintptr(queue), uintptr(unsafe.Pointer(&n)))
	return int(n)
}

// info returns the kernel's state of the connection, which is zero for noSocket.
func (s socket) info() (info unix.TCPInfo) {
	size := uint32(unsafe.Sizeof(info))
	_, _, _ = unix.RawSyscall6(unix.SYS_GETSOCKOPT, uintptr(s), unix.IPPROTO_TCP, unix.TCP_INFO, uintptr(unsafe.Pointer(&info)), uintptr(unsafe.Pointer(&size)), 0)
	return info
}

// shutdown fails only if the connection has ended already.
func (s socket) shutdown(how int) { _ = unix.Shutdown(int(s), how) }

func (s socket) close() { unix.Close(int(s)) }
