package tcp

import (
	"encoding/binary"
	"os"
	"sync"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/onesided/onesided/internal/sys"
	"github.com/onesided/onesided/internal/transport"
)

// poller finds the sockets that are readable, and decides who sleeps on them.
//
// The sockets are in the inner epoll set, on which nobody sleeps. The background goroutine sleeps
// on the outer set, which holds the inner one. One system call thus silences or arms all sockets.
type poller struct {
	inner, outer int
	wakeup       int                // an eventfd in the outer set
	timer        int                // a timerfd there, which ends a lease
	woken        [3]unix.EpollEvent // of the outer set

	mu       sync.Mutex // held while reading, and across every call of the Receiver
	receiver transport.Receiver
	links    int   // in the inner set
	hot      *link // the last that had a message
	scratch  []byte
	sealed   []byte // for ciphertext; nil without TLS
	events   [64]unix.EpollEvent

	arming
}

func (p *poller) open(r transport.Receiver) (err error) {
	p.inner, p.outer, p.wakeup, p.timer = -1, -1, -1, -1
	p.receiver, p.scratch = r, aligned(scratchSize)
	defer func() {
		if err != nil {
			p.close()
		}
	}()
	for _, set := range []*int{&p.inner, &p.outer} {
		if *set, err = unix.EpollCreate1(unix.EPOLL_CLOEXEC); err != nil {
			return os.NewSyscallError("epoll_create1", err)
		}
	}
	if p.wakeup, err = unix.Eventfd(0, unix.EFD_CLOEXEC|unix.EFD_NONBLOCK); err != nil {
		return os.NewSyscallError("eventfd", err)
	}
	if p.timer, err = unix.TimerfdCreate(unix.CLOCK_MONOTONIC, unix.TFD_CLOEXEC|unix.TFD_NONBLOCK); err != nil {
		return os.NewSyscallError("timerfd_create", err)
	}
	for _, fd := range []int{p.inner, p.wakeup, p.timer} {
		if err := unix.EpollCtl(p.outer, unix.EPOLL_CTL_ADD, fd, &unix.EpollEvent{Events: unix.EPOLLIN, Fd: int32(fd)}); err != nil {
			return os.NewSyscallError("epoll_ctl", err)
		}
	}
	return nil
}

// close runs once no link is left, so Poll uses no descriptor any more.
func (p *poller) close() {
	p.armMu.Lock()
	defer p.armMu.Unlock()
	p.closed = true
	for _, fd := range []int{p.inner, p.outer, p.wakeup, p.timer} {
		if fd >= 0 {
			unix.Close(fd)
		}
	}
}

// add and remove change the inner set. The caller holds mu.
func (p *poller) add(l *link) error {
	p.links++
	l.polled = true
	event := unix.EpollEvent{Events: unix.EPOLLIN, Fd: int32(l.peer.rank)}
	return os.NewSyscallError("epoll_ctl", unix.EpollCtl(p.inner, unix.EPOLL_CTL_ADD, int(l.socket), &event))
}

func (p *poller) remove(l *link) {
	p.links--
	l.polled = false
	if p.hot == l {
		p.hot = nil
	}
	// This fails only if add did.
	_ = unix.EpollCtl(p.inner, unix.EPOLL_CTL_DEL, int(l.socket), nil)
}

// ready returns an event for each readable link, with the peer's rank as Fd. The caller holds mu.
func (p *poller) ready() []unix.EpollEvent {
	n, _, errno := unix.RawSyscall6(unix.SYS_EPOLL_PWAIT, uintptr(p.inner), uintptr(unsafe.Pointer(&p.events[0])), uintptr(len(p.events)), 0, 0, 0)
	if errno != 0 {
		return nil
	}
	return p.events[:n]
}

// sleep waits for a readable link while the poller is armed, or for interrupt. It reports false if
// a signal or the end of a lease came instead.
func (p *poller) sleep() bool {
	const forever = ^uintptr(0)
	n, errno := sys.Block(unix.SYS_EPOLL_PWAIT, uintptr(p.outer), uintptr(unsafe.Pointer(&p.woken[0])), uintptr(len(p.woken)), forever)
	if errno != 0 {
		return false
	}
	for _, event := range p.woken[:n] {
		if event.Fd == int32(p.timer) {
			p.endLease()
			n--
		}
	}
	return n > 0
}

// interrupt ends every sleep from now on.
func (p *poller) interrupt() {
	// An eventfd that is written once cannot overflow.
	_, _ = unix.Write(p.wakeup, binary.NativeEndian.AppendUint64(nil, 1))
}

// mute ends the calls of the Receiver. What arrives from then on is dropped.
func (p *poller) mute() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.receiver = nobody{}
}

type nobody struct{}

func (nobody) Place(int, transport.Header, int) []byte { return nil }
func (nobody) Deliver(int, transport.Header, []byte)   {}
func (nobody) Lost(int, error)                         {}
