// Package membership knows which ranks are alive, and has the survivors agree.
//
// Every rank watches the next live one, so every death is seen. The news then floods an overlay of
// O(log P) neighbours a rank, and whoever hears it evicts the dead rank too.
package membership

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"sync"
	"sync/atomic"
	"time"

	"github.com/onesided/onesided/internal/progress"
	"github.com/onesided/onesided/internal/route"
	"github.com/onesided/onesided/internal/transport"
	"github.com/onesided/onesided/rma"
)

// The kinds of the view's messages.
const (
	kindFailed  = iota + 1 // A: the rank
	kindEvict              // A: the rank; X: a ticket, answered once the rank is lost
	kindEvicted            // X: the ticket
	kindAbort              // A: the exit status
)

// Listener is a route.Object that must hear of losses.
type Listener interface {
	// Losing comes before a loss shows in Gone, and Lost after.
	Losing(peer int)
	Lost(peer int)
}

// View is what one rank knows of the ranks of the world. It is the object route.Membership.
type View struct {
	rank   int
	router *route.Router
	engine *progress.Engine
	exit   func(code int)

	peers              []peer
	losses             atomic.Pointer[[]int]
	leaving            atomic.Bool
	watchAll, aborting sync.Once

	mu      sync.Mutex
	ticket  uint64
	open    map[uint64]bool // the tickets that await kindEvicted
	pending map[int][]ack   // by the rank that must be lost first
	told    map[int]bool    // the neighbours that have had all the news
}

type peer struct {
	evicted    atomic.Bool  // set at once, while gone takes a while
	losing     atomic.Bool  // set before gone
	propagated atomic.Int32 // how many of the losses Propagate has sent it
	gone       atomic.Pointer[error]
}

// An ack is a pending acknowledgement of kindEvict.
type ack struct {
	to     int
	ticket uint64
}

var acksKey = progress.Key{Object: progress.RankObject}

// Init readies the view of one of size ranks. exit ends the job; it must not wait for the rank to close.
func (v *View) Init(rank, size int, router *route.Router, engine *progress.Engine, exit func(code int)) {
	v.rank, v.router, v.engine, v.exit, v.peers = rank, router, engine, exit, make([]peer, size)
	v.open, v.pending, v.told = map[uint64]bool{}, map[int][]ack{}, map[int]bool{}
	_, _ = router.Register(v) // the first cannot fail
}

// Gone returns why a rank is lost, or nil. The error wraps rma.ErrRankFailed.
func (v *View) Gone(rank int) error {
	if err := v.peers[rank].gone.Load(); err != nil {
		return *err
	}
	return nil
}

// Losing reports whether Listener.Losing has come for a rank, or is about to.
func (v *View) Losing(rank int) bool { return v.peers[rank].losing.Load() }

// Evicted reports whether a rank is lost, or is sure to be.
func (v *View) Evicted(rank int) bool { return v.peers[rank].evicted.Load() || v.Losing(rank) }

// Losses returns the lost ranks, oldest loss first. A rank is listed just before it is Gone.
func (v *View) Losses() []int {
	if losses := v.losses.Load(); losses != nil {
		return *losses
	}
	return nil
}

// Watch makes sure that a rank's loss is noticed here, and not only heard of.
func (v *View) Watch(rank int) { v.engine.Peers[rank].Watch(rank) }

// Evict gives up a peer that broke a protocol, or that another rank has lost.
func (v *View) Evict(rank int, cause error) {
	if rank != v.rank && v.Gone(rank) == nil {
		v.peers[rank].evicted.Store(true)
		v.engine.Peers[rank].Evict(rank, cause)
	}
}

// Leave says that peers may go from now on, and that this is no news to pass on.
func (v *View) Leave() { v.leaving.Store(true) }

// Leaving reports whether Leave was called.
func (v *View) Leaving() bool { return v.leaving.Load() }

func (v *View) post(to int, h transport.Header, mode transport.Mode) {
	h.Object = route.Membership
	v.router.Post(to, h, nil, mode)
}

// Propagate makes every rank that is Gone here Evicted at a peer, before the next Post arrives there.
func (v *View) Propagate(to int) {
	sent := &v.peers[to].propagated
	if int(sent.Load()) == len(v.Losses()) {
		return
	}
	v.mu.Lock() // under it, every listed rank is Gone
	from, losses := sent.Load(), v.Losses()
	v.mu.Unlock()
	for _, dead := range losses[from:] {
		if !errors.Is(v.Gone(dead), transport.ErrLeft) {
			v.post(to, transport.Header{Kind: kindFailed, A: uint32(dead)}, 0)
		}
	}
	sent.Store(int32(len(losses))) // only now, so that no other goroutine's Post overtakes these
}

func (v *View) neighbours() iter.Seq[int] {
	return Neighbours(v.rank, len(v.peers), func(rank int) bool { return v.Gone(rank) != nil })
}

// WatchNext watches the next live rank.
func (v *View) WatchNext() {
	for next := range v.neighbours() {
		v.Watch(next)
		break
	}
}

func (v *View) notify(event func(Listener, int), rank int) {
	for _, o := range v.router.Objects() {
		if l, ok := o.(Listener); ok {
			event(l, rank)
		}
	}
}

// Lose acts on a transport's report of a lost peer.
func (v *View) Lose(rank int, cause error) {
	err := fmt.Errorf("%w: %w", rma.ErrRankFailed, cause)
	if errors.Is(cause, transport.ErrLeft) { // this rank is closing too, and which ends a call first is chance
		err = fmt.Errorf("%w: %w", rma.ErrClosed, err)
	}
	v.peers[rank].losing.Store(true)
	v.notify(Listener.Losing, rank)
	v.mu.Lock()
	losses := append(v.Losses(), rank) // readers never look past their own length
	v.losses.Store(&losses)
	v.peers[rank].gone.Store(&err)
	v.mu.Unlock()
	v.notify(Listener.Lost, rank)
	v.acknowledge(rank)
	v.engine.WakeAll()
	if errors.Is(cause, transport.ErrLeft) {
		v.Leave() // it could leave only because every live rank is closing
	}
	if v.Leaving() {
		return
	}
	v.WatchNext()
	// A neighbour may be new, if the one before it just died, so it gets the old news too.
	for to := range v.neighbours() {
		v.mu.Lock()
		fresh := !v.told[to]
		v.told[to] = true
		v.mu.Unlock()
		for _, dead := range v.Losses() {
			if dead == rank || fresh {
				v.post(to, transport.Header{Kind: kindFailed, A: uint32(dead)}, 0)
			}
		}
	}
	if errors.Is(cause, transport.ErrSilent) {
		// A silent host takes many ranks with it. Time them out together, not one after another.
		v.watchAll.Do(func() {
			for other := range v.peers {
				v.Watch(other)
			}
		})
	}
}

// Place implements route.Object.
func (*View) Place(int, transport.Header, int) []byte { return nil }

// Deliver implements route.Object.
func (v *View) Deliver(from int, h transport.Header, _ []byte) {
	switch rank := int(h.A); {
	case h.Kind == kindEvicted:
		v.closeTicket(h.X)
		v.engine.Wake(acksKey)
	case h.Kind == kindAbort:
		v.engine.Go(func() { v.Abort(int(int32(h.A))) })
	case h.A >= uint32(len(v.peers)) || rank == v.rank:
	case h.Kind == kindEvict:
		v.mu.Lock()
		v.pending[rank] = append(v.pending[rank], ack{from, h.X})
		v.mu.Unlock()
		v.acknowledge(rank)
		fallthrough
	case h.Kind == kindFailed:
		v.Evict(rank, fmt.Errorf("world rank %d lost it", from))
	}
}

// AwaitLoss returns the error for a peer that a transport has given up, once every object knows.
func (v *View) AwaitLoss(rank int) error {
	w := v.engine.Wait(acksKey, progress.Purpose{What: "the end of a lost rank", Peer: rank})
	defer w.End()
	for v.Gone(rank) == nil && !v.engine.Closed() {
		_ = w.Pause(context.Background())
	}
	return cmp.Or(v.Gone(rank), rma.ErrClosed)
}

// Abort passes an exit status on, for the launchers that cannot be asked to, and exits.
func (v *View) Abort(code int) {
	v.aborting.Do(func() {
		v.Leave()
		sent := make(chan struct{})
		go func() {
			defer close(sent)
			var all sync.WaitGroup
			for to := range v.neighbours() {
				all.Go(func() {
					v.router.Send(to, transport.Header{Kind: kindAbort, Object: route.Membership, A: uint32(code)}, nil, 0)
				})
			}
			all.Wait()
		}()
		select {
		case <-sent:
		case <-time.After(time.Second):
		}
		v.exit(code)
	})
}
