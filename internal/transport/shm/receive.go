package shm

import (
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
		if from := int(c.from.get()); !t.peers[from].lost {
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
	sys.StoreRelease(&t.inbox.bulkHead, uint32(c.bulkEnd))
	sys.StoreRelease(&t.inbox.head, le(head))
}

func (in *inbox) offerRoom() {
	if in.roomWanted.Load() != 0 {
		in.roomWanted.Store(0)
		sys.Wake(&in.roomWanted)
	}
}

// Catch spins for up to so many turns until there is a message. If the oldest is from the peer, it
// goes to take in place of Deliver, and stays unless take reports true. The caller is the reader all
// that time, so that no lock lies between the message's arrival and its use.
func (t *Transport) Catch(peer, turns int, take func(*transport.Header, []byte) bool) (taken bool) {
	if !t.reading.CompareAndSwap(0, 1) {
		return false
	}
	in, head := t.inbox, t.head.Load()
	c := in.at(head)
	for ; c == nil && turns > 0; turns-- {
		sys.Relax()
		c = in.at(head)
	}
	if c != nil && int(c.from.get()) == peer && !t.peers[peer].lost {
		t.caught.Decode(&c.header)
		if taken = take(&t.caught, in.payload(c)); taken {
			t.consume(c, head+1)
			in.offerRoom()
		}
	}
	sys.StoreRelease(&t.reading, 0)
	return taken
}

// BusyPoll implements transport.Transport.
func (t *Transport) BusyPoll(on bool) {
	t.inbox.busyPolled.Store(flag(on))
	if !on && t.pending() && (!t.Poll() || t.pending()) {
		t.inbox.ring(false)
	}
}

// FutexWait lets the goroutine that busy-polls sleep in the kernel, until a message that is not Quiet, FutexWake
// or the timeout. It does not if wanted, which it calls when those can no longer be missed, says no.
func (t *Transport) FutexWait(timeout time.Duration, wanted func() bool) {
	in := t.inbox
	if in.futexWaiting.Store(yes); !t.pending() && wanted() {
		sys.FutexWait(&in.futexWaiting, yes, timeout)
	}
	sys.StoreRelease(&in.futexWaiting, 0)
}

// FutexWake ends a FutexWait, if there is one.
func (t *Transport) FutexWake() { wake(&t.inbox.futexWaiting) }

// forceProgress has the transport's goroutine deliver although somebody busy-polls. That may be the caller,
// who waits for room at a peer that does the same.
func (t *Transport) forceProgress() {
	t.inbox.busyPolled.Store(0)
	if t.pending() {
		t.inbox.ring(false)
	}
}

// Expect implements transport.Transport.
func (t *Transport) Expect(on bool) {
	t.inbox.expected.Store(flag(on))
	if on && t.pending() {
		t.inbox.ring(false)
	}
}

// serve delivers while nobody else does.
func (t *Transport) serve() {
	in := t.inbox
	for {
		in.asleep.Store(yes)
		if t.closed.Load() {
			return
		}
		if in.busyPolled.Load() != 0 || !t.pending() {
			t.sleeps.Add(1)
			sys.Sleep(&in.asleep, yes, 0)
			continue
		}
		in.asleep.Store(0)
		t.cfg.Woken.Call()
		t.serveAwhile()
	}
}

// idle watches the inbox for about as long as a round trip takes, and then offers the core.
func (t *Transport) idle() {
	for range 64 {
		if sys.Relax(); t.pending() {
			return
		}
	}
	t.yield()
}

func (t *Transport) serveAwhile() {
	var backoff sys.Backoff
	first := sys.Now()
	for last := first; t.inbox.busyPolled.Load() == 0 && !t.closed.Load(); {
		switch {
		case t.Poll():
			t.cfg.Served.Call()
			last, backoff = sys.Now(), sys.Backoff{}
		case t.pending(): // another goroutine is reading
			backoff.Pause()
		case t.cfg.Crowded || sys.Now()-last > transport.Linger(last-first):
			return
		default:
			t.idle()
		}
	}
}
