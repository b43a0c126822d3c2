package group

import (
	"fmt"
	"math"
	"slices"

	"github.com/onesided/onesided/internal/datatype"
	"github.com/onesided/onesided/internal/progress/request"
	"github.com/onesided/onesided/internal/transport"
	"github.com/onesided/onesided/rma"
)

// The wildcards, the peer that does nothing, and the largest tag.
const (
	AnySource = math.MinInt32
	ProcNull  = math.MinInt32 + 1
	AnyTag    = math.MinInt32
	MaxTag    = math.MaxInt32
)

// Data is the memory of a slice, and its element type.
type Data struct {
	Bytes []byte
	Type  *datatype.Type
}

// DataOf describes a slice. The error is the group's Err, or else that of the type.
func DataOf[T any](g *Group, s []T) (Data, error) {
	if err := g.Err(); err != nil {
		return Data{}, err
	}
	t, err := datatype.Of[T]()
	if err != nil {
		return Data{}, err
	}
	return Data{datatype.Bytes(s), t}, nil
}

// isPlain reports whether an envelope names a member and a tag, and passes checkEnvelope for any type.
func (g *Group) isPlain(peer, tag int) bool {
	return uint(peer) < uint(len(g.members)) && uint(tag) <= MaxTag && !g.mixed
}

// checkEnvelope checks the arguments of a send or, if wild, of a receive.
func (g *Group) checkEnvelope(typ *datatype.Type, peer, tag int, wild bool) error {
	if uint(tag) > MaxTag && (!wild || tag != AnyTag) {
		return fmt.Errorf("%w: tag %d is not in 0 to %d", rma.ErrArg, tag, MaxTag)
	}
	if uint(peer) < uint(len(g.members)) {
		return g.checkPortable(typ, peer)
	}
	if peer == ProcNull || wild && peer == AnySource {
		return nil
	}
	return g.checkRank(peer)
}

func (g *Group) checkPortable(typ *datatype.Type, peer int) error {
	if g.mixed && g.Node.OtherWordSize(g.World(peer)) {
		return typ.CheckPortable()
	}
	return nil
}

// SendMessage returns once the data is the caller's again.
func (g *Group) SendMessage(d Data, to, tag int) error {
	if !g.isPlain(to, tag) {
		if err := g.checkEnvelope(d.Type, to, tag, false); err != nil || to == ProcNull {
			return err
		}
	}
	t, err := g.startSend(d, to, tag, flagAwaited)
	if t != nil {
		return g.endSend(t, "its message to be received")
	}
	return err
}

// StartMessage is SendMessage that does not wait. The request is nil if it is complete already.
func (g *Group) StartMessage(d Data, to, tag int) (*request.State, error) {
	if err := g.checkEnvelope(d.Type, to, tag, false); err != nil || to == ProcNull {
		return nil, err
	}
	t, err := g.startSend(d, to, tag, 0)
	if t != nil {
		return t.req, nil
	}
	return nil, err
}

// startSend sends a message, or else an offer of it and returns its transfer.
func (g *Group) startSend(d Data, to, tag int, flags uint8) (*transfer, error) {
	h := transport.Header{Kind: kindEager, Flags: flags, B: uint32(tag), X: uint64(d.Type.Signature), Y: uint64(len(d.Bytes))}
	world := g.address(to, &h)
	if len(d.Bytes) <= eagerLimit && g.office.hasCredit(world, len(d.Bytes)) && g.Node.Toss(world, &h, d.Bytes) {
		g.office.charge(world, len(d.Bytes)) // while the message travels
		return nil, nil
	}
	return g.sendOrOffer(d, to, h)
}

func (g *Group) sendOrOffer(d Data, to int, h transport.Header) (*transfer, error) {
	world, flags := g.World(to), h.Flags
	disguised := g.Node.Disguised && to != g.Me
	if len(d.Bytes) <= eagerLimit && g.office.spend(world, len(d.Bytes)) {
		if disguised {
			return nil, g.sendSwapped(to, h, d)
		}
		return nil, g.Send(to, h, d.Bytes, transport.Quiet)
	}
	if disguised {
		d.Bytes = slices.Clone(d.Bytes)
		d.Type.Swap(d.Bytes, d.Bytes)
	}

	t, mode := spareTransfers.Get().(*transfer), transport.Quiet
	t.envelope, t.flags, t.sending, t.buf = envelope{int32(to), int32(h.B)}, flags, true, d.Bytes
	if flags&flagAwaited == 0 {
		t.req, mode = request.New(g.Node), 0
	}
	g.mu.Lock()
	if err := g.obstacle(t.peer, flags); err != nil {
		g.mu.Unlock()
		return nil, err
	}
	g.serial++
	t.serial = g.serial
	g.track(t)
	h.Kind, h.X = kindOffer, h.X|uint64(t.ticket)<<32
	g.mu.Unlock()
	_ = g.Send(to, h, nil, mode) // whatever fails this fails the transfer
	return t, nil
}

func (g *Group) sendSwapped(to int, h transport.Header, d Data) error {
	m := newMessage(&h, d.Bytes)
	defer m.recycleMessage()
	d.Type.Swap(m.buf, m.buf)
	return g.Send(to, h, m.buf, transport.Quiet)
}

// endSend waits for the answer to an offer, and sends the data.
func (g *Group) endSend(t *transfer, what string) error {
	g.await(t, what, int(t.peer))
	err := t.err
	if err == nil {
		err = g.stream(t)
	}
	t.recycle()
	return err
}

func (g *Group) onClear(h *transport.Header) {
	g.mu.Lock()
	defer g.mu.Unlock()
	t := g.tracked(h)
	if t == nil || !t.sending {
		g.refuse(int(h.A), uint32(h.X), h.Flags)
		return
	}
	g.detach(t)
	t.head, t.buf = *h, t.buf[:min(h.Y, uint64(len(t.buf)))]
	switch {
	case t.req == nil || len(t.buf) == 0:
		g.finish(t)
	case len(t.buf) <= eagerLimit:
		g.Post(int(t.peer), transport.Header{Kind: kindData, B: uint32(h.X)}, t.buf, transport.Quiet)
		g.finish(t)
	case !g.Node.Go(func() { t.err = g.stream(t); g.finish(t) }):
		g.fail(t, errWorldClosed)
	}
}

// stream sends the data of a transfer that was cleared.
func (g *Group) stream(t *transfer) error {
	to, ticket := int(t.peer), uint32(t.head.X)
	most := g.Node.MaxPayload(g.World(to))
	for at := 0; at < len(t.buf); {
		if err := g.obstacle(t.peer, t.flags); err != nil {
			g.refuse(to, ticket, t.flags)
			return err
		}
		piece := t.buf[at:][:min(most, len(t.buf)-at)]
		if err := g.Send(to, transport.Header{Kind: kindData, B: ticket, Y: uint64(at)}, piece, transport.Quiet); err != nil {
			return err
		}
		if at += len(piece); at < len(t.buf) {
			g.Node.Poll() // the peer may be streaming too
		}
	}
	return nil
}

// Exchange sends one message while it receives another.
func (g *Group) Exchange(out Data, to, sendTag int, in Data, from, recvTag int) (Status, error) {
	if err := g.checkEnvelope(out.Type, to, sendTag, false); err != nil {
		return NoStatus, Named("comm", to, err)
	}
	if err := g.checkEnvelope(in.Type, from, recvTag, true); err != nil {
		return NoStatus, err
	}
	if from == ProcNull {
		return nullStatus, Named("comm", to, g.SendMessage(out, to, sendTag))
	}
	if len(out.Bytes) > 0 && len(in.Bytes) > 0 && &out.Bytes[0] == &in.Bytes[0] {
		out.Bytes = append([]byte(nil), out.Bytes...)
	}
	t := spareTransfers.Get().(*transfer)
	defer t.recycle()
	g.startReceive(t, in, from, recvTag, 0)
	sendErr := g.SendMessage(out, to, sendTag)
	if sendErr != nil {
		g.cancel(t)
	}
	g.await(t, "a message", from)
	if sendErr != nil {
		return t.status(), Named("comm", to, sendErr)
	}
	return t.status(), t.err
}
