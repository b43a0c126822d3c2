package node

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"sync"
	"time"

	"github.com/onesided/onesided/internal/transport"
	"github.com/onesided/onesided/rma"
)

// Every rank watches the next live one, so every death is seen. The news then floods an overlay of
// O(log P) neighbours a rank, and whoever hears it cuts the dead rank off too.

// The kinds of the node's own messages.
const (
	kindFailed = iota + 1 // A: the rank
	kindCut               // A: the rank; X: a ticket, answered once the rank is lost
	kindCutAck            // X: the ticket
	kindAbort             // A: the exit status
)

// Gone returns why a rank is lost, or nil. The error wraps rma.ErrRankFailed.
func (n *Node) Gone(rank int) error {
	if err := n.peers[rank].gone.Load(); err != nil {
		return *err
	}
	return nil
}

// Losing reports whether Object.Losing has come for a rank, or is about to.
func (n *Node) Losing(rank int) bool { return n.peers[rank].losing.Load() }

// Losses returns the lost ranks, oldest loss first. A rank is listed just before it is Gone.
func (n *Node) Losses() []int {
	if losses := n.losses.Load(); losses != nil {
		return *losses
	}
	return nil
}

// Dead reports whether a rank can change none of the memory that this rank maps. An Object's
// methods may wait for it to become true.
func (n *Node) Dead(rank int) bool { return n.peers[rank].gone.Load() != nil || n.shm.Exited(rank) }

// Watch makes sure that a rank's loss is noticed here, and not only heard of.
func (n *Node) Watch(rank int) { n.peers[rank].link.Watch(rank) }

// Evict gives up a peer that broke a protocol, or that another rank has lost.
func (n *Node) Evict(rank int, cause error) {
	if rank != n.Rank && n.Gone(rank) == nil {
		n.peers[rank].cut.Store(true)
		n.peers[rank].link.Evict(rank, cause)
	}
}

// Doomed reports whether a rank is lost, or is sure to be.
func (n *Node) Doomed(rank int) bool { return n.peers[rank].cut.Load() || n.Losing(rank) }

// Brief makes every rank that is Gone here Doomed at a peer, before the next Post arrives there.
func (n *Node) Brief(to int) {
	briefed := &n.peers[to].briefed
	if int(briefed.Load()) == len(n.Losses()) {
		return
	}
	n.calls.mu.Lock() // under it, every listed rank is Gone
	from, losses := briefed.Load(), n.Losses()
	n.calls.mu.Unlock()
	for _, dead := range losses[from:] {
		if !errors.Is(n.Gone(dead), transport.ErrLeft) {
			n.Post(to, transport.Header{Kind: kindFailed, A: uint32(dead)}, nil, 0)
		}
	}
	briefed.Store(int32(len(losses))) // only now, so that no other goroutine's Post overtakes these
}

// Neighbours returns the ranks, of size, that rank passes news to: the first live one at or after
// each distance 2^k, and the live one before it.
func Neighbours(rank, size int, gone func(rank int) bool) iter.Seq[int] {
	return func(yield func(int) bool) {
		reached := 0
		for distance := 1; distance < size; distance *= 2 {
			d := distance
			for d < size && gone((rank+d)%size) {
				d++
			}
			if d > reached && d < size {
				if reached = d; !yield((rank + d) % size) {
					return
				}
			}
		}
		for d := size - 1; d > reached; d-- {
			if !gone((rank + d) % size) {
				yield((rank + d) % size)
				return
			}
		}
	}
}

func (n *Node) neighbours() iter.Seq[int] {
	return Neighbours(n.Rank, n.Size(), func(rank int) bool { return n.Gone(rank) != nil })
}

func (n *Node) watchNext() {
	for next := range n.neighbours() {
		n.Watch(next)
		break
	}
}

func (n *Node) lost(rank int, cause error) {
	err := fmt.Errorf("%w: %w", rma.ErrRankFailed, cause)
	if errors.Is(cause, transport.ErrLeft) { // this rank is closing too, and which ends a call first is chance
		err = fmt.Errorf("%w: %w", rma.ErrClosed, err)
	}
	n.peers[rank].losing.Store(true)
	for _, o := range n.objects.all() {
		o.Losing(rank)
	}
	n.calls.mu.Lock()
	losses := append(n.Losses(), rank) // readers never look past their own length
	n.losses.Store(&losses)
	n.peers[rank].gone.Store(&err)
	n.calls.mu.Unlock()
	for _, o := range n.objects.all() {
		o.Lost(rank)
	}
	n.answerCuts(rank)
	n.WakeAll()
	if errors.Is(cause, transport.ErrLeft) {
		n.Leave() // it could leave only because every live rank is closing
	}
	if n.closing.Load() {
		return
	}
	n.watchNext()
	// A neighbour may be new, if the one before it just died, so it gets the old news too.
	for to := range n.neighbours() {
		fresh := n.calls.markTold(to)
		for _, dead := range n.Losses() {
			if dead == rank || fresh {
				n.Post(to, transport.Header{Kind: kindFailed, A: uint32(dead)}, nil, 0)
			}
		}
	}
	if errors.Is(cause, transport.ErrSilent) {
		// A silent host takes many ranks with it. Time them out together, not one after another.
		n.witness.Do(func() {
			for other := range n.peers {
				n.Watch(other)
			}
		})
	}
}

func (n *Node) deliver(from int, h transport.Header) {
	switch rank := int(h.A); {
	case h.Kind == kindCutAck:
		n.calls.answered(h.X)
		n.Wake(Key{Index: callIndex})
	case h.Kind == kindAbort:
		n.Go(func() { n.abort(int(int32(h.A))) })
	case h.A >= uint32(n.Size()) || rank == n.Rank:
	case h.Kind == kindCut:
		n.calls.owe(rank, debt{from, h.X})
		n.answerCuts(rank)
		fallthrough
	case h.Kind == kindFailed:
		n.Evict(rank, fmt.Errorf("world rank %d lost it", from))
	}
}

// calls is the state of the node's own exchanges.
type calls struct {
	mu       sync.Mutex
	ticket   uint64
	open     map[uint64]bool
	deferred map[int][]debt // by the rank that must be lost first
	told     map[int]bool   // the neighbours that have had all the news
}

type debt struct {
	to     int
	ticket uint64
}

// markTold reports whether a neighbour is new.
func (c *calls) markTold(rank int) (fresh bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	fresh, c.told[rank] = !c.told[rank], true
	return fresh
}

func (c *calls) owe(rank int, d debt) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.deferred[rank] = append(c.deferred[rank], d)
}

func (c *calls) ask() uint64 {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.ticket++
	c.open[c.ticket] = true
	return c.ticket
}

func (c *calls) isOpen(ticket uint64) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.open[ticket]
}

func (c *calls) answered(ticket uint64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.open, ticket)
}

func (n *Node) answerCuts(rank int) {
	if n.Gone(rank) == nil {
		return
	}
	n.calls.mu.Lock()
	deferred := n.calls.deferred[rank]
	delete(n.calls.deferred, rank)
	n.calls.mu.Unlock()
	for _, d := range deferred {
		n.Post(d.to, transport.Header{Kind: kindCutAck, X: d.ticket}, nil, transport.Quiet)
	}
}

// EvictEverywhere returns once every live rank has lost dead, so that it can change no memory.
func (n *Node) EvictEverywhere(ctx context.Context, dead int) error {
	n.Evict(dead, errors.New("a mutex's home lost it"))
	tickets := make([]uint64, n.Size())
	for rank := range tickets {
		if rank != dead && rank != n.Rank {
			tickets[rank] = n.calls.ask()
			defer n.calls.answered(tickets[rank])
			n.Post(rank, transport.Header{Kind: kindCut, A: uint32(dead), X: tickets[rank]}, nil, 0)
		}
	}
	w := n.Wait(Key{Index: callIndex}, Purpose{What: "every rank to cut off a dead one", Peer: dead})
	defer w.End()
	for rank, ticket := range tickets {
		for n.Gone(rank) == nil && (rank == dead || n.calls.isOpen(ticket)) {
			if n.Closed() {
				return rma.ErrClosed
			}
			if err := w.Pause(ctx); err != nil {
				return err
			}
		}
	}
	return nil
}

// Abort ends the job with a status. It returns only if the ranks are goroutines, with this one closed.
func (n *Node) Abort(code int) {
	n.job.Abort(code)
	n.abort(code)
	_ = n.Close(false)
}

// abort passes the word on, for the launchers that cannot be asked, and exits.
func (n *Node) abort(code int) {
	n.aborting.Do(func() {
		n.Leave()
		sent := make(chan struct{})
		go func() {
			defer close(sent)
			var all sync.WaitGroup
			for to := range n.neighbours() {
				all.Go(func() {
					n.peers[to].link.Send(to, transport.Header{Kind: kindAbort, A: uint32(code)}, nil, transport.Wait)
				})
			}
			all.Wait()
		}()
		select {
		case <-sent:
		case <-time.After(time.Second):
		}
		n.exit(code)
	})
}
