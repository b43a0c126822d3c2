package shm

import (
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/onesided/onesided/internal/sys"
	"github.com/onesided/onesided/internal/transport"
)

type peer struct {
	rank     int
	inbox    atomic.Pointer[inbox] // set while it can be written to
	watched  atomic.Bool
	shortage atomic.Pointer[error] // why the last attempt to connect failed, if the fault is this rank's
	exited   atomic.Bool           // nobody here waits for it any more
	dead     atomic.Bool           // it has no shared page left, so an inbox's lock can be taken from it
	lost     bool                  // Lost was called; guarded by the reader's lock
	settled  chan struct{}         // closed once it is attached or shut
	ended    chan struct{}         // closed once it is shut

	pid          int          // 0 unless it is another process
	opaque       atomic.Bool  // CopyAcross cannot reach it
	checkedUntil atomic.Int64 // its identity holds until this sys.Now

	mu    sync.Mutex
	over  bool
	cause error // why it was evicted

	beat uint32 // its counter at the last tick; only Sense touches it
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
	switch {
	case p.cause == nil:
		return transport.ErrEnded
	case p.dead.Load():
		return ended{p.cause}
	}
	return p.cause
}

// reach returns the peer's inbox, or nil if it is gone or, for as long as mode waits, not attached.
func (t *Transport) reach(p *peer, mode transport.Mode) *inbox {
	if in := p.inbox.Load(); in != nil {
		return in
	}
	t.Watch(p.rank)
	transport.Await(p.settled, mode)
	return p.inbox.Load()
}

// Watch implements transport.Transport.
func (t *Transport) Watch(rank int) {
	if p := t.peers[rank]; p != nil && !p.watched.Load() && !p.watched.Swap(true) {
		t.goWork(func() { t.monitor(p) })
	}
}

// markEvicted records why the peer is evicted, and reports whether that is news.
func (p *peer) markEvicted(cause error) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	first := p.cause == nil && !p.over
	if first {
		p.cause = cause
	}
	return first
}

// Evict implements transport.Transport. A process keeps the pages that it has mapped, so it is
// killed, and lost only when it is dead.
func (t *Transport) Evict(rank int, cause error) {
	if p := t.peers[rank]; p.markEvicted(cause) {
		t.Watch(rank)
		t.goWork(func() { t.evict(p, cause) })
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

// pulse is the transport as transport.Heartbeat sees it.
type pulse Transport

// Beat advances this rank's counter.
func (t *pulse) Beat() { t.inbox.beat.Add(1) }

// Sense looks whether a watched peer's counter has advanced.
func (t *pulse) Sense(rank int, _ time.Duration) (transport.Contact, bool) {
	p := t.peers[rank]
	if p == nil || !p.watched.Load() || p.exited.Load() {
		return transport.Unwatched, false
	}
	in, before := p.inbox.Load(), p.beat
	switch {
	case in != nil:
		p.beat = in.beat.Load()
		return transport.Connected, p.beat != before
	case p.shortage.Load() != nil:
		return transport.Shortage, false
	}
	return transport.Accepted, false
}

// Expire kills no peer that this rank merely lacks the means to reach.
func (t *pulse) Expire(rank int, cause error) {
	p := t.peers[rank]
	short := p.shortage.Load()
	if short == nil && !errors.Is(cause, transport.ErrIsolated) || p.inbox.Load() != nil {
		(*Transport)(t).Evict(rank, cause)
		return
	}
	if short != nil {
		cause = fmt.Errorf("%w: %w", cause, transport.ExplainShortage(*short))
	}
	if p.markEvicted(cause) {
		t.inbox.sealed.Store(yes)
		(*Transport)(t).goWork(func() { (*Transport)(t).lose(p) })
	}
}

// ended is a cause of eviction, for a peer that has since been seen to end.
type ended struct{ error }

func (e ended) Unwrap() []error { return []error{e.error, transport.ErrEnded} }
