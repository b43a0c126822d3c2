package shm

import (
	"sync/atomic"
	"time"

	"github.com/onesided/onesided/internal/sys"
	"github.com/onesided/onesided/internal/transport"
)

func (t *Transport) pending() bool { return t.inbox.at(t.head.Load()) != nil }

// Poll implements transport.Transport.
func (t *Transport) Poll() bool {
	if !t.pending() || !t.reading.CompareAndSwap(0, 1) {
		return false
	}
	t.drain()
	sys.StoreRelease(&t.reading, 0)
	return true
}

// drain delivers at least all that was in the inbox when it began. The caller is the reader.
func (t *Transport) drain() {
	in, head := t.inbox, t.head.Load()
	for range cellCount {
		c := in.at(head)
		if c == nil {
			break
		}
		if from := c.from(); !t.peers[from].lost {
			var h transport.Header
			h.Decode(&c.header)
			t.cfg.Receiver.Deliver(from, h, in.payload(c))
		}
		head++
		t.consume(c, head)
	}
	in.offerRoom()
}

// consume frees a cell, which lies before head.
func (t *Transport) consume(c *cell, head uint32) {
	sys.StoreRelease(&t.head, head)
	if end, ok := c.bulkEnd(); ok {
		sys.StoreRelease(&t.inbox.bulkHead, le(end))
	}
	sys.StoreRelease(&t.inbox.head, le(head))
}

func (in *inbox) offerRoom() {
	if in.roomWanted.Load() != 0 {
		in.roomWanted.Store(0)
		sys.Wake(&in.roomWanted)
	}
}

// Peek implements transport.Shared. The caller is the reader until Consume, so that no lock lies
// between the message's arrival and its use.
func (t *Transport) Peek(peer, spins int) (*transport.Header, []byte) {
	if !t.reading.CompareAndSwap(0, 1) {
		return nil, nil
	}
	in, head := t.inbox, t.head.Load()
	c := in.at(head)
	for ; c == nil && spins > 0 && (!t.cfg.Crowded || t.Running(peer)); spins-- {
		sys.Relax()
		c = in.at(head)
	}
	if c == nil || c.from() != peer || t.peers[peer].lost {
		sys.StoreRelease(&t.reading, 0)
		return nil, nil
	}
	t.peeked.Decode(&c.header)
	return &t.peeked, in.payload(c)
}

// Consume implements transport.Shared.
func (t *Transport) Consume(taken bool) {
	if head := t.head.Load(); taken {
		t.consume(&t.inbox.cells[head%cellCount], head+1)
		t.inbox.offerRoom()
	}
	sys.StoreRelease(&t.reading, 0)
}

// BusyPoll implements transport.Transport.
func (t *Transport) BusyPoll(on bool) {
	t.inbox.busyPolled.Store(flag(on))
	if !on && t.pending() && (!t.Poll() || t.pending()) {
		t.inbox.urge()
	}
}

// Yielding implements transport.Shared.
func (t *Transport) Yielding(on bool) { sys.StoreRelease(&t.inbox.yielding, flag(on)) }

// Running implements transport.Shared.
func (t *Transport) Running(peer int) bool {
	in := t.peers[peer].inbox.Load()
	return in != nil && in != t.inbox && in.yielding.Load() == 0 && in.expected.Load()|in.futexWaiting.Load() == 0
}

// FutexWait implements transport.Shared.
func (t *Transport) FutexWait(timeout time.Duration, news *atomic.Uint32, seen uint32) {
	in := t.inbox
	if in.futexWaiting.Store(yes); !t.pending() && news.Load() == seen {
		sys.FutexWait(&in.futexWaiting, yes, timeout)
	}
	sys.StoreRelease(&in.futexWaiting, 0)
}

// FutexWake implements transport.Shared.
func (t *Transport) FutexWake() { wake(&t.inbox.futexWaiting) }

// forceProgress has the transport's goroutine deliver although somebody busy-polls. That may be the caller,
// who waits for room at a peer that does the same.
func (t *Transport) forceProgress() {
	t.inbox.busyPolled.Store(0)
	if t.pending() {
		t.inbox.urge()
	}
}

// Expect implements transport.Transport.
func (t *Transport) Expect(on bool) {
	t.inbox.expected.Store(flag(on))
	if on && t.pending() {
		t.inbox.urge()
	}
}

// source is the transport as transport.Serve sees it.
type source Transport

// A rank that waits again and again gets many of its messages between two waits, and waking the
// transport's goroutine for those only takes a core away. So once a waiter has delivered in its place, that
// goroutine sleeps for a lease, in which a sender rings only if it waits in vain.
// It is renewed, for twice as long, while waiters go on delivering.
const shortestLease, longestLease = time.Millisecond, 8 * time.Millisecond

func (s *source) Sleep() bool {
	t, in := (*Transport)(s), s.inbox
	for !t.closed.Load() {
		state := uint32(yes)
		if (s.rung || s.lease != 0) && s.head.Load() != s.served || s.rung && s.BusyPolled() {
			state, s.lease = leased, min(max(2*s.lease, shortestLease), longestLease)
		}
		if state != leased || t.cfg.Crowded {
			state, s.lease = yes, 0
		}
		s.served, s.rung = t.head.Load(), false
		if in.asleep.Store(state); t.closed.Load() {
			break
		}
		if in.busyPolled.Load() == 0 && t.pending() {
			in.asleep.Store(0)
			s.rung = true
			return true
		}
		t.sleeps.Add(1)
		sys.Sleep(&in.asleep, state, s.lease)
		s.rung = in.asleep.Load() == 0
	}
	return false
}

// Urge implements transport.Shared.
func (t *Transport) Urge() {
	for i := range t.unrung {
		if t.unrung[i].Load() == nil {
			continue
		}
		if p := t.unrung[i].Swap(nil); p != nil {
			if in := p.inbox.Load(); in != nil && in.at(le(in.head.Load())) != nil {
				in.urge()
			}
		}
	}
}

// ring is that of a peer's inbox, and notes what is left for Urge. A peer that is displaced there has its lease's end.
func (t *Transport) ring(p *peer, in *inbox, mode transport.Mode) {
	if !in.ring(mode&transport.Quiet != 0) {
		if slot := &t.unrung[uint(p.rank)%uint(len(t.unrung))]; slot.Load() != p {
			slot.Store(p)
		}
	}
}

// Drain waits for another goroutine that is reading, as that one may leave a message behind.
func (s *source) Drain() bool {
	t := (*Transport)(s)
	for backoff := (sys.Backoff{}); t.pending() && s.inbox.busyPolled.Load() == 0 && !t.closed.Load(); backoff.Pause() {
		if t.Poll() {
			s.served = t.head.Load()
			return true
		}
	}
	return false
}

func (s *source) BusyPolled() bool {
	return s.inbox.busyPolled.Load() != 0 || s.head.Load() != s.served || s.closed.Load()
}

// Idle watches the inbox for about as long as a round trip takes, and then offers the core.
func (s *source) Idle() {
	for range 64 {
		if sys.Relax(); (*Transport)(s).pending() {
			return
		}
	}
	s.yield()
}
