//go:build ib

package verbs

/*
#cgo noescape rma_poll
#cgo nocallback rma_poll
#include "shim.h"
*/
import "C"

import (
	"errors"
	"unsafe"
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
	watch
	take func(fd uintptr) bool
}

// NewQueue makes a queue with room for size completions.
func (d *Device) NewQueue(size int) (*Queue, error) {
	channel, err := C.ibv_create_comp_channel(d.context)
	if channel == nil {
		return nil, failed("ibv_create_comp_channel", err)
	}
	q := &Queue{channel: channel, take: func(uintptr) bool { return C.rma_take_events(channel) > 0 }}
	if err = q.open(channel.fd); err == nil {
		if q.cq, err = C.ibv_create_cq(d.context, C.int(size), nil, channel, 0); q.cq != nil {
			return q, nil
		}
		err = failed("ibv_create_cq", err)
	}
	q.Close()
	return nil, err
}

// ErrQueue is the error of a completion queue that has failed.
var ErrQueue = errors.New("ibv_poll_cq failed")

// Poll takes at most Batch completions, and never waits.
func (q *Queue) Poll(into *[Batch]Completion) ([]Completion, error) {
	n := C.rma_poll(q.cq, (*C.struct_rma_completion)(unsafe.Pointer(into)), Batch)
	if n < 0 {
		return nil, ErrQueue
	}
	return into[:n], nil
}

// Arm has the next completion end a Wait. Those that came before it do not.
func (q *Queue) Arm() { C.rma_arm(q.cq) }

// Wait sleeps until a completion follows an Arm. It reports false after Interrupt.
func (q *Queue) Wait() bool { return q.conn.Read(q.take) == nil }

// Close frees the queue, after its queue pairs.
func (q *Queue) Close() {
	if q.cq != nil {
		C.ibv_destroy_cq(q.cq)
	}
	q.close()
	C.ibv_destroy_comp_channel(q.channel)
}
