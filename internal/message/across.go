package message

import (
	"encoding/binary"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/onesided/onesided/internal/datatype"
	"github.com/onesided/onesided/internal/node"
	"github.com/onesided/onesided/internal/sys"
	"github.com/onesided/onesided/internal/transport"
)

// On one host, the receiver of a long message has the kernel copy it from the sender's buffer. The offer
// says where that is, and where the sender keeps a random stamp until it lets go of the buffer. The copy
// reads the stamp last, and counts only if it is still there.
const (
	sourceSize = 3 * 8
	// The payload of kindHelp is an address, and then the Object and the A of the answer.
	placeSize = 2 * 8
	// A longer copy would hold up the rank's other messages, and is bound by memory anyway.
	longestAcross = 16 << 20
)

var spareSources = sync.Pool{New: func() any { return new([sourceSize]byte) }}

// source stamps a send, and returns the payload of its offer.
func (t *transfer) source(b *[sourceSize]byte) []byte {
	stamp := rand.Uint64() | 1
	t.stamp.Store(stamp)
	binary.LittleEndian.PutUint64(b[0:], datatype.Address(t.buf))
	binary.LittleEndian.PutUint64(b[8:], datatype.Address(datatype.One(&t.stamp)))
	binary.NativeEndian.PutUint64(b[16:], ^stamp) // so that no copy of the offer passes for the stamp
	return b[:]
}

// copyAcross begins a receive whose message has been offered, if the kernel is to copy it. It reports
// whether it has taken care of the receive.
func (m *Matcher) copyAcross(t *transfer, offer *transport.Header, source []byte) bool {
	from := int(t.peer)
	if len(source) != sourceSize || !m.g.Peer(from).Shared {
		return false
	}
	if t.way = node.Across; !m.g.Node.Progress.Crowded() { // else the sender may have no core to help with
		t.timing, t.began = m.flow.timing(m.g.World(from), t.size), sys.Now()
		last := node.Streamed
		if offer.Flags&flagAwaited != 0 && offer.Flags&flagExchanging == 0 { // it has nothing else to do
			last = node.Halved
		}
		t.way = t.timing.Choose(last)
	}
	switch {
	case t.way == node.Halved && m.obstacle(t.peer, t.flags) == nil:
		place := spareSources.Get().(*[sourceSize]byte)
		defer spareSources.Put(place)
		binary.LittleEndian.PutUint64(place[:], datatype.Address(t.buf))
		binary.LittleEndian.PutUint64(place[8:], uint64(from)<<32|uint64(m.g.ID))
		m.track(t)
		m.g.Pin()
		t.placing, t.pinned = true, true
		m.answer(t, offer, kindHelp, t.size/2, place[:placeSize])
		t.head, t.halfRead = *offer, m.read(t, source, t.size/2)
		return true
	case t.way == node.Streamed:
		return false
	case !m.read(t, source, 0):
		t.giveUpWay()
		return false
	}
	m.answer(t, offer, kindClear, 0, nil)
	m.complete(t)
	return true
}

// giveUpWay charges a way that has failed so much that it is only retried now and then.
func (t *transfer) giveUpWay() {
	if t.timing != nil {
		t.timing.Record(t.way, t.size, time.Minute)
		t.timing = nil
	}
}

// read fills a receive, from a byte on, from the source of its offer. It reports whether that has worked.
func (m *Matcher) read(t *transfer, source []byte, at int) bool {
	var stamp [8]byte
	return m.g.Node.Shared.CopyAcross(m.g.World(int(t.peer)), false,
		sys.Span{Local: t.buf[at:t.size], Remote: binary.LittleEndian.Uint64(source) + uint64(at)},
		sys.Span{Local: stamp[:], Remote: binary.LittleEndian.Uint64(source[8:])},
	) && binary.NativeEndian.Uint64(stamp[:]) == ^binary.NativeEndian.Uint64(source[16:])
}

// onHelp writes the first half of a message to its receiver. That cannot let go of its buffer until it has the
// answer, so there is one even if the send is over.
func (m *Matcher) onHelp(h *transport.Header, place []byte) {
	m.mu.Lock()
	defer m.mu.Unlock()
	answer := transport.Header{Kind: kindHelped, B: uint32(h.X)}
	if t := m.tracked(h); t != nil && t.stamp.Load() != 0 && h.Y <= uint64(len(t.buf)) && len(place) == placeSize &&
		m.g.Node.Shared.CopyAcross(m.g.World(int(h.A)), true, sys.Span{Local: t.buf[:h.Y], Remote: binary.LittleEndian.Uint64(place)}, sys.Span{}) {
		answer.Y = h.Y
	}
	m.g.Post(int(h.A), answer, nil, 0)
}

// declineHelp is onHelp for a communicator that is no more.
func (f *FlowControl) declineHelp(world int, h *transport.Header, place []byte) {
	if le := binary.LittleEndian; len(place) == placeSize {
		f.node.Router.Post(world, transport.Header{Kind: kindHelped, Object: le.Uint32(place[8:]), A: le.Uint32(place[12:]), B: uint32(h.X)}, nil, 0)
	}
}

func (m *Matcher) unpin(t *transfer) {
	if t.pinned {
		t.pinned = false
		m.g.Unpin()
	}
}

// onHelped ends a receive that is copied in halves, or else starts it again as a stream.
func (m *Matcher) onHelped(h *transport.Header) {
	m.mu.Lock()
	defer m.mu.Unlock()
	t := m.tracked(h)
	if t == nil || t.sending || !t.pinned {
		return
	}
	m.unpin(t)
	if t.placing = false; t.halfRead && h.Y == uint64(t.size/2) {
		m.detach(t)
		m.answer(t, &t.head, kindClear, 0, nil)
		m.complete(t)
		return
	}
	t.giveUpWay()
	m.answer(t, &t.head, kindClear, t.size, nil)
	m.check(t)
}

func (f *FlowControl) timing(world, size int) *node.Timing {
	all := &f.credits[world].timings
	if all.Load() == nil {
		all.CompareAndSwap(nil, new(node.Timings))
	}
	return all.Load().For(size)
}
