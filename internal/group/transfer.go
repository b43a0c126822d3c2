package group

import (
	"context"
	"fmt"
	"math/bits"
	"sync"
	"sync/atomic"

	"github.com/onesided/onesided/internal/datatype"
	"github.com/onesided/onesided/internal/node"
	"github.com/onesided/onesided/internal/progress/request"
	"github.com/onesided/onesided/internal/transport"
	"github.com/onesided/onesided/rma"
)

// The flags of a message.
const (
	flagCollective = 1 << iota // also the index of its mailbox
	flagPoison                 // the payload is an error: see turn
	flagDiscord                // the ranks do not run the same algorithm: see turn
	flagAwaited                // the sender of an offer waits for the answer
)

// A transfer is a receive, a send that waits for its receive, or a message that does. Its fields
// belong to the group's lock while it is in a mailbox or among the moving.
type transfer struct {
	envelope
	links    [threads]links
	serial   uint64
	queued   bool
	indexed  uint8
	flags    uint8
	sending  bool
	hopeless bool // it met an obstacle
	placing  bool // a transport is writing to buf
	ready    atomic.Bool

	buf         []byte
	typ         *datatype.Type
	head        transport.Header // a message's own; for a send, the receiver's answer
	ticket      uint32
	size, moved int
	err         error
	req         *request.State // nil if a goroutine waits
}

var spareTransfers = sync.Pool{New: func() any { return new(transfer) }}

func (t *transfer) recycle() {
	*t = transfer{}
	spareTransfers.Put(t)
}

// spareMessages holds transfers by the power of two that their buffer has room for.
var spareMessages [16 + 1]sync.Pool

func sizeClass(n int) int { return bits.Len(uint(max(n, 16) - 1)) }

func newMessage(h *transport.Header, payload []byte) *transfer {
	class := sizeClass(len(payload))
	m, ok := spareMessages[class].Get().(*transfer)
	if !ok {
		m = &transfer{buf: make([]byte, 1<<class)}
	}
	m.envelope, m.head, m.buf = envelope{int32(h.A), int32(h.B)}, *h, append(m.buf[:0], payload...)
	return m
}

func (m *transfer) recycleMessage() { spareMessages[sizeClass(len(m.buf))].Put(m) }

func (g *Group) box(flags uint8) *mailbox { return &g.boxes[flags&flagCollective] }

// track gives t a ticket, by which its other end names it.
func (g *Group) track(t *transfer) {
	if g.moving == nil {
		g.moving = map[uint32]*transfer{}
	}
	for g.ticket++; g.ticket == 0 || g.moving[g.ticket] != nil; g.ticket++ {
	}
	t.ticket, g.moving[g.ticket] = g.ticket, t
}

// tracked returns the transfer that a message names, or nil.
func (g *Group) tracked(h *transport.Header) *transfer {
	if t := g.moving[h.B]; t != nil && t.peer == int32(h.A) {
		return t
	}
	return nil
}

// detach takes t out of the group's tables.
func (g *Group) detach(t *transfer) {
	if t.queued {
		g.box(t.flags).receives.take(t)
	}
	if t.ticket != 0 {
		delete(g.moving, t.ticket)
		t.ticket = 0
	}
}

// finish hands a transfer back to its owner. The caller must not touch it again.
func (g *Group) finish(t *transfer) {
	if t.req != nil {
		op := "comm.Irecv"
		if t.sending {
			op = "comm.Isend"
		}
		t.req.Complete(Named(op, int(t.peer), t.err))
		return
	}
	event := g.event(eventTransfer + t.serial)
	t.ready.Store(true)
	g.Node.Wake(event)
}

func (g *Group) fail(t *transfer, err error) {
	g.detach(t)
	t.size, t.err, t.hopeless = 0, err, true
	g.finish(t)
}

// obstacle returns why a transfer with a peer can never end, or nil.
func (g *Group) obstacle(peer int32, flags uint8) error {
	if err := g.Err(); err != nil || g.Node.Losses() == nil {
		return err
	}
	if peer == AnySource {
		return g.Unacked()
	}
	if err := g.Gone(int(peer)); err != nil {
		return blame(int(peer), err)
	}
	if flags&flagCollective != 0 && g.turn.isDoomed() {
		return g.failure(0)
	}
	return nil
}

// check fails t if it can never end, once no transport writes to it.
func (g *Group) check(t *transfer) {
	if t.placing && !g.isShut() && g.Gone(int(t.peer)) == nil {
		return
	}
	if err := g.obstacle(t.peer, t.flags); err != nil {
		g.fail(t, err)
	}
}

// sweep ends the waits that have become hopeless. The caller holds the lock.
func (g *Group) sweep() {
	for i := range g.boxes {
		for t := g.boxes[i].receives.head; t != nil; {
			next := t.links[0].next
			g.check(t)
			t = next
		}
		for q := &g.boxes[i].messages; q.head != nil && g.Err() != nil; {
			m := q.head
			q.take(m)
			g.discard(&m.head, m.buf)
		}
	}
	for _, t := range g.moving {
		g.check(t)
	}
	g.Node.Wake(g.event(eventBarrier))
	g.Node.Wake(g.event(eventArrival))
}

// discard drops a message that nobody will receive.
func (g *Group) discard(h *transport.Header, payload []byte) {
	if h.Kind == kindEager {
		g.office.refund(g.World(int(h.A)), len(payload))
	} else {
		g.refuse(int(h.A), uint32(h.X>>32), h.Flags)
	}
}

// refuse tells a peer that this end of its transfer is closed. It hears of any other obstacle anyway.
func (g *Group) refuse(peer int, ticket uint32, flags uint8) {
	if g.closed.Load() != nil && !g.family.revoked.Load() && flags&flagCollective == 0 {
		g.Post(peer, transport.Header{Kind: kindRefuse, B: ticket}, nil, 0)
	}
}

func (g *Group) onRefuse(h *transport.Header) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if t := g.tracked(h); t != nil {
		g.fail(t, fmt.Errorf("%w: it closed the communicator", rma.ErrClosed))
	}
}

// await waits until a transfer is handed back.
func (g *Group) await(t *transfer, what string, peer int) {
	if t.ready.Load() {
		return
	}
	w := g.Node.Wait(g.event(eventTransfer+t.serial), g.purpose(what, peer))
	for nudged := !t.sending; !t.ready.Load(); _ = w.Pause(context.Background()) {
		if !nudged && w.Sleepy() {
			// The offer went quietly, and its target may be computing with a receive posted.
			g.office.sendCredit(g.World(peer), 0, 0)
			nudged = true
		}
	}
	w.End()
}

func (g *Group) purpose(what string, peer int) node.Purpose {
	if peer < 0 {
		return node.Purpose{What: what, Peer: -1}
	}
	return node.Purpose{What: what, Peer: g.World(peer)}
}
