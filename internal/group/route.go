package group

import (
	"bytes"
	"sync"
	"sync/atomic"

	"github.com/onesided/onesided/internal/transport"
)

// The kinds of a group's messages. Header.A is always the sender's rank.
const (
	kindEager   = iota + 1 // B: tag; X: signature; Y: bytes; the data follows
	kindOffer              // the same without the data, and with the sender's ticket in X's upper half
	kindClear              // B: the sender's ticket; X: the receiver's; Y: the bytes that it wants
	kindData               // B: the receiver's ticket; Y: offset
	kindRefuse             // B: the ticket of a transfer whose other end was closed
	kindCredit             // to the office; Y: bytes
	kindToken              // B: a barrier's step
	kindRevoke             //
	kindDoom               // Y: the first collective that cannot end
	kindVote               // Code: topic; B: the sender's object id; X: the target's rank; Y: round
	kindAsk                // the same, to a child whose vote is missing
	kindVerdict            // the same

	// FirstServiceKind is the lowest Header.Kind that goes to the Service.
	FirstServiceKind = 32
)

// Service is a protocol that runs on a forked group. Place, Deliver and Lost are those of a
// node.Object. Header.Object and Header.A are the group's; the other fields are the service's.
type Service interface {
	Place(from int, h transport.Header, n int) []byte
	Deliver(from int, h transport.Header, payload []byte)
	Lost(rank int)
	// Slow closes every path to a rank that asks neither Err nor Gone. It comes before a revocation or
	// a loss shows in those, so that no call succeeds after another has failed. It must not wait.
	Slow(rank int)
	// Stop says that Err has become non-nil. It may come more than once. Messages are still
	// delivered after a revocation.
	Stop()
}

func (g *Group) address(to int, h *transport.Header) int {
	h.Object, h.A = g.ids[to], uint32(g.Me)
	return int(g.members[to])
}

// Send is node.Send to a member, which may be this rank.
func (g *Group) Send(to int, h transport.Header, payload []byte, mode transport.Mode) error {
	world := g.address(to, &h)
	return g.Node.Send(world, h, payload, mode)
}

// Post is node.Post to a member.
func (g *Group) Post(to int, h transport.Header, payload []byte, mode transport.Mode) {
	world := g.address(to, &h)
	g.Node.Post(world, h, payload, mode)
}

// Lend is node.Lend to a member.
func (g *Group) Lend(to int, h transport.Header, payload []byte, mode transport.Mode) {
	world := g.address(to, &h)
	g.Node.Lend(world, h, payload, mode)
}

// A gate holds back what comes for a group until this rank, too, has finished making it.
type gate struct {
	open atomic.Bool
	mu   sync.Mutex
	held []func()
}

// hold keeps event for later, unless the gate has opened meanwhile.
func (t *gate) hold(event func()) {
	t.mu.Lock()
	open := t.open.Load()
	if !open {
		t.held = append(t.held, event)
	}
	t.mu.Unlock()
	if open {
		event()
	}
}

func (t *gate) release() {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, event := range t.held {
		event()
	}
	t.held = nil
	t.open.Store(true)
}

// object is a group as its node sees it.
type object Group

func (g *Group) isSender(world int, h *transport.Header) bool {
	return h.A < uint32(len(g.members)) && int(g.members[h.A]) == world
}

func (o *object) Place(world int, h transport.Header, n int) []byte {
	switch g := (*Group)(o); {
	case !g.gate.open.Load() || !g.isSender(world, &h):
	case h.Kind == kindData:
		return g.place(&h, n)
	case h.Kind >= FirstServiceKind && g.service != nil:
		return g.service.Place(int(h.A), h, n)
	}
	return nil
}

func (o *object) Deliver(world int, h transport.Header, payload []byte) {
	if g := (*Group)(o); g.gate.open.Load() {
		g.deliver(world, &h, payload)
	} else {
		g.deliverLater(world, h, payload)
	}
}

func (g *Group) deliverLater(world int, h transport.Header, payload []byte) {
	kept := aligned(len(payload))
	copy(kept, payload)
	g.gate.hold(func() { g.deliver(world, &h, kept) })
}

// aligned returns n bytes that can hold any element type.
func aligned(n int) []byte { return make([]byte, n, max(n+7, n)&^7) }

func (g *Group) deliver(world int, h *transport.Header, payload []byte) {
	if !g.isSender(world, h) {
		return
	}
	switch h.Kind {
	case kindToken:
		g.onToken(h)
	case kindEager, kindOffer:
		g.onMessage(h, payload)
	case kindClear:
		g.onClear(h)
	case kindData:
		g.onData(h, payload)
	case kindRefuse:
		g.onRefuse(h)
	case kindRevoke:
		g.revoke()
	case kindDoom:
		g.doom(h.Y)
	case kindVote, kindAsk, kindVerdict:
		g.onAgreement(h, bytes.Clone(payload))
	default:
		if h.Kind >= FirstServiceKind && g.service != nil {
			g.service.Deliver(int(h.A), *h, payload)
		}
	}
}

func (o *object) Losing(world int) {
	g := (*Group)(o)
	g.gate.hold(func() {
		if rank, ok := g.RankOf(world); ok && g.service != nil {
			g.service.Slow(rank)
		}
	})
}

func (o *object) Lost(world int) {
	g := (*Group)(o)
	g.gate.hold(func() {
		if rank, ok := g.RankOf(world); ok {
			g.lost(rank)
		}
	})
}

func (o *object) Shut() {
	g := (*Group)(o)
	g.gate.hold(g.shut)
}
