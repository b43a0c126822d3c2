//go:build linux && !portable

package sockets

import (
	"encoding/binary"
	"os"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/onesided/onesided/internal/sys"
)

// Set finds the sockets that are readable. One goroutine at a time calls Add, Remove or Ready, and one Sleep.
//
// The sockets are in the inner epoll set, on which nobody sleeps. Sleep is on the outer set, which holds the inner one.
// One system call thus silences or arms all sockets.
type Set struct {
	inner, outer  int
	wakeup, timer int // an eventfd and a timerfd in the outer set
	woken         [3]unix.EpollEvent
	events        [64]Event
}

// An Event has the id of a readable socket as Fd.
type Event = unix.EpollEvent

// Open opens a set, armed. Close must follow, even after an error.
func (p *Set) Open() (err error) {
	p.inner, p.outer, p.wakeup, p.timer = -1, -1, -1, -1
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

// Close frees the set.
func (p *Set) Close() {
	for _, fd := range []int{p.inner, p.outer, p.wakeup, p.timer} {
		if fd >= 0 {
			unix.Close(fd)
		}
	}
}

// Add adds a socket.
func (p *Set) Add(s Socket, id int) error {
	return os.NewSyscallError("epoll_ctl", unix.EpollCtl(p.inner, unix.EPOLL_CTL_ADD, int(s), &Event{Events: unix.EPOLLIN, Fd: int32(id)}))
}

// Remove undoes Add.
func (p *Set) Remove(s Socket) { _ = unix.EpollCtl(p.inner, unix.EPOLL_CTL_DEL, int(s), nil) } // it fails only if Add did

// Ready returns events for readable sockets, until the next call.
func (p *Set) Ready() []Event {
	n, _, errno := unix.RawSyscall6(unix.SYS_EPOLL_PWAIT, uintptr(p.inner), uintptr(unsafe.Pointer(&p.events[0])), uintptr(len(p.events)), 0, 0, 0)
	if errno != 0 {
		return nil
	}
	return p.events[:n]
}

// Arm says whether a readable socket ends a Sleep.
func (p *Set) Arm(on bool) {
	event := Event{Fd: int32(p.inner)}
	if on {
		event.Events = unix.EPOLLIN
	}
	_ = unix.EpollCtl(p.outer, unix.EPOLL_CTL_MOD, p.inner, &event) // changing an entry allocates nothing, and cannot fail
}

// Sleep waits for a readable socket or Interrupt, which is woken, or for the timer. It may return early.
func (p *Set) Sleep() (woken, timer bool) {
	const forever = ^uintptr(0)
	n, errno := sys.Block(unix.SYS_EPOLL_PWAIT, uintptr(p.outer), uintptr(unsafe.Pointer(&p.woken[0])), uintptr(len(p.woken)), forever)
	for i := uintptr(0); errno == 0 && i < n; i++ {
		isTimer := p.woken[i].Fd == int32(p.timer)
		woken, timer = woken || !isTimer, timer || isTimer
	}
	return woken, timer
}

// SetTimer replaces the timer.
func (p *Set) SetTimer(d time.Duration) {
	_ = unix.TimerfdSettime(p.timer, 0, &unix.ItimerSpec{Value: unix.NsecToTimespec(int64(d))}, nil) // it exists, so this cannot fail
}

// TakeTimer reports, once, that the timer has expired and was not set since.
func (p *Set) TakeTimer() bool {
	var count [8]byte
	_, err := unix.Read(p.timer, count[:])
	return err == nil
}

// Interrupt ends every Sleep from now on.
func (p *Set) Interrupt() { _, _ = unix.Write(p.wakeup, binary.NativeEndian.AppendUint64(nil, 1)) } // one write cannot overflow
