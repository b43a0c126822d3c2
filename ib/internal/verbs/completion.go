//go:build ib

package verbs

/*
#cgo noescape rma_poll
#cgo nocallback rma_poll
#include "shim.h"
*/
import "C"

import (
	"os"
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Completion reports the end of a piece of work.
type Completion struct {
	ID     uint64
	Status Status
	Len    uint32 // of a received message
}

var _ [C.sizeof_struct_rma_completion]byte = [unsafe.Sizeof(Completion{})]byte{}

// Status is the outcome of a piece of work.
type Status uint32

const (
	// OK is the Status of work that succeeded.
	OK Status = C.IBV_WC_SUCCESS
	// Flushed is the Status of work that was dropped because its queue pair had failed.
	Flushed Status = C.IBV_WC_WR_FLUSH_ERR
)

// String returns libibverbs's name for the status.
func (s Status) String() string { return C.GoString(C.ibv_wc_status_str(C.enum_ibv_wc_status(s))) }

// Queue is a completion queue with a channel of its own, which Go's netpoller watches.
type Queue struct {
	cq      *C.struct_ibv_cq
	channel *C.struct_ibv_comp_channel
	file    *os.File
	conn    syscall.RawConn
	take    func(fd uintptr) bool
}

// NewQueue makes a queue with room for size completions.
func (d *Device) NewQueue(size int) (*Queue, error) {
	channel, err := C.ibv_create_comp_channel(d.context)
	if channel == nil {
		return nil, failed("ibv_create_comp_channel", err)
	}
	q := &Queue{channel: channel, take: func(uintptr) bool { return C.rma_take_events(channel) > 0 }}
	if err = q.watch(); err == nil {
		if q.cq, err = C.ibv_create_cq(d.context, C.int(size), nil, channel, 0); q.cq != nil {
			return q, nil
		}
		err = failed("ibv_create_cq", err)
	}
	q.Close()
	return nil, err
}

// watch gives the netpoller a duplicate, since libibverbs closes the channel's own descriptor.
func (q *Queue) watch() error {
	if err := unix.SetNonblock(int(q.channel.fd), true); err != nil {
		return failed("fcntl", err)
	}
	fd, err := unix.FcntlInt(uintptr(q.channel.fd), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		return failed("fcntl", err)
	}
	q.file = os.NewFile(uintptr(fd), "completion channel")
	q.conn, err = q.file.SyscallConn()
	return err
}

// Poll takes at most Batch completions, and never waits.
func (q *Queue) Poll(into *[Batch]Completion) []Completion {
	n := C.rma_poll(q.cq, (*C.struct_rma_completion)(unsafe.Pointer(into)), Batch)
	return into[:max(n, 0)]
}

// Arm has the next completion end a Wait. Those that came before it do not.
func (q *Queue) Arm() { C.rma_arm(q.cq) }

// Wait sleeps until a completion follows an Arm. It reports false after Interrupt.
func (q *Queue) Wait() bool { return q.conn.Read(q.take) == nil }

// Interrupt ends this Wait and all later ones.
func (q *Queue) Interrupt() { _ = q.file.SetReadDeadline(time.Unix(1, 0)) } // the file is open and pollable

// Close frees the queue, after its queue pairs.
func (q *Queue) Close() {
	if q.cq != nil {
		C.ibv_destroy_cq(q.cq)
	}
	if q.file != nil {
		q.file.Close()
	}
	C.ibv_destroy_comp_channel(q.channel)
}
