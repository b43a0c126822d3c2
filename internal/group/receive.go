package group

import (
	"context"
	"fmt"

	"github.com/onesided/onesided/internal/datatype"
	"github.com/onesided/onesided/internal/datatype/bulk"
	"github.com/onesided/onesided/internal/node"
	"github.com/onesided/onesided/internal/progress/request"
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
func (g *Group) Receive(d Data, from, tag int) (Status, error) {
	if err := g.checkEnvelope(d.Type, from, tag, true); err != nil {
		return NoStatus, err
	}
	if from == ProcNull {
		return nullStatus, nil
	}
	if got, ok := g.catch(d, from, tag, 0); ok {
		return Status{from, got, count(len(d.Bytes), d.Type)}, nil
	}
	t := spareTransfers.Get().(*transfer)
	g.startReceive(t, d, from, tag, 0)
	g.await(t, "a message", from)
	status, err := t.status(), t.err
	t.recycle()
	return status, err
}

// catch receives a message without posting a receive, and returns its tag. That works if nothing
// else is in the mailbox, and the next message to arrive matches and just fills the buffer.
func (g *Group) catch(d Data, from, tag int, flags uint8) (got int, ok bool) {
	box := g.box(flags)
	if from == AnySource || g.mixed || len(d.Bytes) > eagerLimit || !box.isEmpty() {
		return 0, false
	}
	world := g.World(from)
	ok = g.Node.Catch(world, func(h *transport.Header, payload []byte) bool {
		got = int(h.B)
		if h.Object != g.ID || h.Kind != kindEager || h.Flags&^flagAwaited != flags || tag != got && tag != AnyTag ||
			len(payload) != len(d.Bytes) || !d.Type.Matches(uint32(h.X)) || !box.isEmpty() {
			return false
		}
		copy(d.Bytes, payload)
		g.office.refundCaught(world, len(payload))
		return true
	})
	return got, ok
}

// Pending is a receive that nobody waits in.
type Pending struct {
	g *Group
	t transfer
}

// StartReceive is Receive that does not wait. It fills in p, and returns its request.
func (g *Group) StartReceive(p *Pending, d Data, from, tag int) (*request.State, error) {
	if err := g.checkEnvelope(d.Type, from, tag, true); err != nil {
		return nil, err
	}
	p.g = g
	if from == ProcNull {
		p.t.envelope, p.t.typ = envelope{ProcNull, AnyTag}, d.Type
		return nil, nil
	}
	p.t.req = request.New(g.Node)
	g.startReceive(&p.t, d, from, tag, 0)
	return p.t.req, nil
}

// Status describes the message, or is NoStatus until the receive is complete.
func (p *Pending) Status() Status {
	if p.g == nil || !p.t.req.Finished() {
		return NoStatus
	}
	return p.t.status()
}

// Cancel completes the receive with no message, unless one has been matched.
func (p *Pending) Cancel() bool {
	if p.g == nil {
		return false
	}
	p.g.Node.Poll()
	return p.g.cancel(&p.t)
}

func (g *Group) cancel(t *transfer) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	if !t.queued {
		return false
	}
	g.detach(t)
	t.envelope = envelope{AnySource, AnyTag}
	g.finish(t)
	return true
}

// startReceive matches t with a message that has come, or else posts it.
func (g *Group) startReceive(t *transfer, d Data, from, tag int, flags uint8) {
	t.envelope, t.flags, t.buf, t.typ = envelope{int32(from), int32(tag)}, flags, d.Bytes, d.Type
	box := g.box(flags)
	g.mu.Lock()
	g.serial++
	t.serial = g.serial
	if m := box.message(t.envelope); m != nil {
		box.messages.take(m)
		g.accept(t, &m.head, m.buf)
		m.recycleMessage()
	} else if err := g.obstacle(t.peer, flags); err != nil {
		g.fail(t, err)
	} else {
		box.receives.add(t)
	}
	g.mu.Unlock()
}

func (g *Group) onMessage(h *transport.Header, payload []byte) {
	if h.Kind == kindEager && (h.Y != uint64(len(payload)) || len(payload) > eagerLimit) || h.Kind == kindOffer && len(payload) > 0 {
		g.Node.Evict(g.World(int(h.A)), fmt.Errorf("it sent a malformed message of %d bytes", len(payload)))
		return
	}
	box := g.box(h.Flags)
	g.mu.Lock()
	if t := box.receive(envelope{int32(h.A), int32(h.B)}); t != nil {
		box.receives.take(t)
		g.accept(t, h, payload)
	} else if g.Err() != nil {
		g.discard(h, payload)
	} else {
		box.messages.add(newMessage(h, payload))
		g.Node.Wake(g.event(eventArrival))
	}
	g.mu.Unlock()
}

// accept gives a message to its receive.
func (g *Group) accept(t *transfer, h *transport.Header, payload []byte) {
	from := int(h.A)
	t.envelope, t.flags = envelope{int32(from), int32(h.B)}, h.Flags
	if h.Y == uint64(len(t.buf)) && t.typ.Matches(uint32(h.X)) && !g.mixed {
		t.size = len(t.buf)
	} else {
		t.size, t.err = g.judge(t, h, payload)
	}
	if h.Kind == kindEager {
		copy(t.buf[:t.size], payload)
		g.office.refund(g.World(from), len(payload))
		g.complete(t)
		return
	}
	var mode transport.Mode
	if h.Flags&flagAwaited != 0 {
		mode = transport.Quiet
	}
	if t.size > 0 {
		g.track(t)
	}
	g.Post(from, transport.Header{Kind: kindClear, Flags: h.Flags, B: uint32(h.X >> 32), X: uint64(t.ticket), Y: uint64(t.size)}, nil, mode)
	if t.size > 0 {
		g.check(t)
	} else {
		g.finish(t)
	}
}

// judge returns how many bytes of a message go to the buffer of t, and what is wrong with it.
func (g *Group) judge(t *transfer, h *transport.Header, payload []byte) (int, error) {
	from, room := int(h.A), uint64(len(t.buf))
	if h.Flags&flagPoison != 0 {
		return 0, blame(int(h.X>>32), node.DecodeError(payload))
	}
	if err := g.checkType(t.typ, h); err != nil {
		return 0, err
	}
	sent, wanted := h.Y/uint64(t.typ.Size), len(t.buf)/t.typ.Size
	switch collective := h.Flags&flagCollective != 0; {
	case collective && h.Y > room:
		return 0, blame(from, fmt.Errorf("%w: %w: it sent %d elements where rank %d expects %d", rma.ErrMismatch, rma.ErrTruncated, sent, g.Me, wanted))
	case collective && h.Y < room:
		return 0, blame(from, fmt.Errorf("%w: it sent %d elements where rank %d expects %d", rma.ErrMismatch, sent, g.Me, wanted))
	case h.Y > room:
		return len(t.buf), blame(from, fmt.Errorf("%w: %d elements for a buffer of %d", rma.ErrTruncated, sent, wanted))
	}
	return int(h.Y), nil
}

// checkType returns an error unless a message is made of whole elements of a type.
func (g *Group) checkType(typ *datatype.Type, h *transport.Header) error {
	from := int(h.A)
	if err := g.checkPortable(typ, from); err != nil {
		return blame(from, err)
	}
	if h.Y > 0 && (!typ.Matches(uint32(h.X)) || h.Y%uint64(typ.Size) != 0) {
		return blame(from, fmt.Errorf("%w: its message of %d bytes is not made of %v, as rank %d expects", rma.ErrMismatch, h.Y, typ, g.Me))
	}
	return nil
}

// complete ends a receive whose data has come.
func (g *Group) complete(t *transfer) {
	if from := int(t.peer); g.Node.Swapped(g.World(from)) != g.Node.Disguised && from != g.Me {
		t.typ.Swap(t.buf[:t.size], t.buf[:t.size])
	}
	g.finish(t)
}

// destination returns the receive that n bytes of data belong to, or nil.
func (g *Group) destination(h *transport.Header, n int) *transfer {
	if t := g.tracked(h); t != nil && !t.sending && h.Y == uint64(t.moved) && n > 0 && n <= t.size-t.moved {
		return t
	}
	return nil
}

func (g *Group) place(h *transport.Header, n int) []byte {
	g.mu.Lock()
	defer g.mu.Unlock()
	t := g.destination(h, n)
	if t == nil {
		return nil
	}
	t.placing = true
	return t.buf[t.moved:][:n]
}

func (g *Group) onData(h *transport.Header, payload []byte) {
	g.mu.Lock()
	defer g.mu.Unlock()
	t := g.destination(h, len(payload))
	if t == nil {
		return
	}
	if !t.placing {
		bulk.Copy(t.buf[t.moved:], payload)
	}
	t.placing = false
	if t.moved += len(payload); t.moved == t.size {
		g.detach(t)
		g.complete(t)
	} else {
		g.check(t)
	}
	g.retire()
}

// Probe describes the message that a receive would get. Without wait, it reports whether there is one.
func (g *Group) Probe(typ *datatype.Type, from, tag int, wait bool) (Status, bool, error) {
	if err := g.checkEnvelope(typ, from, tag, true); err != nil {
		return NoStatus, false, err
	}
	if from == ProcNull {
		return nullStatus, true, nil
	}
	g.Node.Poll()
	w := g.Node.Wait(g.event(eventArrival), g.purpose("a message", from))
	defer w.End()
	for {
		if status, found, err := g.peek(typ, envelope{int32(from), int32(tag)}); found || err != nil || !wait {
			return status, found, err
		}
		_ = w.Pause(context.Background())
	}
}

func (g *Group) peek(typ *datatype.Type, pattern envelope) (Status, bool, error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	m := g.box(0).message(pattern)
	if m == nil {
		return NoStatus, false, g.obstacle(pattern.peer, 0)
	}
	status := Status{Source: int(m.peer), Tag: int(m.tag)}
	if err := g.checkType(typ, &m.head); err != nil {
		return status, true, err
	}
	n := m.head.Y / uint64(typ.Size)
	if status.Count = int(n); status.Count < 0 || uint64(status.Count) != n {
		return status, true, blame(status.Source, fmt.Errorf("%w: its message has %d elements, more than an int can count", rma.ErrRange, n))
	}
	return status, true, nil
}
