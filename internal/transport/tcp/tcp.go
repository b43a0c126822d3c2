package tcp

import (
	"context"
	"fmt"
	"net"
	"sync"
	"sync/atomic"

	"github.com/onesided/onesided/internal/transport"
	"github.com/onesided/onesided/internal/transport/auth"
	"github.com/onesided/onesided/rma"
)

// endpoint is one rank's end of the transport.
type endpoint struct {
	cfg       transport.Config
	address   address
	listeners []net.Listener
	peers     []peer
	poller    poller
	buffers   buffers
	counts    counts
	doubt     atomic.Int64 // the sys.Now until which a partition is suspected; see isEnd
	lastRoute atomic.Int32 // the index of the listener that last reached a peer

	mu         sync.Mutex // orders new goroutines against Start and Close
	started    bool
	closed     atomic.Bool
	closeOnce  sync.Once
	life       context.Context // ends every outage
	cancel     context.CancelFunc
	stop       chan struct{}  // closed once no link is left
	connecting sync.WaitGroup // goroutines that may make a link, or report a peer that has none
	running    sync.WaitGroup // all others
}

type counts struct {
	connections, stalls, wakeups atomic.Uint64
	framesOut, bytesOut          atomic.Uint64
	framesIn, bytesIn            atomic.Uint64
}

// Provider is this transport, for a rank's list of them.
var Provider = transport.Provider{Name: "tcp", Open: Open}

// Open listens on the addresses that cfg allows. The result is also a [transport.Counted].
func Open(cfg transport.Config) (transport.Transport, error) {
	e := &endpoint{cfg: cfg, peers: make([]peer, len(cfg.Arch)), stop: make(chan struct{})}
	var err error
	if e.listeners, err = Listen(cfg.Iface, cfg.OneHost); err != nil {
		return nil, err
	}
	if err := e.poller.open(cfg.Receiver); err != nil {
		e.closeListeners()
		return nil, fmt.Errorf("tcp: %w", err)
	}
	if cfg.TLS {
		e.poller.sealed = make([]byte, sealedScratchSize)
	}
	e.address = newAddress(e.listeners, cfg.Timeout)
	e.life, e.cancel = context.WithCancel(context.Background())
	for rank := range e.peers {
		p := &e.peers[rank]
		p.rank = rank
		p.linked, p.markDone = context.WithCancel(e.life)
		p.outage = e.newOutage()
		close(p.outage.drained)
	}
	return e, nil
}

func (e *endpoint) Address() []byte { return e.address.encode() }

func (e *endpoint) MaxPayload() int { return maxPayload }

func (e *endpoint) Start(addresses [][]byte) error {
	if len(addresses) != len(e.peers) {
		return fmt.Errorf("tcp: %w: %d addresses for %d ranks", rma.ErrArg, len(addresses), len(e.peers))
	}
	for rank, wire := range addresses {
		if len(wire) == 0 || rank == e.cfg.Rank {
			continue
		}
		var err error
		if e.peers[rank].address, err = decodeAddress(wire); err != nil {
			return fmt.Errorf("tcp: the address of rank %d: %w", rank, err)
		}
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.closed.Load() {
		return fmt.Errorf("tcp: %w", rma.ErrClosed)
	}
	e.started = true
	e.running.Go(func() { transport.Serve(&e.cfg, source{e}) })
	e.heartbeat()
	unused := func(rank int) bool {
		return len(addresses[rank]) > 0 && !e.peers[rank].dialed.Load() && e.peers[rank].link.Load() == nil
	}
	for _, l := range e.listeners {
		e.connecting.Go(func() {
			auth.Serve(listener{transport.NewPatientListener(l, &e.cfg, e, unused)}, e.identity(&e.address), e.admit, nil)
		})
	}
	for rank := range e.peers {
		if p := &e.peers[rank]; p.evictedEarly {
			e.connecting.Go(func() { e.report(p) })
		}
	}
	return nil
}

// identity returns this rank's side of a handshake with the listener of server. The address's id is
// in the purpose, so that another endpoint with the same secret is a stranger.
func (e *endpoint) identity(server *address) auth.Config {
	return auth.Config{
		Secret: e.cfg.Secret, Purpose: "tcp " + string(server.id[:]), TLS: e.cfg.TLS,
		Rank: e.cfg.Rank, Size: len(e.peers), Arch: e.cfg.Arch[e.cfg.Rank], PeerArch: e.cfg.Arch,
	}
}

func (e *endpoint) Close(orderly bool) { e.closeOnce.Do(func() { e.close(orderly) }) }

// close leaves the poller and the heartbeat running to the end: the first empties the sockets, so
// that peers are not stuck writing, and the second gives up on peers that take nothing.
func (e *endpoint) close(orderly bool) {
	e.mu.Lock()
	e.closed.Store(true)
	e.mu.Unlock()
	e.poller.mute()
	e.poller.forceProgress(1)
	e.closeListeners()
	e.cancel()
	e.connecting.Wait()

	var links sync.WaitGroup
	for rank := range e.peers {
		if l := e.peers[rank].link.Load(); l != nil {
			links.Go(func() { e.hangUp(l, orderly) })
		}
	}
	links.Wait()

	close(e.stop)
	e.poller.set.Interrupt()
	e.running.Wait()
	e.poller.close()
}

func (e *endpoint) closeListeners() {
	for _, l := range e.listeners {
		l.Close()
	}
}

// Counters counts messages and their payloads, not heartbeats or framing.
func (e *endpoint) Counters() []transport.Counter {
	return []transport.Counter{
		{Name: "connections", Value: e.counts.connections.Load()},
		{Name: "frames sent", Value: e.counts.framesOut.Load()},
		{Name: "bytes sent", Value: e.counts.bytesOut.Load()},
		{Name: "frames received", Value: e.counts.framesIn.Load()},
		{Name: "bytes received", Value: e.counts.bytesIn.Load()},
		{Name: "send stalls", Value: e.counts.stalls.Load()},
		{Name: "background wakeups", Value: e.counts.wakeups.Load()},
	}
}
