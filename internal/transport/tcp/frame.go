package tcp

import (
	"encoding/binary"
	"errors"
	"fmt"
	"unsafe"

	"github.com/onesided/onesided/internal/transport"
)

// A frame is its kind and the length of its payload, as little-endian 32-bit words, then a
// transport.Header, and then the payload. Only a message has a payload.
const (
	headSize   = 8 + transport.HeaderSize
	maxPayload = 1 << 20
)

type frameKind uint32

const (
	messageFrame frameKind = 0x4f530001 + iota
	heartbeatFrame
	goodbyeFrame
	evictedFrame // see refusalOf
	isolatedFrame
)

// refusalOf returns what a peer is told that was lost for a cause.
func refusalOf(cause error) frameKind {
	if errors.Is(cause, transport.ErrIsolated) {
		return isolatedFrame
	}
	return evictedFrame
}

// endings are the causes of loss that frames stand for.
var endings = map[frameKind]error{
	goodbyeFrame: transport.ErrLeft, evictedFrame: transport.ErrEvicted, isolatedFrame: transport.ErrPeerIsolated,
}

var errFrame = errors.New("it sent a malformed frame")

func putHead(b *[headSize]byte, kind frameKind, h *transport.Header, size int) {
	binary.LittleEndian.PutUint32(b[0:], uint32(kind))
	binary.LittleEndian.PutUint32(b[4:], uint32(size))
	h.Encode((*[transport.HeaderSize]byte)(b[8:]))
}

// decoder turns one peer's stream, cut into pieces anywhere, into calls of a Receiver. It keeps
// no buffer between messages.
type decoder struct {
	from    int
	buffers *buffers
	counts  *counts

	head    [headSize]byte // a head that came in pieces
	headLen int
	header  transport.Header
	body    []byte  // where the payload that is on its way goes, or nil
	filled  int     // how much of body has come
	held    *buffer // what body lies in, unless the Receiver placed it
	active  bool    // set by every byte of a message; the owner clears it
}

// gap returns the missing part of the current payload. The caller reads into it and calls fill.
func (d *decoder) gap() []byte { return d.body[d.filled:] }

// fill notes that n bytes of the gap have come.
func (d *decoder) fill(r transport.Receiver, n int) {
	d.active = true
	if d.filled += n; d.filled == len(d.body) {
		d.deliver(r, d.body)
		d.release()
	}
}

func (d *decoder) release() {
	if d.held != nil {
		d.buffers.put(d.held)
	}
	d.body, d.filled, d.held = nil, 0, nil
}

// feed consumes data, which starts at an aligned address, follows a payload with no gap left, and
// may be overwritten. After an error, such as one of the endings, the stream is over.
func (d *decoder) feed(r transport.Receiver, data []byte) error {
	for at := 0; at < len(data); {
		head := data[at:]
		if d.headLen > 0 || len(head) < headSize {
			n := copy(d.head[d.headLen:], head)
			if d.headLen += n; d.headLen < headSize {
				return nil
			}
			head, d.headLen = d.head[:], 0
			at += n
		} else {
			at += headSize
		}
		kind, length := frameKind(binary.LittleEndian.Uint32(head)), binary.LittleEndian.Uint32(head[4:])
		switch {
		case kind == messageFrame && length <= maxPayload:
		case kind == heartbeatFrame && length == 0:
			continue
		case endings[kind] != nil && length == 0:
			return endings[kind]
		default:
			return fmt.Errorf("%w: kind %#x, %d bytes", errFrame, uint32(kind), length)
		}
		d.active = true
		d.header.Decode((*[transport.HeaderSize]byte)(head[8:]))
		size := int(length)
		if size > len(data)-at {
			d.begin(r, size, data[at:])
			return nil
		}
		// A payload that is not aligned slides back over bytes that are done with.
		start := at &^ 7
		if start != at {
			copy(data[start:], data[at:at+size])
		}
		d.deliver(r, data[start:start+size:start+size])
		at += size
	}
	return nil
}

// begin finds a home for a payload of which only a part has come.
func (d *decoder) begin(r transport.Receiver, size int, part []byte) {
	if d.body = r.Place(d.from, d.header, size); len(d.body) != size {
		d.held = d.buffers.get(size)
		d.body = d.held.bytes[:size:size]
	}
	d.filled = copy(d.body, part)
}

func (d *decoder) deliver(r transport.Receiver, payload []byte) {
	d.counts.framesIn.Add(1)
	d.counts.bytesIn.Add(uint64(len(payload)))
	r.Deliver(d.from, d.header, payload)
}

// aligned returns n > 0 bytes at an address that is a multiple of 8.
func aligned(n int) []byte {
	// On 32-bit machines the allocator aligns only objects of 8 bytes and more, as this one is.
	words := make([]uint64, (n+7)/8)
	return unsafe.Slice((*byte)(unsafe.Pointer(&words[0])), n)
}
