package membership

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/onesided/onesided/internal/progress"
	"github.com/onesided/onesided/internal/sys"
	"github.com/onesided/onesided/internal/transport"
)

// A lease is how long after a peer's answer this rank is sure that the peer has not had it repaired.
const lease = 100 * time.Millisecond

// Renew says that a peer has answered a request that left at some sys.Now.
func (v *View) Renew(rank int, asked time.Duration) {
	v.peers[rank].leaseEnd.Store(int64(asked + lease))
}

// Leased reports whether EvictEverywhere of this rank cannot have returned at that peer's side.
func (v *View) Leased(rank int) bool { return int64(sys.Now()) < v.peers[rank].leaseEnd.Load() }

// EvictEverywhere returns once every live rank has lost dead, so that it can change no memory, and its
// leases have run out. It gives up with the error of ctx, or of check, which it calls whenever it is woken.
func (v *View) EvictEverywhere(ctx context.Context, dead int, check func() error) error {
	v.Evict(dead, errors.New("a mutex's home lost it"))
	var ranks []int
	for rank := range v.peers {
		if rank != dead && rank != v.rank {
			ranks = append(ranks, rank)
		}
	}
	if err := v.ask(ctx, ranks, transport.Header{Kind: kindEvict, A: uint32(dead)}, "every rank to evict a dead one", check); err != nil {
		return err
	}
	if err := v.await(ctx, "the end of a lost rank", dead, func() bool { return false }, check); err != nil || v.Ended(dead) {
		return err
	}
	fenced := &v.peers[dead].fencedAt
	fenced.CompareAndSwap(0, int64(sys.Now()))
	time.Sleep(time.Duration(fenced.Load()) + 2*lease - sys.Now())
	return nil
}

// JoinRing watches the next rank. It waits a little for the links to both neighbours, as a program that
// goes on to compute in many goroutines would slow their handshakes.
func (v *View) JoinRing() {
	size := len(v.peers)
	if v.Watch((v.rank + 1) % size); size > 1 && v.rules.timeout > 0 && !v.engine.InProcess {
		ctx, cancel := context.WithTimeout(context.Background(), time.Second)
		defer cancel()
		never := func() error { return nil }
		_ = v.ask(ctx, []int{(v.rank + 1) % size}, transport.Header{Kind: kindHello}, "the next rank", never) // it can do without
		_ = v.await(ctx, "the rank before", (v.rank+size-1)%size, v.greeted.Load, never)
	}
}

// ask sends a request to some ranks, and waits until each has acknowledged it or is lost.
func (v *View) ask(ctx context.Context, ranks []int, h transport.Header, what string, check func() error) error {
	tickets := make([]uint64, len(ranks))
	for i, rank := range ranks {
		h.X = v.openTicket()
		defer v.closeTicket(h.X)
		tickets[i] = h.X
		v.post(rank, h, 0)
	}
	for i, rank := range ranks {
		if err := v.await(ctx, what, rank, func() bool { return !v.isOpen(tickets[i]) }, check); err != nil {
			return err
		}
	}
	return nil
}

// await waits until done says true, or a rank is lost.
func (v *View) await(ctx context.Context, what string, rank int, done func() bool, check func() error) (err error) {
	w := v.engine.Wait(acksKey, progress.Purpose{What: what, Peer: rank})
	defer w.End()
	for err == nil && v.Gone(rank) == nil && !done() {
		if err = check(); err == nil {
			err = w.Pause(ctx)
		}
	}
	return err
}

// evictFor evicts a rank at a peer's request.
func (v *View) evictFor(a ack, rank int) {
	v.mu.Lock()
	v.pending[rank] = append(v.pending[rank], a)
	v.mu.Unlock()
	v.acknowledge(rank)
	v.Evict(rank, fmt.Errorf("world rank %d lost it", a.to))
}

func (v *View) openTicket() uint64 {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.ticket++
	v.open[v.ticket] = true
	return v.ticket
}

func (v *View) isOpen(ticket uint64) bool {
	v.mu.Lock()
	defer v.mu.Unlock()
	return v.open[ticket]
}

func (v *View) closeTicket(ticket uint64) {
	v.mu.Lock()
	defer v.mu.Unlock()
	delete(v.open, ticket)
}

// acknowledge answers those who asked for a rank's eviction, if it is lost.
func (v *View) acknowledge(rank int) {
	if v.Gone(rank) == nil {
		return
	}
	v.mu.Lock()
	acks := v.pending[rank]
	delete(v.pending, rank)
	v.mu.Unlock()
	for _, a := range acks {
		v.post(a.to, transport.Header{Kind: kindAck, X: a.ticket}, transport.Quiet)
	}
}
