package tcp

import (
	"fmt"
	"time"

	"github.com/onesided/onesided/internal/sys"
	"github.com/onesided/onesided/internal/sys/sockets"
	"github.com/onesided/onesided/internal/transport"
)

func (e *endpoint) heartbeat() {
	least := e.cfg.Timeout
	for rank := range e.peers {
		least = transport.ShorterTimeout(least, e.peers[rank].address.timeout)
	}
	transport.Heartbeat(&e.cfg, least, e.stop, pulse{e}, e.running.Go)
}

// pulse is the endpoint as transport.Heartbeat sees it.
type pulse struct{ *endpoint }

// Beat skips a link that is busy, since whoever has its send lock is mostly sending bytes, or has left the
// peer some to read. But that goroutine may be waiting behind thousands of others for a processor. Then
// closing the connection is the only sign of life that this rank can give. The peer dials again, and is
// patient with the handshake.
func (e pulse) Beat() {
	for rank := range e.peers {
		p := &e.peers[rank]
		if l := p.link.Load(); l != nil && !e.sendControl(l, heartbeatFrame) && p.address.timeout > 0 {
			l.disconnectIfMute(p.address.timeout * 6 / 10)
		}
	}
}

// Sense takes bytes that wait in the socket for a sign of life: then it is this rank that is slow.
func (e pulse) Sense(rank int, silence time.Duration) (transport.Contact, bool) {
	p := &e.peers[rank]
	o, cause := p.state() // first, as an outage ends only once there is a link
	l := p.link.Load()
	ended := o == nil && cause == nil && ask(l, sockets.Socket.Ended) && ask(l, sockets.Socket.Unread) == 0
	settled := l != nil && l.settled.Load() // before heard, which the reader sets first
	heard := p.heard.Swap(false)
	switch last := p.lastErr.Load(); {
	case cause != nil || l == nil && !p.dialed.Load():
		return transport.Unwatched, false
	case ended: // the reader will begin an outage, but may be waiting for a processor
		return transport.Dialing, heard
	case o == nil && !settled && !l.retransmitting(): // the peer has yet to take the handshake's last step
		return transport.Accepted, heard
	case o == nil:
	case p.accepted.Load() > 0:
		return transport.Accepted, heard
	case last != nil && transport.IsShortage(*last):
		return transport.Shortage, heard
	default:
		return transport.Dialing, heard
	}
	heard = heard || ask(l, sockets.Socket.Unread) > 0
	// TCP doubles its pauses, and would try again too late after a partition. A redial does not.
	if !heard && e.cfg.Timeout > 0 && silence > e.cfg.Timeout/4 && l.retransmitting() {
		p.unanswered.Store(true)
		e.doubt.Store(int64(sys.Now() + 4*e.cfg.Timeout))
		l.disconnect()
	}
	if !settled { // the handshake has lost a packet, so its silence is not that of a connected peer
		return transport.Dialing, heard
	}
	return transport.Connected, heard
}

func (e pulse) Expire(rank int, cause error) {
	p := &e.peers[rank]
	if last := p.lastErr.Load(); last != nil && transport.IsShortage(*last) {
		cause = fmt.Errorf("%w: %w", cause, transport.ExplainShortage(*last))
	} else if p.link.Load() == nil && last != nil {
		cause = fmt.Errorf("%w: no answer from %v: %w; %s", cause, p.address.listeners, *last, ifaceHint)
	} else if p.link.Load() == nil {
		cause = fmt.Errorf("%w: no answer from %v; %s", cause, p.address.listeners, ifaceHint)
	}
	e.Evict(rank, cause)
}
