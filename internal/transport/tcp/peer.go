package tcp

import (
	"context"
	"sync"
	"sync/atomic"
)

// peer is what this rank knows of another.
type peer struct {
	rank       int
	address    address
	link       atomic.Pointer[link] // set once, under mu
	linked     context.Context      // done once there is a link, or never will be
	markDone   context.CancelFunc
	dialed     atomic.Bool
	heard      atomic.Bool           // since the last tick
	accepted   atomic.Int32          // connections that its kernel has accepted, and that are not yet proven
	route      atomic.Int32          // the index+1 of the listener that has proven to be the peer's
	unanswered atomic.Bool           // this rank dropped the last connection, on which nothing was acknowledged
	lastErr    atomic.Pointer[error] // of the last attempt to dial
	// evictedEarly says that it was evicted before Start. It is guarded by endpoint.mu.
	evictedEarly bool

	mu     sync.Mutex
	cause  error   // why it is lost; the first cause stays
	outage *outage // nil while there is a connection
	serial uint32  // of the last connection; the lower rank counts them
}

// An outage is the time before a peer's first connection, or between two. Its context ends with it,
// and with the peer's loss.
type outage struct {
	context.Context
	end         context.CancelFunc
	drained     chan struct{} // closed once nothing more comes from the old connection, or goes to it
	chosen      bool          // this rank, the lower of the two, has picked a connection
	negotiating int           // proven connections that may yet become the link's
}

func (e *endpoint) newOutage() *outage {
	o := &outage{drained: make(chan struct{})}
	o.Context, o.end = context.WithCancel(e.life)
	return o
}

// reachable reports whether the peer has an address.
func (p *peer) reachable() bool { return len(p.address.listeners) > 0 }

// state returns the peer's outage, if it is in one, and why it is lost, if it is.
func (p *peer) state() (*outage, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.outage, p.cause
}

// Evict tells the peer if it can, and shuts the socket, whose reader then finds its end behind what
// had arrived.
func (e *endpoint) Evict(rank int, cause error) {
	p := &e.peers[rank]
	p.mu.Lock()
	first, o := p.cause == nil, p.outage
	if first {
		p.cause = cause
	}
	p.mu.Unlock()
	switch l := p.link.Load(); {
	case !first:
	case o == nil:
		e.sendControl(l, refusalOf(cause))
		l.sever()
	case l != nil:
		o.end() // reconnect reports it
	default:
		o.end()
		e.abandon(p)
	}
}

// abandon has a lost peer with no link reported.
func (e *endpoint) abandon(p *peer) {
	p.markDone()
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
	if l := p.link.Load(); l != nil {
		l.in.release()
	}
	_, cause := p.state()
	e.poller.receiver.Lost(p.rank, cause)
}
