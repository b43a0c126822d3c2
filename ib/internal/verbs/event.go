//go:build ib

package verbs

// #include "shim.h"
import "C"

import (
	"os"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// A watch lets Go's netpoller wait for a descriptor. It has a duplicate, since libibverbs closes its own.
type watch struct {
	file *os.File
	conn syscall.RawConn
}

func (w *watch) open(original C.int) error {
	if err := unix.SetNonblock(int(original), true); err != nil {
		return failed("fcntl", err)
	}
	fd, err := unix.FcntlInt(uintptr(original), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		return failed("fcntl", err)
	}
	w.file = os.NewFile(uintptr(fd), "verbs events")
	w.conn, err = w.file.SyscallConn()
	return err
}

// Interrupt ends this wait and all later ones.
func (w *watch) Interrupt() { _ = w.file.SetReadDeadline(time.Unix(1, 0)) } // the file is open and pollable

func (w *watch) close() {
	if w.file != nil {
		w.file.Close()
	}
}

// Event is a kind of asynchronous event.
type Event uint32

// The events that concern more than one queue pair.
const (
	DeviceFatal Event = C.IBV_EVENT_DEVICE_FATAL
	QueueError  Event = C.IBV_EVENT_CQ_ERR
	PortDown    Event = C.IBV_EVENT_PORT_ERR
	PortActive  Event = C.IBV_EVENT_PORT_ACTIVE
)

// String returns libibverbs's name for the event.
func (e Event) String() string { return C.GoString(C.ibv_event_type_str(C.enum_ibv_event_type(e))) }

// NextEvent waits for an event. port means something only for those of a port. It reports false after Interrupt.
func (d *Device) NextEvent() (event Event, port int, ok bool) {
	err := d.conn.Read(func(uintptr) bool {
		var number C.int
		kind, err := C.rma_take_async_event(d.context, &number)
		if event, port = Event(kind), int(number); kind < 0 && err == unix.EIO { //nolint:errorlint // it is an errno
			event = DeviceFatal // the device was removed
		}
		return kind >= 0 || event == DeviceFatal
	})
	return event, port, err == nil
}
