//go:build ib

package ib

import (
	"fmt"
	"sync/atomic"

	"github.com/onesided/onesided/ib/internal/verbs"
	"github.com/onesided/onesided/internal/sys/debug"
	"github.com/onesided/onesided/internal/transport"
)

const (
	wordSize   = 8
	maxPayload = transport.MinPayload
	slotSize   = 2 << 10
	maxMedium  = slotSize - prefixSize

	// A message costs one credit, and a long one its bytes of the landing ring too.
	creditCount = 32
	// Credits ride on messages. With none going back, this many get a message of their own. It
	// costs no credit, but few can be under way, since each returns so much of a fixed total.
	slotDebt, landingDebt = creditCount / 2, ringSize / 4
	slotCount             = creditCount + creditCount/slotDebt + ringSize/landingDebt + 2
	// repostBatch is how many used slots are given back to the device at once.
	repostBatch = 8
)

// mail is a link's active messages, which all go by its first queue pair. That queue pair's lock guards it.
type mail struct {
	link      *link
	queuePair *queuePair
	connected atomic.Bool

	sent, repaid uint32 // messages; the difference is the credits in use
	outbound     ring   // the peer's landing ring

	reposted, told       uint32 // credits earned, and returned
	consumed, toldLanded uint32 // the same for the landing ring

	// These belong to whoever holds inbox.delivering.
	nextSlot       int // slots fill in the order in which they are posted
	spent, earning int // slots to post again; the credits that they stand for
	inbound        ring
	deaf           bool
}

func (m *mail) init(l *link) error {
	m.link, m.queuePair = l, l.queuePairs[0]
	return m.postSlots(0, slotCount)
}

func (m *mail) slot(i int) []byte { return m.link.buffers.mem[i%slotCount*slotSize:][:slotSize] }

func (m *mail) postSlots(first, count int) error {
	var pieces [repostBatch]verbs.Piece
	for ; count > 0; first, count = first+repostBatch, count-repostBatch {
		batch := pieces[:min(count, repostBatch)]
		for i := range batch {
			batch[i] = verbs.Piece{Addr: verbs.Address(m.slot(first + i)), Len: slotSize, Key: m.link.buffers.LocalKey}
		}
		if err := m.queuePair.pair.PostReceives(uint64(m.link.rank), batch); err != nil {
			return err
		}
	}
	return nil
}

func (e *endpoint) Send(peer int, h transport.Header, payload []byte, mode transport.Mode) bool {
	debug.Assert(len(payload) <= maxPayload, e.cfg.Rank, "a payload fits in a message")
	l, wait := &e.links[peer], mode&transport.Wait != 0
	if !l.isUp.Load() {
		if l.dial(); !l.relay.active.Load() && (!wait || l.await() != nil) {
			return false
		}
		if l.relay.active.Load() {
			return l.relayMessage(&h, payload, mode)
		}
	}
	m := &l.mail
	m.queuePair.mu.Lock()
	defer m.queuePair.mu.Unlock()
	if !m.admit(len(payload), wait) {
		return false
	}
	m.send(&h, payload)
	return true
}

// admit reports whether a message can go now, with credits and room in the queue pair.
func (m *mail) admit(size int, wait bool) bool {
	qp, e := m.queuePair, m.link.e
	staged := prefixSize + size
	for stalled := false; qp.err == nil && !e.closing.Load(); {
		switch {
		case m.sent-m.repaid >= creditCount || size > maxMedium && !m.outbound.fits(size, wordSize):
			if !stalled {
				stalled = true
				e.counts.creditStalls.Add(1)
			}
			if !wait {
				return false
			}
			e.inbox.forced.Add(1)
			e.inbox.wake()
			qp.changed.Wait()
			e.inbox.forced.Add(-1)
		case qp.fits(2, staged):
			return true
		case wait:
			_ = qp.reserve(2, staged) // the loop sees the error
		case stalled:
			return false
		default: // the room may be there, with its completion not yet reaped
			stalled = true
			qp.post(true)
			qp.mu.Unlock()
			e.tryReap()
			qp.mu.Lock()
		}
	}
	return false
}

func (m *mail) send(h *transport.Header, payload []byte) {
	qp, counts := m.queuePair, &m.link.e.counts
	// The staged bytes must stay until the send is done, so no post may come between it and the write.
	if cap(qp.batch)-len(qp.batch) < 2 {
		qp.post(false)
	}
	at, piece := qp.stageBytes(prefixSize+len(payload), wordSize)
	message := qp.staging[at:]
	h.Encode(headerIn(message))
	copy(message[prefixSize:], payload)
	form := formInSlot
	switch {
	case len(payload) == 0:
		counts.short.Add(1)
	case len(payload) <= maxMedium:
		counts.medium.Add(1)
	default:
		counts.long.Add(1)
		form, piece.Len = formLong, prefixSize
		body := verbs.Piece{Addr: piece.Addr + prefixSize, Len: uint32(len(payload)), Key: piece.Key}
		landing := m.link.theirs.Landing + uint64(m.outbound.take(len(payload), wordSize))
		qp.queue(verbs.Write, body, landing, m.link.theirs.Key)
	}
	m.sent++
	m.dispatch(message, piece, form, len(payload))
}

// dispatch posts a staged message, with all the credits that are owed.
func (m *mail) dispatch(message []byte, piece verbs.Piece, form form, size int) {
	m.told, m.toldLanded = m.reposted, m.consumed
	envelope{form, uint32(size), m.told, m.toldLanded}.put(message)
	m.queuePair.queue(verbs.Send, piece, 0, 0)
	m.queuePair.post(false)
}

// repay sends the credits that are owed, if they are many. If the queue pair is full, its next
// completion tries again.
func (m *mail) repay() {
	qp := m.queuePair
	if m.reposted-m.told < slotDebt && m.consumed-m.toldLanded < landingDebt || qp.err != nil || !m.link.isUp.Load() {
		return
	}
	if !qp.fits(1, envelopeSize) {
		qp.post(true)
		signal(m.link.e.outbox.wakeup)
		return
	}
	m.link.e.counts.credits.Add(1)
	at, piece := qp.stageBytes(envelopeSize, wordSize)
	m.dispatch(qp.staging[at:], piece, formCredit, 0)
}

// arrive delivers the message of n bytes in the next slot.
func (m *mail) arrive(n int) {
	if m.deaf || !m.connected.Load() {
		return
	}
	l, message := m.link, m.slot(m.nextSlot)
	m.nextSlot = (m.nextSlot + 1) % slotCount
	m.spent++
	v := readEnvelope(message)
	var payload []byte
	switch size := int(v.size); {
	case v.form == formCredit && n == envelopeSize:
	case v.form == formInSlot && v.size <= maxMedium && n == prefixSize+size:
		payload = message[prefixSize:n:n]
	case v.form == formLong && v.size <= maxPayload && n == prefixSize:
		payload = l.landing.mem[m.inbound.take(size, wordSize):][:size:size]
	default:
		m.deaf = true
		l.sever(fmt.Errorf("%s: a message from world rank %d is %w", l.e.path.Device, l.rank, errMalformed))
		return
	}
	if v.form != formCredit {
		var h transport.Header
		h.Decode(headerIn(message))
		l.e.cfg.Receiver.Deliver(l.rank, h, payload)
		m.earning++
	}
	m.settle(v)
}

// settle frees what a message used, and then takes the credits that it brought.
func (m *mail) settle(v envelope) {
	qp := m.queuePair
	qp.mu.Lock()
	defer qp.mu.Unlock()
	if qp.err != nil {
		return
	}
	// The slot of a credit message goes back at once: the credits may earn another.
	if m.spent >= repostBatch || v.form == formCredit {
		if err := m.postSlots(m.nextSlot+slotCount-m.spent, m.spent); err != nil {
			m.link.abandon(err)
		}
		m.reposted += uint32(m.earning)
		m.spent, m.earning = 0, 0
	}
	m.consumed = m.inbound.head
	if v.slots != m.repaid || v.landing != m.outbound.tail {
		m.repaid, m.outbound.tail = v.slots, v.landing
		qp.changed.Broadcast()
	}
	m.repay()
}
