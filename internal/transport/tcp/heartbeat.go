package tcp

import (
	"fmt"
	"time"

	"golang.org/x/sys/unix"

	"github.com/onesided/onesided/internal/transport"
)

const beatsPerTimeout = 8

// heartbeatPeriod suits the least patient of this rank and its peers. It is 0 if all wait forever.
func (e *endpoint) heartbeatPeriod() time.Duration {
	least := e.cfg.Timeout
	for rank := range e.peers {
		if t := e.peers[rank].address.timeout; t > 0 && (least <= 0 || t < least) {
			least = t
		}
	}
	if least <= 0 {
		return 0
	}
	return max(least/beatsPerTimeout, time.Millisecond)
}

// beat sends heartbeats and cuts silent peers. It counts silence in its own ticks, and a ticker
// drops those that are missed, so a process that was stopped accuses nobody when it wakes.
func (e *endpoint) beat(period time.Duration) {
	ticker := time.NewTicker(period)
	defer ticker.Stop()
	silence := make([]time.Duration, len(e.peers))
	for {
		select {
		case <-e.stop:
			return
		case <-ticker.C:
		}
		for rank := range e.peers {
			p := &e.peers[rank]
			if !e.sendHeartbeat(p) {
				silence[rank] = 0
			} else if silence[rank] += period; e.cfg.Timeout > 0 && silence[rank] >= e.cfg.Timeout {
				e.Evict(rank, p.silent())
			}
		}
	}
}

// sendHeartbeat sends the peer a heartbeat, and reports whether it owed a sign of life and gave none. Bytes
// that wait in the socket are such a sign: then it is this rank that is slow.
func (e *endpoint) sendHeartbeat(p *peer) (silent bool) {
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
