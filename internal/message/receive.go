package message

import (
	"fmt"

	"github.com/onesided/onesided/internal/datatype"
	"github.com/onesided/onesided/internal/datatype/bulk"
	"github.com/onesided/onesided/internal/errcodec"
	"github.com/onesided/onesided/internal/group"
	"github.com/onesided/onesided/internal/sys"
	"github.com/onesided/onesided/internal/transport"
	"github.com/onesided/onesided/rma"
)

// Status describes a message.
type Status struct{ Source, Tag, Count int }

var (
	nullStatus = Status{Source: ProcNull, Tag: AnyTag}
	// NoStatus is the status of a receive that has no message.
	NoStatus = Status{Source: AnySource, Tag: AnyTag}
)

func (t *transfer) status() Status { return Status{int(t.peer), int(t.tag), count(t.size, t.typ)} }

func count(bytes int, typ *datatype.Type) int {
	if bytes == typ.Size {
		return 1
	}
	return bytes / typ.Size
}

// Receive waits for a message.
func (m *Matcher) Receive(d Data, from, tag int) (Status, error) {
	if err := m.checkEnvelope(d.Type, from, tag, true); err != nil {
		return NoStatus, err
	}
	if from == ProcNull {
		return nullStatus, nil
	}
	if got, ok := m.receiveInline(d, from, tag, 0, 0); ok {
		return Status{from, got, count(len(d.Bytes), d.Type)}, nil
	}
	t := spareTransfers.Get().(*transfer)
	m.startReceive(t, d, from, tag, 0)
	m.await(t, "a message", from)
	status, err := t.status(), t.err
	t.recycle()
	return status, err
}

// receiveInline receives a message without posting a receive, and returns its tag. That works if nothing
// else is in the mailbox, and the next message to arrive matches and just fills the buffer.
func (m *Matcher) receiveInline(d Data, from, tag int, flags uint8, number uint16) (got int, ok bool) {
	box := m.box(flags)
	if from == AnySource || m.g.Mixed || len(d.Bytes) > eagerLimit || !box.isEmpty() {
		return 0, false
	}
	world := m.g.World(from)
	h, payload := m.g.Node.Peek(world)
	if h == nil {
		return 0, false
	}
	got = int(h.B)
	ok = h.Object == m.g.ID && h.Kind == kindEager && h.Flags&^flagAwaited == flags && h.Code == number && (tag == got || tag == AnyTag) &&
		len(payload) == len(d.Bytes) && d.Type.Matches(uint32(h.X)) && box.isEmpty()
	if ok {
		copy(d.Bytes, payload)
		m.flow.refundInline(world, len(payload))
	}
	m.g.Node.Shared.Consume(ok)
	return got, ok
}

// cancel withdraws a receive that has no message. The caller holds the lock.
func (m *Matcher) cancel(t *transfer) bool {
	if !t.queued {
		return false
	}
	m.detach(t)
	t.envelope = envelope{AnySource, AnyTag}
	m.finish(t)
	return true
}

// startReceive matches t with a message that has come, or else posts it.
func (m *Matcher) startReceive(t *transfer, d Data, from, tag int, flags uint8) {
	m.mu.Lock()
	m.post(t, d, from, tag, flags)
	m.mu.Unlock()
}

// post is startReceive for a caller that holds the lock.
func (m *Matcher) post(t *transfer, d Data, from, tag int, flags uint8) {
	t.envelope, t.flags, t.buf, t.typ = envelope{int32(from), int32(tag)}, flags, d.Bytes, d.Type
	box := m.box(flags)
	m.serial++
	t.serial = m.serial
	if msg := box.message(t.envelope); msg != nil {
		box.messages.take(msg)
		m.accept(t, &msg.head, msg.buf)
		msg.recycleMessage()
	} else if err := m.obstacle(t.peer, flags); err != nil {
		m.fail(t, err)
	} else {
		box.receives.add(t)
	}
}

func (m *Matcher) onMessage(h *transport.Header, payload []byte) {
	longest := longestEager
	if h.Flags&flagBuffered != 0 {
		payload, longest = m.flow.borrow(m.g.World(int(h.A)), h), longestBuffered
	}
	if h.Kind == kindEager && (h.Y != uint64(len(payload)) || len(payload) > longest) || h.Kind == kindOffer && len(payload) > sourceSize {
		m.g.Evict(int(h.A), fmt.Errorf("it sent a malformed message of %d bytes", len(payload)))
		return
	}
	m.mu.Lock()
	m.match(h, payload)
	m.mu.Unlock()
}

// match gives a message to its receive, or else keeps it. The caller holds the lock.
func (m *Matcher) match(h *transport.Header, payload []byte) {
	box := m.box(h.Flags)
	if t := box.receive(envelope{int32(h.A), int32(h.B)}); t != nil {
		box.receives.take(t)
		m.accept(t, h, payload)
	} else if m.g.Err() != nil {
		m.discard(h)
	} else {
		box.messages.add(newMessage(h, payload))
		m.g.Wake(eventArrival)
	}
}

// accept gives a message to its receive.
func (m *Matcher) accept(t *transfer, h *transport.Header, payload []byte) {
	from := int(h.A)
	t.envelope, t.flags, t.number = envelope{int32(from), int32(h.B)}, h.Flags, h.Code
	if h.Y == uint64(len(t.buf)) && t.typ.Matches(uint32(h.X)) && !m.g.Mixed {
		t.size = len(t.buf)
	} else {
		t.size, t.err = m.judge(t, h, payload)
	}
	if h.Kind == kindEager {
		if bulk.Copy(t.buf[:t.size], payload); h.Flags&flagBuffered != 0 && m.g.Node.Progress.Closed() { // the buffer may have been unmapped
			t.size, t.err = 0, rma.ErrClosed
		}
		m.flow.release(m.g.World(from), h)
		m.complete(t)
		return
	}
	switch {
	case t.size == 0:
		m.answer(t, h, kindClear, 0, nil)
		m.finish(t)
	case !m.copyAcross(t, h, payload):
		m.track(t)
		m.answer(t, h, kindClear, t.size, nil)
		m.check(t)
	}
}

// answer asks the sender of an offer for n bytes.
func (m *Matcher) answer(t *transfer, offer *transport.Header, kind uint8, n int, payload []byte) {
	var mode transport.Mode
	if offer.Flags&flagAwaited != 0 && kind == kindClear {
		mode = transport.Quiet
	}
	m.g.Post(int(t.peer), transport.Header{Kind: kind, Flags: offer.Flags, B: uint32(offer.X >> 32), X: uint64(t.ticket), Y: uint64(n)}, payload, mode)
}

// judge returns how many bytes of a message go to the buffer of t, and what is wrong with it.
func (m *Matcher) judge(t *transfer, h *transport.Header, payload []byte) (int, error) {
	from, room := int(h.A), uint64(len(t.buf))
	if h.Flags&flagError != 0 {
		return 0, group.Blame(int(h.X>>32), errcodec.Decode(payload))
	}
	if err := m.checkType(t.typ, h); err != nil {
		return 0, err
	}
	sent, wanted := h.Y/uint64(t.typ.Size), len(t.buf)/t.typ.Size
	switch collective := h.Flags&flagCollective != 0; {
	case collective && h.Y > room:
		return 0, group.Blame(from, fmt.Errorf("%w: %w: it sent %d elements where rank %d expects %d", rma.ErrMismatch, rma.ErrTruncated, sent, m.g.Me, wanted))
	case collective && h.Y < room:
		return 0, group.Blame(from, fmt.Errorf("%w: it sent %d elements where rank %d expects %d", rma.ErrMismatch, sent, m.g.Me, wanted))
	case h.Y > room:
		return len(t.buf), group.Blame(from, fmt.Errorf("%w: %d elements for a buffer of %d", rma.ErrTruncated, sent, wanted))
	}
	return int(h.Y), nil
}

// checkType returns an error unless a message is made of whole elements of a type.
func (m *Matcher) checkType(typ *datatype.Type, h *transport.Header) error {
	from := int(h.A)
	if err := m.checkPortable(typ, from); err != nil {
		return group.Blame(from, err)
	}
	if h.Y > 0 && (!typ.Matches(uint32(h.X)) || h.Y%uint64(typ.Size) != 0) {
		return group.Blame(from, fmt.Errorf("%w: its message of %d bytes is not made of %v, as rank %d expects", rma.ErrMismatch, h.Y, typ, m.g.Me))
	}
	return nil
}

// complete ends a receive whose data has come.
func (m *Matcher) complete(t *transfer) {
	if t.timing != nil {
		t.timing.Record(t.way, t.size, sys.Now()-t.began)
	}
	if from := int(t.peer); m.g.Peer(from).Swapped {
		t.typ.Swap(t.buf[:t.size], t.buf[:t.size])
	}
	m.finish(t)
}

// destination returns the receive that n bytes of data belong to, or nil.
func (m *Matcher) destination(h *transport.Header, n int) *transfer {
	if t := m.tracked(h); t != nil && !t.sending && h.Y == uint64(t.moved) && n > 0 && n <= t.size-t.moved {
		return t
	}
	return nil
}

func (m *Matcher) place(h *transport.Header, n int) []byte {
	m.mu.Lock()
	defer m.mu.Unlock()
	t := m.destination(h, n)
	if t == nil {
		return nil
	}
	t.placing = true
	return t.buf[t.moved:][:n]
}

func (m *Matcher) onData(h *transport.Header, payload []byte) {
	m.mu.Lock()
	defer m.mu.Unlock()
	t := m.destination(h, len(payload))
	if t == nil {
		return
	}
	if !t.placing {
		bulk.Copy(t.buf[t.moved:], payload)
	}
	t.placing = false
	if t.moved += len(payload); t.moved == t.size {
		m.detach(t)
		m.complete(t)
	} else {
		m.check(t)
	}
}
