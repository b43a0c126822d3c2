// Package shm is the transport between ranks of one host.
//
// A rank keeps all that it shares, its inbox first, in one memfd, which it hands over a Unix socket
// to the job's other ranks on first use. The socket then only tells of the peer's death. For ranks
// that are goroutines of one process, a [Domain] stands in for both, on the Go heap, where the race
// detector can see it.
package shm

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/onesided/onesided/internal/sys"
	"github.com/onesided/onesided/internal/sys/debug"
	"github.com/onesided/onesided/internal/transport"
)

// A backend is how ranks find each other, share memory and learn of deaths.
type backend interface {
	Allocate(n int) ([]byte, error)
	AllocateSparse(n int) ([]byte, error)
	Reserve(mem []byte) error
	Release(mem []byte)
	Export(mem []byte) (transport.Location, func())
	Unmap(mem []byte, soon bool)
	Discard(peer int, at transport.Location, n uint64)
	Stripes(mem []byte) ([]byte, uint64)
	Address() []byte

	// start returns the shortest Timeout, other than 0, of this rank and its neighbours, or 0.
	start(addresses [][]byte) (least time.Duration, err error)
	// monitor ends in p.attach or Transport.lose. It may block.
	monitor(p *peer)
	// evict makes the peer stop storing, so that Transport.lose follows. It may block.
	evict(p *peer, cause error)
	view(rank int, at transport.Location, n int) ([]byte, error)
	// forget lets go of what a lost rank shared.
	forget(rank int)
	yield()
	// disconnect ends what blocks in monitor and evict, and free gives back the memory.
	disconnect()
	free()
}

// Transport implements transport.Shared.
type Transport struct {
	backend
	cfg   transport.Config
	inbox *inbox
	peers []*peer // nil for a rank that is reached otherwise

	reading atomic.Uint32    // the reader's lock
	head    atomic.Uint32    // the reader's own copy of inbox.head
	peeked  transport.Header // the reader's; a local one would escape

	unrung [8]atomic.Pointer[peer] // see Urge

	// These belong to the transport's goroutine.
	served uint32        // head, when it last looked
	lease  time.Duration // of its last sleep, or 0
	rung   bool          // a message has ended its last sleep

	closed  atomic.Bool
	done    chan struct{}
	spawn   sync.Mutex // orders workers.Go before Close's wait
	workers sync.WaitGroup
	serving sync.WaitGroup

	stalls, sleeps atomic.Uint64
}

func newTransport(cfg transport.Config) *Transport {
	return &Transport{cfg: cfg, peers: make([]*peer, len(cfg.Arch)), done: make(chan struct{})}
}

// SetCrowded implements transport.Shared.
func (t *Transport) SetCrowded(crowded bool) { t.cfg.Crowded = crowded }

// Start implements transport.Transport. A rank always reaches itself.
func (t *Transport) Start(addresses [][]byte) error {
	for rank, address := range addresses {
		if len(address) > 0 || rank == t.cfg.Rank {
			t.peers[rank] = &peer{rank: rank, settled: make(chan struct{}), ended: make(chan struct{})}
		}
	}
	t.peers[t.cfg.Rank].attach(t.inbox)
	least, err := t.start(addresses)
	if err != nil {
		return err
	}
	transport.Heartbeat(&t.cfg, least, t.done, (*pulse)(t), t.workers.Go)
	t.serving.Go(func() { transport.Serve(&t.cfg, (*source)(t)) })
	return nil
}

// goWork runs f in a goroutine that Close waits for, unless Close has begun.
func (t *Transport) goWork(f func()) bool {
	t.spawn.Lock()
	defer t.spawn.Unlock()
	if t.closed.Load() {
		return false
	}
	t.workers.Go(f)
	return true
}

// MaxPayload implements transport.Transport.
func (t *Transport) MaxPayload() int { return transport.MinPayload }

// Send implements transport.Transport.
func (t *Transport) Send(rank int, h transport.Header, payload []byte, mode transport.Mode) bool {
	return t.trySend(rank, h.Pack(), payload, mode) || t.sendSlow(t.peers[rank], h.Pack(), payload, mode)
}

// Inject implements transport.Shared.
func (t *Transport) Inject(rank int, h transport.Packed, payload []byte) bool {
	return t.trySend(rank, h, payload, transport.Quiet)
}

// trySend is Send, but gives up if anything is in the way.
func (t *Transport) trySend(rank int, h transport.Packed, payload []byte, mode transport.Mode) bool {
	debug.Assert(len(payload) <= transport.MinPayload, t.cfg.Rank, "a payload fits in an inbox")
	in := t.peers[rank].inbox.Load()
	if in == nil || !in.writer.CompareAndSwap(0, le(uint32(t.cfg.Rank+1))) {
		return false
	}
	sent := in.append(t.cfg.Rank, h, payload)
	if sent && mode&transport.More == 0 {
		in.prefetch(uint32(len(payload)))
	}
	if in.writer.Store(0); sent {
		t.ring(t.peers[rank], in, mode)
	}
	return sent
}

func (t *Transport) sendSlow(p *peer, h transport.Packed, payload []byte, mode transport.Mode) bool {
	const lockTries, leasedTries, roomTries = 32, 32, 200
	wait := mode&transport.Wait != 0
	var backoff sys.Backoff
	for busy, full := 0, 0; ; {
		in := t.reach(p, mode)
		if in == nil {
			return false
		}
		if holder := in.writer.Load(); !t.takeWriter(in, holder) {
			if busy++; !wait && busy > lockTries {
				return false
			}
			if backoff.Pause() && holder != 0 {
				if t.Watch(int(le(holder) - 1)); mode&transport.Briefly != 0 {
					return false
				}
			}
			continue
		}
		sent := in.append(t.cfg.Rank, h, payload)
		in.writer.Store(0)
		switch {
		case sent:
			t.ring(p, in, mode)
		case wait && full < leasedTries:
			in.ring(false)
		default:
			in.urge()
		}
		if sent || !wait {
			return sent
		}
		backoff = sys.Backoff{}
		if full++; full == 1 {
			t.stalls.Add(1)
		}
		if full < roomTries {
			t.yield()
		} else if in.roomWanted.Swap(yes) == yes {
			t.forceProgress()
			if sys.Sleep(&in.roomWanted, yes, 20*time.Millisecond); mode&transport.Briefly != 0 && full > roomTries+2 {
				return false
			}
		}
	}
}

// takeWriter takes an inbox's lock if it is free, or its holder dead.
func (t *Transport) takeWriter(in *inbox, holder uint32) bool {
	if holder != 0 && !t.peers[le(holder)-1].dead.Load() || !in.writer.CompareAndSwap(holder, le(uint32(t.cfg.Rank+1))) {
		return false
	}
	if holder != 0 {
		in.repair()
	}
	return true
}

// Map implements transport.Mapper.
func (t *Transport) Map(rank int, at transport.Location, n int) ([]byte, error) {
	if t.reach(t.peers[rank], transport.Wait) == nil {
		return nil, transport.ErrEnded
	}
	return t.view(rank, at, n)
}

// Counters implements transport.Counted.
func (t *Transport) Counters() []transport.Counter {
	return []transport.Counter{
		{Name: "stalls on a full inbox", Value: t.stalls.Load()},
		{Name: "doorbell sleeps", Value: t.sleeps.Load()},
	}
}

// Close implements transport.Transport.
func (t *Transport) Close(orderly bool) {
	t.spawn.Lock()
	again := t.closed.Swap(true)
	t.spawn.Unlock()
	if again {
		return
	}
	close(t.done)
	t.inbox.left.Store(flag(orderly))
	t.inbox.forceWake()
	for _, p := range t.peers {
		if p != nil {
			_ = p.shut()
			p.exited.Store(true) // the reader must not wait for a lock of theirs
		}
	}
	for backoff := (sys.Backoff{}); !t.reading.CompareAndSwap(0, 1); { // for good
		backoff.Pause()
	}
	t.serving.Wait() // it sleeps on a page that disconnect replaces
	t.disconnect()
	t.workers.Wait()
	t.free()
}
