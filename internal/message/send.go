package message

import (
	"bytes"
	"cmp"
	"fmt"
	"math"

	"github.com/onesided/onesided/internal/datatype"
	"github.com/onesided/onesided/internal/group"
	"github.com/onesided/onesided/internal/progress/request"
	"github.com/onesided/onesided/internal/transport"
	"github.com/onesided/onesided/rma"
)

// The wildcards, the peer that does nothing, and the largest tag.
const (
	AnySource = group.AnySource
	ProcNull  = group.ProcNull
	AnyTag    = math.MinInt32
	MaxTag    = math.MaxInt32
)

// Data is the memory of a slice, and its element type.
type Data struct {
	Bytes []byte
	Type  *datatype.Type
}

// DataOf describes a slice. The error is the group's Err, or else that of the type.
func DataOf[T any](g *group.Group, s []T) (Data, error) {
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
func (m *Matcher) isPlain(peer, tag int) bool {
	return uint(peer) < uint(m.g.Size()) && uint(tag) <= MaxTag && !m.g.Mixed
}

// checkEnvelope checks the arguments of a send or, if wild, of a receive.
func (m *Matcher) checkEnvelope(typ *datatype.Type, peer, tag int, wild bool) error {
	if uint(tag) > MaxTag && (!wild || tag != AnyTag) {
		return fmt.Errorf("%w: tag %d is not in 0 to %d", rma.ErrArg, tag, MaxTag)
	}
	if uint(peer) < uint(m.g.Size()) {
		return m.checkPortable(typ, peer)
	}
	if peer == ProcNull || wild && peer == AnySource {
		return nil
	}
	return m.g.CheckRank(peer)
}

func (m *Matcher) checkPortable(typ *datatype.Type, peer int) error {
	if m.g.Mixed && m.g.Peer(peer).OtherWordSize {
		return typ.CheckPortable()
	}
	return nil
}

// Send returns once the data is the caller's again.
func (m *Matcher) Send(d Data, to, tag int) error {
	if !m.isPlain(to, tag) {
		if err := m.checkEnvelope(d.Type, to, tag, false); err != nil || to == ProcNull {
			return err
		}
	}
	return m.send(d, to, tag, 0)
}

// SendPrivate is Send for the library's own messages, which only ReceivePrivate gets.
func (m *Matcher) SendPrivate(b []byte, to, tag int) error {
	return m.send(Data{b, byteType}, to, tag, flagPrivate)
}

var byteType, _ = datatype.Of[byte]()

func (m *Matcher) send(d Data, to, tag int, flags uint8) error {
	t, err := m.startSend(d, to, tag, flags|flagAwaited, 0)
	if t != nil {
		return m.endSend(t, "its message to be received")
	}
	return err
}

// StartSend is Send that does not wait. The request is nil if it is complete already.
func (m *Matcher) StartSend(d Data, to, tag int) (*request.State, error) {
	if !m.isPlain(to, tag) {
		if err := m.checkEnvelope(d.Type, to, tag, false); err != nil || to == ProcNull {
			return nil, err
		}
	}
	if len(d.Bytes) <= longestBundled && m.bundleTo(to).add(d, tag) {
		return m.flow.deferred, nil
	}
	switch t, err := m.startSend(d, to, tag, 0, 0); {
	case t != nil:
		return t.req, nil
	case err != nil:
		return nil, err
	}
	return m.flow.deferred, nil
}

func eager(d Data, tag int, flags uint8, number uint16) transport.Header {
	return transport.Header{Kind: kindEager, Flags: flags, Code: number, B: uint32(tag), X: uint64(d.Type.Signature), Y: uint64(len(d.Bytes))}
}

// startSend sends a message, or else an offer of it and returns its transfer.
func (m *Matcher) startSend(d Data, to, tag int, flags uint8, number uint16) (*transfer, error) {
	h := eager(d, tag, flags, number)
	if all := m.bundles.Load(); flags&flagCollective == 0 && all != nil {
		if err := (*all)[to].Load().send(); err != nil {
			return nil, err
		}
	}
	if len(d.Bytes) > eagerLimit || m.isShared(d.Bytes, flags) {
		if sent, err := m.sendBuffered(d.Bytes, to, h); sent {
			return nil, err
		}
	}
	world := m.g.Address(to, &h)
	if len(d.Bytes) <= eagerLimit && m.flow.hasCredit(world, len(d.Bytes)) && m.g.Node.Inject(world, h.Pack(), d.Bytes) {
		m.flow.charge(world, len(d.Bytes)) // while the message travels
		return nil, nil
	}
	return m.sendOrOffer(d, to, h)
}

func (m *Matcher) sendOrOffer(d Data, to int, h transport.Header) (*transfer, error) {
	world, flags := m.g.World(to), h.Flags
	limit := eagerLimit
	if flags&flagAwaited != 0 { // a long Isend must not take the credit that a later Send relies on
		limit = min(longestEager, m.g.Peer(to).MaxPayload)
	}
	if len(d.Bytes) <= limit && m.flow.spend(world, len(d.Bytes)) {
		err := m.g.Send(to, h, d.Bytes, transport.Quiet)
		if err != nil {
			m.flow.unspend(world, len(d.Bytes))
		}
		return nil, err
	}

	t, mode := spareTransfers.Get().(*transfer), transport.Quiet
	t.envelope, t.flags, t.sending, t.buf = envelope{int32(to), int32(h.B)}, flags, true, d.Bytes
	if flags&flagAwaited == 0 {
		t.req, mode = request.New(&m.g.Node.Requests), 0
	}
	m.mu.Lock()
	if err := m.obstacle(t.peer, flags); err != nil {
		m.mu.Unlock()
		return nil, err
	}
	m.serial++
	t.serial = m.serial
	m.track(t)
	h.Kind, h.X = kindOffer, h.X|uint64(t.ticket)<<32
	var source []byte
	if m.g.Peer(to).Shared && len(d.Bytes) > eagerLimit && len(d.Bytes) <= longestAcross {
		b := spareSources.Get().(*[sourceSize]byte)
		defer spareSources.Put(b)
		source = t.source(b)
	}
	m.mu.Unlock()
	_ = m.g.Send(to, h, source, mode) // whatever fails this fails the transfer
	return t, nil
}

// endSend waits for the answer to an offer, and sends the data.
func (m *Matcher) endSend(t *transfer, what string) error {
	m.await(t, what, int(t.peer))
	err := t.err
	if err == nil {
		err = m.stream(t)
	}
	t.recycle()
	return err
}

func (m *Matcher) onClear(h *transport.Header) {
	m.mu.Lock()
	defer m.mu.Unlock()
	t := m.tracked(h)
	if t == nil || !t.sending {
		m.refuse(int(h.A), uint32(h.X), h.Flags)
		return
	}
	m.detach(t)
	t.head, t.buf = *h, t.buf[:min(h.Y, uint64(len(t.buf)))]
	switch {
	case t.req == nil || len(t.buf) == 0:
		m.finish(t)
	case len(t.buf) <= eagerLimit:
		m.g.Post(int(t.peer), transport.Header{Kind: kindData, B: uint32(h.X)}, t.buf, transport.Quiet)
		m.finish(t)
	case !m.g.Node.Progress.Go(func() { t.err = m.stream(t); m.finish(t) }):
		m.fail(t, rma.ErrClosed)
	}
}

// stream sends the data of a transfer that was cleared.
func (m *Matcher) stream(t *transfer) error {
	to, ticket := int(t.peer), uint32(t.head.X)
	most := m.g.Peer(to).MaxPayload
	for at := 0; at < len(t.buf); {
		if err := m.obstacle(t.peer, t.flags); err != nil {
			m.refuse(to, ticket, t.flags)
			return err
		}
		piece := t.buf[at:][:min(most, len(t.buf)-at)]
		if err := m.g.Send(to, transport.Header{Kind: kindData, B: ticket, Y: uint64(at)}, piece, transport.Quiet); err != nil {
			m.refuse(to, ticket, t.flags)
			return err
		}
		if at += len(piece); at < len(t.buf) {
			m.g.Node.Progress.Poll() // the peer may be streaming too
		}
	}
	return nil
}

// Exchange sends one message while it receives another.
func (m *Matcher) Exchange(out Data, to, sendTag int, in Data, from, recvTag int) (Status, error) {
	if err := m.checkEnvelope(out.Type, to, sendTag, false); err != nil {
		return NoStatus, group.Blame(to, err)
	}
	if err := m.checkEnvelope(in.Type, from, recvTag, true); err != nil {
		return NoStatus, err
	}
	if from == ProcNull {
		return nullStatus, group.Blame(to, m.Send(out, to, sendTag))
	}
	if to == ProcNull {
		return m.Receive(in, from, recvTag)
	}
	if datatype.Overlap(out.Bytes, in.Bytes) {
		out.Bytes = bytes.Clone(out.Bytes)
	}
	flags := uint8(flagAwaited)
	if len(out.Bytes) > eagerLimit {
		flags |= flagExchanging
	}
	offer, err := m.startSend(out, to, sendTag, flags, 0)
	if err != nil {
		return NoStatus, group.Blame(to, err)
	}
	if offer == nil {
		return m.Receive(in, from, recvTag)
	}
	t := spareTransfers.Get().(*transfer)
	defer t.recycle()
	m.startReceive(t, in, from, recvTag, 0)
	if err = m.endSend(offer, "its message to be received"); err != nil {
		m.mu.Lock()
		m.cancel(t)
		m.mu.Unlock()
	}
	m.await(t, "a message", from)
	return t.status(), cmp.Or(group.Blame(to, err), t.err)
}
