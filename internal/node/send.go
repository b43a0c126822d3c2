package node

import (
	"context"
	"sync"

	"github.com/onesided/onesided/internal/transport"
	"github.com/onesided/onesided/rma"
)

// Send sends a message, waiting for room. It is not for an Object's methods.
func (n *Node) Send(to int, h transport.Header, payload []byte, mode transport.Mode) error {
	n.happensBefore()
	if n.peers[to].link.Send(to, h, payload, mode|transport.Wait) {
		return nil
	}
	return n.AwaitLoss(to)
}

// Toss is the short way for a Quiet message, as Catch is at its other end. It reports false, having
// sent nothing, unless the message goes over shared memory, as it is, and at once.
func (n *Node) Toss(to int, h *transport.Header, payload []byte) bool {
	n.happensBefore()
	return n.peers[to].near && !n.Disguised && n.shm.TrySend(to, h, payload, transport.Quiet)
}

// AwaitLoss returns the error for a peer that a transport has given up, once every object knows.
func (n *Node) AwaitLoss(rank int) error {
	w := n.Wait(Key{}, Purpose{What: "the end of a lost rank", Peer: rank})
	defer w.End()
	for {
		if err := n.Gone(rank); err != nil {
			return err
		}
		if n.Closed() {
			return rma.ErrClosed
		}
		_ = w.Pause(context.Background())
	}
}

// An outbox holds the posted messages that their transport had no room for. The protocols bound it:
// what is posted answers a request, and a peer limits its requests that are unanswered.
type outbox struct {
	mu    sync.Mutex
	mail  *mail  // nil if there is none
	busy  bool   // a goroutine is sending it
	drain func() // that goroutine's, kept so that starting it allocates nothing
}

type mail struct {
	letters []letter
	copies  []byte // of their payloads
}

var spareMail = sync.Pool{New: func() any { return new(mail) }}

type letter struct {
	h       transport.Header
	payload []byte
	mode    transport.Mode
}

// Post sends a message without waiting; one for a lost peer is dropped. Posts to one peer keep
// their order. The payload is the caller's again on return.
func (n *Node) Post(to int, h transport.Header, payload []byte, mode transport.Mode) {
	n.post(to, letter{h, payload, mode}, true)
}

// Lend is Post for a payload that stays as it is until the peer has it.
func (n *Node) Lend(to int, h transport.Header, payload []byte, mode transport.Mode) {
	n.post(to, letter{h, payload, mode}, n.Opaque()) // the race detector cannot see when that is
}

func (n *Node) post(to int, l letter, clone bool) {
	n.happensBefore()
	p := &n.peers[to]
	box := &p.outbox
	box.mu.Lock()
	defer box.mu.Unlock()
	if !box.busy && p.link.Send(to, l.h, l.payload, l.mode) || p.gone.Load() != nil {
		return
	}
	if box.mail == nil {
		box.mail = spareMail.Get().(*mail)
	}
	m := box.mail
	if clone {
		m.copies = append(m.copies, l.payload...)
		l.payload = m.copies[len(m.copies)-len(l.payload):]
	}
	m.letters = append(m.letters, l)
	if box.drain == nil {
		box.drain = func() { n.drain(to) }
	}
	if !box.busy && n.addWorker() {
		box.busy = true
		go box.drain()
	}
}

func (n *Node) drain(to int) {
	defer n.workers.Done()
	p := &n.peers[to]
	for {
		p.outbox.mu.Lock()
		m := p.outbox.mail
		p.outbox.mail, p.outbox.busy = nil, m != nil
		p.outbox.mu.Unlock()
		if m == nil {
			n.Wake(Key{Index: outboxIndex})
			return
		}
		for _, l := range m.letters {
			p.link.Send(to, l.h, l.payload, l.mode|transport.Wait)
		}
		clear(m.letters)
		m.letters, m.copies = m.letters[:0], m.copies[:0]
		spareMail.Put(m)
	}
}

func (n *Node) flushOutboxes() {
	w := n.Wait(Key{Index: outboxIndex}, Purpose{What: "its last messages to leave", Peer: -1})
	defer w.End()
	for i := range n.peers {
		for box := &n.peers[i].outbox; ; _ = w.Pause(context.Background()) {
			box.mu.Lock()
			busy := box.busy
			box.mu.Unlock()
			if !busy {
				break
			}
		}
	}
}
