// Package route carries active messages between the objects of ranks, over whichever transport
// reaches each peer. Ranks here are ranks of the world.
package route

import (
	"sync"
	"sync/atomic"

	"github.com/onesided/onesided/internal/progress"
	"github.com/onesided/onesided/internal/sys/debug"
	"github.com/onesided/onesided/internal/transport"
)

// Router is one rank's end. It is the transport.Receiver of all its transports.
type Router struct {
	engine   *progress.Engine
	order    *debug.Order
	onLoss   func(peer int, cause error)
	outboxes []outbox
	objects  objects
	heard    flag

	starting sync.Mutex // held while the transports start
	started  atomic.Bool
}

// Init readies the router of one of size ranks. onLoss gets the transports' reports of lost peers.
func (r *Router) Init(size int, engine *progress.Engine, order *debug.Order, onLoss func(peer int, cause error)) {
	r.engine, r.order, r.onLoss, r.outboxes = engine, order, onLoss, make([]outbox, size)
}

// Start holds deliveries back while start runs, and for good if it fails. A transport that has
// started may hear of a loss, and must not pass the news to one that has not.
func (r *Router) Start(start func() error) error {
	r.starting.Lock()
	defer r.starting.Unlock()
	err := start()
	r.started.Store(err == nil)
	return err
}

// awaitStart reports whether all transports have started, once that is settled.
func (r *Router) awaitStart() bool {
	r.starting.Lock()
	defer r.starting.Unlock()
	return r.started.Load()
}

// Place implements transport.Receiver.
func (r *Router) Place(from int, h transport.Header, size int) []byte {
	if r.order.Message(); !r.started.Load() {
		return nil
	}
	if o := r.objects.find(h.Object); o != nil {
		return o.Place(from, h, size)
	}
	return nil
}

// Deliver implements transport.Receiver.
func (r *Router) Deliver(from int, h transport.Header, payload []byte) {
	if !r.started.Load() && !r.awaitStart() {
		return
	}
	r.order.Message()
	r.heard.raise(&h)
	o := r.objects.find(h.Object)
	if o == nil {
		o = r.objects.find(Registry)
	}
	o.Deliver(from, h, payload)
	r.order.Message()
}

// Lost implements transport.Receiver.
func (r *Router) Lost(peer int, cause error) {
	if r.awaitStart() {
		r.outboxes[peer].lost.Store(true)
		r.onLoss(peer, cause)
	}
}

// A flag notes that a message has passed, at the cost of a load.
type flag struct{ atomic.Bool }

func (f *flag) raise(h *transport.Header) {
	if !f.Load() && h.Object != Watchdog {
		f.Store(true)
	}
}

// TakeHeard reports whether a message has been delivered since the last call.
func (r *Router) TakeHeard() bool { return r.heard.Swap(false) }

// TakeSent returns the peers that messages were sent to since the last call.
func (r *Router) TakeSent() (peers []int) {
	for to := range r.outboxes {
		if r.outboxes[to].sent.Swap(false) {
			peers = append(peers, to)
		}
	}
	return peers
}
