package message

import (
	"context"
	"fmt"
	"math/bits"
	"sync"
	"sync/atomic"
	"time"

	"github.com/onesided/onesided/internal/datatype"
	"github.com/onesided/onesided/internal/group"
	"github.com/onesided/onesided/internal/node"
	"github.com/onesided/onesided/internal/progress/request"
	"github.com/onesided/onesided/internal/transport"
	"github.com/onesided/onesided/rma"
)

// The flags of a message.
const (
	flagCollective = 1 << iota // this and the next are also the index of its mailbox
	flagPrivate                // see SendPrivate
	flagError                  // the payload is an error
	flagDiverged               // the ranks do not run the same algorithm
	flagAwaited                // the sender of an offer waits for the answer
	flagExchanging             // that sender receives a message meanwhile
	flagUnneeded               // the program has not yet waited for this receive, and may still cancel it
	flagBuffered               // the data is in the sender's send buffer, at the offset in X's upper half
)

// A transfer is a receive, a send that waits for its receive, or a message that does. Its fields
// belong to the matcher's lock while it is in a mailbox or among the moving.
type transfer struct {
	envelope
	links    [threads]links
	serial   uint64
	queued   bool
	indexed  uint8
	flags    uint8
	number   uint16 // of the collective that its message belongs to
	way      node.Way
	halfRead bool // see node.Halved
	pinned   bool // the sender may be writing the other half
	sending  bool
	hopeless bool // it met an obstacle
	placing  bool // a transport is writing to buf
	ready    atomic.Bool
	stamp    atomic.Uint64 // of a send, while its receiver may read buf; see source

	buf         []byte
	typ         *datatype.Type
	head        transport.Header // a message's own; for a send, the receiver's answer; for a receive, the offer
	ticket      uint32
	size, moved int
	timing      *node.Timing // nil unless the receive is timed
	began       time.Duration
	err         error
	req         *request.State // of an Isend
	packed      *Packed        // of an Irecv with a layout
	pending     *Pending       // of an Irecv; with neither, a goroutine waits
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
	if h.Flags&flagBuffered != 0 {
		msg := spareTransfers.Get().(*transfer)
		msg.envelope, msg.head, msg.buf = envelope{int32(h.A), int32(h.B)}, *h, payload
		return msg
	}
	class := sizeClass(len(payload))
	msg, ok := spareMessages[class].Get().(*transfer)
	if !ok {
		msg = &transfer{buf: make([]byte, 1<<class)}
	}
	msg.envelope, msg.head, msg.buf = envelope{int32(h.A), int32(h.B)}, *h, append(msg.buf[:0], payload...)
	return msg
}

func (msg *transfer) recycleMessage() {
	if msg.head.Flags&flagBuffered != 0 {
		msg.recycle()
	} else {
		spareMessages[sizeClass(len(msg.buf))].Put(msg)
	}
}

func (m *Matcher) box(flags uint8) *mailbox { return &m.boxes[flags&(flagCollective|flagPrivate)] }

// track gives t a ticket, by which its other end names it.
func (m *Matcher) track(t *transfer) {
	if m.moving == nil {
		m.moving = map[uint32]*transfer{}
	}
	for m.ticket++; m.ticket == 0 || m.moving[m.ticket] != nil; m.ticket++ {
	}
	t.ticket, m.moving[m.ticket] = m.ticket, t
}

// tracked returns the transfer that a message names, or nil.
func (m *Matcher) tracked(h *transport.Header) *transfer {
	if t := m.moving[h.B]; t != nil && t.peer == int32(h.A) {
		return t
	}
	return nil
}

// detach takes t out of the matcher's tables.
func (m *Matcher) detach(t *transfer) {
	if t.queued {
		m.box(t.flags).receives.take(t)
	}
	if t.ticket != 0 {
		delete(m.moving, t.ticket)
		t.ticket = 0
		t.stamp.Store(0)
		m.unpin(t)
	}
}

// finish hands a transfer back to its owner. The caller must not touch it again.
func (m *Matcher) finish(t *transfer) {
	if t.pending != nil {
		m.finishPending(t)
		return
	}
	if t.req != nil {
		t.req.Complete(group.Named("comm.Isend", int(t.peer), t.err))
		return
	}
	event := eventTransfer + t.serial
	t.ready.Store(true)
	m.g.Wake(event)
}

func (m *Matcher) fail(t *transfer, err error) {
	m.detach(t)
	t.size, t.err, t.hopeless = 0, err, true
	m.finish(t)
}

// obstacle returns why a transfer with a peer can never end, or nil.
func (m *Matcher) obstacle(peer int32, flags uint8) error {
	if err := m.g.Err(); err != nil || m.g.Calm() {
		return err
	}
	if peer == AnySource {
		return m.g.Unacked()
	}
	err := m.g.Gone(int(peer))
	if err == nil && flags&flagCollective != 0 {
		err = m.stepErr(int(peer))
	}
	if err == nil && flags&flagUnneeded == 0 {
		err = m.g.Absent(int(peer))
	}
	return group.Blame(int(peer), err)
}

// check fails t if it can never end, once no transport writes to it.
func (m *Matcher) check(t *transfer) {
	if t.placing && !m.g.IsShut() && m.g.Gone(int(t.peer)) == nil {
		return
	}
	if err := m.obstacle(t.peer, t.flags); err != nil {
		m.fail(t, err)
	}
}

// sweep ends the waits that have become hopeless. The caller holds the lock.
func (m *Matcher) sweep() {
	for i := range m.boxes {
		for t := m.boxes[i].receives.head; t != nil; {
			next := t.links[0].next
			m.check(t)
			t = next
		}
		for q := &m.boxes[i].messages; q.head != nil && m.g.Err() != nil; {
			msg := q.head
			q.take(msg)
			m.discard(&msg.head)
		}
	}
	for _, t := range m.moving {
		m.check(t)
	}
	m.g.Wake(eventArrival)
}

// discard drops a message that nobody will receive.
func (m *Matcher) discard(h *transport.Header) {
	if h.Flags&flagCollective != 0 && m.discarded.Kind == 0 {
		m.discarded = *h
	}
	if h.Kind == kindEager {
		m.flow.release(m.g.World(int(h.A)), h)
	} else {
		m.refuse(int(h.A), uint32(h.X>>32), h.Flags)
	}
}

// refuse tells a peer that this end has given its transfer up. It hears of a revocation, and of a
// collective's end, anyway.
func (m *Matcher) refuse(peer int, ticket uint32, flags uint8) {
	if !m.g.Revoked() && flags&flagCollective == 0 {
		m.g.Post(peer, transport.Header{Kind: kindRefuse, B: ticket}, nil, 0)
	}
}

func (m *Matcher) onRefuse(h *transport.Header) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if t := m.tracked(h); t != nil {
		m.g.Node.Deserted.Store(true)
		m.fail(t, fmt.Errorf("%w: it has called Close or returned to Main, with this message still under way", rma.ErrClosed))
	}
}

// await waits until a transfer is handed back.
func (m *Matcher) await(t *transfer, what string, peer int) {
	if t.ready.Load() {
		return
	}
	w := m.g.Wait(eventTransfer+t.serial, what, peer, nil)
	for woken := !t.sending; !t.ready.Load(); m.abandon(t, w.Pause(context.Background())) {
		if !woken && w.Sleepy() {
			// The offer went quietly, and its target may be computing with a receive posted.
			m.flow.wake(m.g.World(peer))
			woken = true
		}
	}
	w.End()
}

// abandon fails a transfer that has not begun to move, if err is not nil.
func (m *Matcher) abandon(t *transfer, err error) {
	if err == nil {
		return
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if !t.ready.Load() && !t.placing {
		m.fail(t, err)
	}
}
