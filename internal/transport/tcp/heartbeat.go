package tcp

import (
	"fmt"

	"golang.org/x/sys/unix"

	"github.com/onesided/onesided/internal/transport"
)

func (e *endpoint) heartbeat() {
	least := e.cfg.Timeout
	for rank := range e.peers {
		least = transport.ShorterTimeout(least, e.peers[rank].address.timeout)
	}
	transport.Heartbeat(&e.cfg, least, e.stop, e.sendHeartbeat, func(rank int) { e.Evict(rank, e.peers[rank].silent()) })
}

// sendHeartbeat also reports whether the peer owed a sign of life and gave none. Bytes
// that wait in the socket are such a sign: then it is this rank that is slow.
func (e *endpoint) sendHeartbeat(rank int) (silent bool) {
	p := &e.peers[rank]
	l := p.link.Load()
	if l == nil {
		return p.dialed.Load() && p.settled.Err() == nil && !p.heard.Swap(false)
	}
	// Whoever has the send lock is sending bytes, or has left the peer some to read.
	if l.tryLock() {
		if l.severed.Load() {
			<-l.sendLock
		} else {
			e.transmit(l, l.control(heartbeatFrame), nil, 0)
		}
	}
	unread := l.queued(unix.SIOCINQ) > 0
	return !p.heard.Swap(false) && !unread
}

func (p *peer) silent() error {
	if p.link.Load() != nil {
		return transport.ErrSilent
	}
	return fmt.Errorf("%w: no answer from %v; %s", transport.ErrSilent, p.address.listeners, ifaceHint)
}
