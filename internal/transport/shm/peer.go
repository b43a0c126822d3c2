package shm

import (
	"errors"
	"sync"
	"sync/atomic"

	"github.com/onesided/onesided/internal/sys"
	"github.com/onesided/onesided/internal/transport"
)

var (
	errGone    = errors.New("its process ended")
	errEvicted = errors.New("it has given this rank up")
)

type peer struct {
	rank    int
	inbox   atomic.Pointer[inbox] // set while it can be written to
	watched atomic.Bool
	exited  atomic.Bool   // nobody here waits for it any more
	dead    atomic.Bool   // it has no shared page left, so an inbox's lock can be taken from it
	lost    bool          // Lost was called; guarded by the reader's lock
	settled chan struct{} // closed once it is attached or shut
	ended   chan struct{} // closed once it is shut

	mu    sync.Mutex
	over  bool
	cause error // why it was evicted

	beat uint32 // its counter at the last tick; only the heartbeat goroutine touches it
}

// attach opens the way to the peer, unless that is open or shut already.
func (p *peer) attach(in *inbox) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.watched.Store(true)
	if !p.over && p.inbox.CompareAndSwap(nil, in) {
		close(p.settled)
	}
}

// shut closes the way for good. It returns why the peer is gone, or nil if it was shut before.
func (p *peer) shut() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.over {
		return nil
	}
	p.over = true
	close(p.ended)
	switch in := p.inbox.Swap(nil); {
	case in == nil:
		close(p.settled)
	case in.left.Load() != 0 && p.cause == nil:
		return transport.ErrLeft
	}
	if p.cause != nil {
		return p.cause
	}
	return errGone
}

// reach returns the peer's inbox, or nil if it is gone or, without wait, not yet attached.
func (t *Transport) reach(p *peer, wait bool) *inbox {
	if in := p.inbox.Load(); in != nil {
		return in
	}
	t.Watch(p.rank)
	if wait {
		<-p.settled
	}
	return p.inbox.Load()
}

// Watch implements transport.Transport.
func (t *Transport) Watch(rank int) {
	if p := t.peers[rank]; p != nil && !p.watched.Load() && !p.watched.Swap(true) {
		t.goWork(func() { t.monitor(p) })
	}
}

// Evict implements transport.Transport. A process keeps the pages that it has mapped, so it is
// killed, and lost only when it is dead.
func (t *Transport) Evict(rank int, cause error) {
	p := t.peers[rank]
	p.mu.Lock()
	first := p.cause == nil && !p.over
	if first {
		p.cause = cause
	}
	p.mu.Unlock()
	if first {
		t.Watch(rank)
		t.goWork(func() { t.evict(p) })
	}
}

// Exited implements transport.Mapper.
func (t *Transport) Exited(rank int) bool {
	p := t.peers[rank]
	return p != nil && p.exited.Load()
}

// lose reports a peer that stores nothing more.
func (t *Transport) lose(p *peer) {
	cause := p.shut()
	if cause == nil || t.closed.Load() {
		return
	}
	p.exited.Store(true) // the reader may be waiting for a lock of that peer's
	for backoff := (sys.Backoff{}); !t.reading.CompareAndSwap(0, 1); backoff.Pause() {
		if t.closed.Load() {
			return
		}
	}
	t.drain()
	t.forget(p.rank)
	p.lost = true
	t.cfg.Receiver.Lost(p.rank, cause)
	t.reading.Store(0)
	t.inbox.forceWake() // the peer may have died between clearing the doorbell's flag and ringing
}

// beat advances this rank's counter, or reports whether a watched peer's has stood still.
func (t *Transport) beat(rank int) (silent bool) {
	p := t.peers[rank]
	switch {
	case rank == t.cfg.Rank:
		t.inbox.beat.Add(1)
		return false
	case p == nil || !p.watched.Load() || p.exited.Load():
		return false
	}
	before := p.beat
	if in := p.inbox.Load(); in != nil {
		p.beat = in.beat.Load()
	}
	return p.beat == before
}
