//go:build ib

package verbs

/*
#cgo noescape rma_post
#cgo nocallback rma_post
#cgo noescape rma_post_receives
#cgo nocallback rma_post_receives
#include "shim.h"
*/
import "C"

import (
	"errors"
	"math/bits"
	"syscall"
	"unsafe"
)

const (
	// Batch is the most that one call posts or polls.
	Batch = C.RMA_BATCH
	// Gather is the most pieces of one Work.
	Gather = C.RMA_GATHER
)

// Opcode says what a Work does.
type Opcode uint32

// The opcodes.
const (
	Send           Opcode = C.IBV_WR_SEND
	Write          Opcode = C.IBV_WR_RDMA_WRITE
	Read           Opcode = C.IBV_WR_RDMA_READ
	CompareAndSwap Opcode = C.IBV_WR_ATOMIC_CMP_AND_SWP
	FetchAdd       Opcode = C.IBV_WR_ATOMIC_FETCH_AND_ADD
)

// Flags are the options of a Work.
type Flags uint32

// The flags.
const (
	Signaled Flags = C.IBV_SEND_SIGNALED // make a Completion on success too
	Inline   Flags = C.IBV_SEND_INLINE   // copy the data into the queue
	Fence    Flags = C.IBV_SEND_FENCE    // wait for earlier reads and atomics
)

// Piece is a range of registered memory of this process.
type Piece struct {
	Addr     uint64
	Len, Key uint32
}

// Work is one entry of a send queue.
type Work struct {
	ID            uint64
	Remote        uint64 // the address at the peer
	Operand, Swap uint64 // of an atomic
	Opcode        Opcode
	Flags         Flags
	Key           uint32 // the peer's
	Count         uint32 // of Pieces
	Pieces        [Gather]Piece
}

var _ [C.sizeof_struct_rma_work]byte = [unsafe.Sizeof(Work{})]byte{}

// Pair is a reliable, connected queue pair.
type Pair struct {
	Number uint32
	Inline int // the most bytes that go inline
	qp     *C.struct_ibv_qp
}

// PairConfig describes a new Pair.
type PairConfig struct {
	Sends, Receives         *Queue
	SendDepth, ReceiveDepth int
	Inline                  int // a wish
	Port, PKeyIndex         int
}

// NewPair makes a queue pair that takes receives.
func (d *Device) NewPair(c PairConfig) (*Pair, error) {
	init := C.struct_ibv_qp_init_attr{send_cq: c.Sends.cq, recv_cq: c.Receives.cq, qp_type: C.IBV_QPT_RC}
	var qp *C.struct_ibv_qp
	// No query gives the inline limit, and a device refuses a wish above it.
	for inline := c.Inline; qp == nil; inline /= 2 {
		init.cap = C.struct_ibv_qp_cap{
			max_send_wr: C.uint32_t(c.SendDepth), max_send_sge: C.uint32_t(d.MaxGather),
			max_recv_wr: C.uint32_t(max(c.ReceiveDepth, 1)), max_recv_sge: 1,
			max_inline_data: C.uint32_t(inline),
		}
		var err error
		if qp, err = C.ibv_create_qp(d.pd, &init); qp == nil && (inline == 0 || errors.Is(err, syscall.ENOMEM)) {
			return nil, failed("ibv_create_qp", err)
		}
	}
	p := &Pair{Number: uint32(qp.qp_num), Inline: min(int(init.cap.max_inline_data), c.Inline), qp: qp}
	err := p.modify("INIT", C.struct_ibv_qp_attr{
		qp_state: C.IBV_QPS_INIT, pkey_index: C.uint16_t(c.PKeyIndex), port_num: C.uint8_t(c.Port),
		qp_access_flags: C.uint(Full),
	}, C.IBV_QP_PKEY_INDEX|C.IBV_QP_PORT|C.IBV_QP_ACCESS_FLAGS)
	if err != nil {
		p.Close()
		return nil, err
	}
	return p, nil
}

// Route leads to the other end of a Pair.
type Route struct {
	Port, GIDIndex             int // this end's
	Global                     bool
	GID                        [16]byte
	LID                        uint16
	MTU                        int
	ServiceLevel, TrafficClass int
	AckTimeout                 int // 4.096 µs times 2 to this power
	ReadsOut, ReadsIn          int
	Number                     uint32
	SendSerial, ReceiveSerial  uint32 // of the first packets
}

// Connect makes the pair ready to receive and to send.
func (p *Pair) Connect(r Route) error {
	attr := C.struct_ibv_qp_attr{
		qp_state: C.IBV_QPS_RTR, path_mtu: C.enum_ibv_mtu(bits.Len(uint(r.MTU)) - 8),
		dest_qp_num: C.uint32_t(r.Number), rq_psn: C.uint32_t(r.ReceiveSerial),
		max_dest_rd_atomic: C.uint8_t(r.ReadsIn), min_rnr_timer: 12,
	}
	path := &attr.ah_attr
	path.dlid, path.sl, path.port_num = C.uint16_t(r.LID), C.uint8_t(r.ServiceLevel), C.uint8_t(r.Port)
	if r.Global {
		path.is_global = 1
		path.grh.dgid, path.grh.sgid_index = r.GID, C.uint8_t(r.GIDIndex)
		path.grh.hop_limit, path.grh.traffic_class = 255, C.uint8_t(r.TrafficClass)
	}
	err := p.modify("RTR", attr, C.IBV_QP_AV|C.IBV_QP_PATH_MTU|C.IBV_QP_DEST_QPN|C.IBV_QP_RQ_PSN|
		C.IBV_QP_MAX_DEST_RD_ATOMIC|C.IBV_QP_MIN_RNR_TIMER)
	if err != nil {
		return err
	}
	// Credits see to it that a receive is always posted, so a lack of one is a fault to report.
	// Soft-RoCE takes a retry count of 7 to mean for ever.
	return p.modify("RTS", C.struct_ibv_qp_attr{
		qp_state: C.IBV_QPS_RTS, timeout: C.uint8_t(r.AckTimeout), retry_cnt: 6, rnr_retry: 0,
		sq_psn: C.uint32_t(r.SendSerial), max_rd_atomic: C.uint8_t(r.ReadsOut),
	}, C.IBV_QP_TIMEOUT|C.IBV_QP_RETRY_CNT|C.IBV_QP_RNR_RETRY|C.IBV_QP_SQ_PSN|C.IBV_QP_MAX_QP_RD_ATOMIC)
}

func (p *Pair) modify(state string, attr C.struct_ibv_qp_attr, mask C.int) error {
	return status("ibv_modify_qp to "+state, C.ibv_modify_qp(p.qp, &attr, mask|C.IBV_QP_STATE))
}

// Post posts 1 to Batch pieces of work.
func (p *Pair) Post(work []Work) error {
	return status("ibv_post_send", C.rma_post(p.qp, (*C.struct_rma_work)(unsafe.Pointer(&work[0])), C.int(len(work))))
}

// PostReceives posts 1 to Batch buffers, whose completions all have the same id.
func (p *Pair) PostReceives(id uint64, buffers []Piece) error {
	first := (*C.struct_rma_piece)(unsafe.Pointer(&buffers[0]))
	return status("ibv_post_recv", C.rma_post_receives(p.qp, C.uint64_t(id), first, C.int(len(buffers))))
}

// Stop ends all traffic. Unlike Close, it leaves the pair's completions in their queues.
func (p *Pair) Stop() {
	_ = p.modify("ERR", C.struct_ibv_qp_attr{qp_state: C.IBV_QPS_ERR}, 0) // Close stops it too
}

// Close destroys the pair. The device then touches no memory on its behalf.
func (p *Pair) Close() { C.ibv_destroy_qp(p.qp) }
