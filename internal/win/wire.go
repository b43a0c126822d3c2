package win

import (
	"encoding/binary"
	"fmt"
	"unsafe"

	"github.com/onesided/onesided/internal/datatype"
	"github.com/onesided/onesided/internal/lock"
	"github.com/onesided/onesided/rma"
)

// The messages of a window. Numbers are little-endian; data is in its target's byte order, both
// ways. A message with flagAsk has its number in Y, and gets one reply, in order.
const (
	kindBatch      = lock.FirstFreeKind + iota // records follow
	kindPut                                    // X: offset; the data follows
	kindAccumulate                             // the same; Code: the kind and the operator; B: the element's size and its alignment
	kindGet                                    // X: offset; B: bytes
	kindReply                                  // X: a fault of earlier writes; a fault and the data of each read follow
	kindData                                   // the reply to kindGet; X: as above; B: its own fault's code
	kindQueued                                 // Y: a batch that must wait for its lock; X: the probe that has asked, or 0
	kindProbe                                  // X: its number
	kindPost                                   // the sender has called Post
	kindCounted                                // B: the index of a count that has risen
	kindChanged                                // an accumulating call has touched what WaitUntil watches
	kindLeave                                  // the sender's link is broken by its Free or Close, and its lock is to end
)

// The flags of a message. Those of a batch act in this order, with the records after the second.
const (
	flagShared = 1 << iota
	flagExclusive
	flagUnlock
	flagComplete
	flagAsk

	flagLock = flagShared | flagExclusive
)

// An Action is what a record does.
type Action uint8

// The actions.
const (
	actNotify Action = iota // offset: the slot; length: 1 if only the success of the last write counts
	actLookup               // fetches the description of the region at an offset
	// actCheck comes before the pieces of an operation on a dynamic window, and describes them without data. If any
	// is not attached, the target refuses them all. The first has an operator.
	actCheck
	Put
	Get
	Accumulate // this and the following are atomic
	Fetch
	Swap

	// Request may be added to the action of a call, which then returns one.
	Request Action = 0x80
)

func (a Action) sends(op rma.Op) bool {
	return a == Put || a == Accumulate || a == Swap || a == Fetch && op != rma.NoOp
}

func (a Action) fetches() bool { return a == actLookup || a == Get || a == Fetch || a == Swap }

// A record is one operation in a batch, or a piece of one. If it is shaped, the stride and a piece
// of a layout follow. Then comes the data that it sends, padded to 8 bytes.
type record struct {
	action   Action
	operator rma.Op
	kind     datatype.Kind
	form     uint8  // the element's alignment, and shaped
	length   uint32 // in bytes: of an element if shaped, else of them all
	offset   uint64
}

const (
	recordSize = 16
	lengthAt   = 4
	shaped     = 0x80
)

var _ [recordSize]byte = [unsafe.Sizeof(record{})]byte{}

func (r record) append(b []byte) []byte {
	b = binary.LittleEndian.AppendUint32(append(b, byte(r.action), byte(r.operator), byte(r.kind), r.form), r.length)
	return binary.LittleEndian.AppendUint64(b, r.offset)
}

func decodeRecord(b []byte) record {
	return record{Action(b[0]), rma.Op(b[1]), datatype.Kind(b[2]), b[3], binary.LittleEndian.Uint32(b[lengthAt:]), binary.LittleEndian.Uint64(b[8:])}
}

// A fault says why a target refused an operation: a code, and above it the offset. 0 is none.
type fault uint64

const (
	faultRange = iota + 1
	faultAlignment

	faultSize = 8
	maxOffset = 1 << 55
)

func newFault(code uint8, offset uint64) fault { return fault(offset<<8) | fault(code) }

func (f fault) err(w *Window) error {
	switch disp := uint64(f>>8) / uint64(w.typ.Size); uint8(f) {
	case 0:
		return nil
	case faultAlignment:
		return fmt.Errorf("%w: the region at offset %d is not aligned for the view's elements", rma.ErrType, disp)
	default:
		return fmt.Errorf("%w: an operation at offset %d reaches memory that is not attached", rma.ErrRange, disp)
	}
}
