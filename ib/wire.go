//go:build ib

package ib

import (
	"encoding/binary"
	"errors"

	"github.com/onesided/onesided/internal/transport"
)

// Everything that ranks tell each other is little-endian.
var order = binary.LittleEndian

var errMalformed = errors.New("malformed")

// address is what peers need to reach a rank's device. The side channel's address follows it.
type address struct {
	GID                   [16]byte
	LID, MTU              uint16
	ReadsOut, ReadsIn     uint8
	Pairs                 uint8
	Ethernet, NeedsGlobal bool
	Partitions            [mostKeys]uint16
}

// offer is one end of a connection. It holds a remote key, so it goes only by the side channel.
type offer struct {
	Numbers [maxPairs]uint32
	Serial  uint32
	Key     uint32
	Landing uint64
}

// The kinds of the side channel's messages.
const (
	sideOffer   = iota + 1 // the payload is an offer
	sideReady              // the sender's queue pairs can receive
	sideRefusal            // the payload says why the sender cannot connect
	sideProbed             // the sender's device has reached this one
	sideUnfit              // the payload says why the devices cannot reach each other; the kinds below take over
	sideMessage            // the payload is a message's header and payload
	sideCredit             // for slotDebt of those
	sideWrite              // X: address; B: key
	sideRead               // X, B: the same; A: bytes; Y: ticket
	sideAtomic             // X, B, Y: the same; A: the opcode; the payload is its two operands
	sideResult             // Y: the ticket
)

// encode appends a struct of fixed size.
func encode[T address | offer](wire []byte, v T) []byte {
	wire, _ = binary.Append(wire, order, v) // it fails only for other types
	return wire
}

// An envelope precedes the header of each message.
type envelope struct {
	form form
	size uint32 // of the payload
	// The credits that the sender has ever returned, modulo 2^32.
	slots, landing uint32
}

type form uint32

const (
	formInSlot form = iota + 1 // a short or medium message: any payload follows the header
	formLong                   // the payload was written to the landing ring
	formCredit                 // only the envelope counts
)

const (
	envelopeSize = 16
	prefixSize   = envelopeSize + transport.HeaderSize
)

func (v envelope) put(b []byte) {
	order.PutUint32(b, uint32(v.form))
	order.PutUint32(b[4:], v.size)
	order.PutUint32(b[8:], v.slots)
	order.PutUint32(b[12:], v.landing)
}

func readEnvelope(b []byte) envelope {
	return envelope{form(order.Uint32(b)), order.Uint32(b[4:]), order.Uint32(b[8:]), order.Uint32(b[12:])}
}

func headerIn(message []byte) *[transport.HeaderSize]byte {
	return (*[transport.HeaderSize]byte)(message[envelopeSize:])
}
