package tcp

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
)

var errEvicted = errors.New("it was evicted")

// peer is what this rank knows of another.
type peer struct {
	rank         int
	address      address
	link         atomic.Pointer[link] // set once, under mu
	dialed       atomic.Bool
	heard        atomic.Bool     // since the last tick
	settled      context.Context // done once there is a link, or never will be
	settle       context.CancelFunc
	evictedEarly bool // evicted before Start; guarded by endpoint.mu

	mu          sync.Mutex
	cause       error // why it is lost; the first cause stays
	chosen      bool  // this rank, the lower of the two, has picked a connection
	negotiating int   // proven connections that may yet become the link
}

// reachable reports whether the peer has an address.
func (p *peer) reachable() bool { return len(p.address.listeners) > 0 }

// markLost records why the peer is lost, unless that is known, and reports whether it did.
func (p *peer) markLost(cause error) (first bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if first = p.cause == nil; first {
		p.cause = cause
	}
	return first
}

// loss returns why the peer is lost, or nil.
func (p *peer) loss() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.cause
}

// Evict shuts a link's socket, whose reader then finds its end behind what had arrived.
func (e *endpoint) Evict(rank int, cause error) {
	if cause == nil {
		cause = errEvicted
	}
	p := &e.peers[rank]
	if !p.markLost(cause) {
		return
	}
	if l := p.link.Load(); l != nil {
		l.sever()
		return
	}
	e.abandon(p)
}

// abandon has a lost peer with no link reported.
func (e *endpoint) abandon(p *peer) {
	p.settle()
	e.mu.Lock()
	defer e.mu.Unlock()
	if !e.started {
		p.evictedEarly = true
	} else if !e.closed.Load() {
		e.connecting.Go(func() { e.report(p) })
	}
}

func (e *endpoint) report(p *peer) {
	e.poller.mu.Lock()
	defer e.poller.mu.Unlock()
	e.poller.receiver.Lost(p.rank, p.loss())
}
