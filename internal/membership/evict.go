package membership

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/onesided/onesided/internal/progress"
	"github.com/onesided/onesided/internal/sys"
	"github.com/onesided/onesided/internal/transport"
	"github.com/onesided/onesided/rma"
)

// A lease is how long after a peer's answer this rank is sure that the peer has not had it repaired.
const lease = 100 * time.Millisecond

// Renew says that a peer has answered a request that left at some sys.Now.
func (v *View) Renew(rank int, asked time.Duration) {
	if end := &v.peers[rank].leaseEnd; end.Load() < int64(asked+lease) {
		end.Store(int64(asked + lease))
	}
}

// Leased reports whether EvictEverywhere of this rank cannot have returned at that peer's side.
func (v *View) Leased(rank int) bool { return int64(sys.Now()) < v.peers[rank].leaseEnd.Load() }

// AwaitQuorum returns once it is sure that no quorum of some ranks had given this one up a lease before the call.
// It gives up with the error of check, which it calls whenever it is woken.
func (v *View) AwaitQuorum(ranks []int32, check func() error) (err error) {
	now := sys.Now()
	vouches := func(i int) bool {
		p, known := &v.peers[ranks[i]], &v.rules.peers[ranks[i]]
		return int(ranks[i]) == v.rank || !known.lost && (known.near || p.leaseEnd.Load() > int64(now))
	}
	quorate := func() bool {
		v.mu.Lock()
		defer v.mu.Unlock()
		return isQuorum(len(ranks), func(i int) bool { return !v.rules.peers[ranks[i]].ended }, vouches)
	}
	if quorate() {
		return nil
	}
	for _, rank := range ranks {
		v.post(int(rank), transport.Header{Kind: kindPing, X: uint64(now)}, 0)
	}
	w := v.engine.Wait(acksKey, progress.Purpose{What: "a quorum", Peer: -1})
	defer w.End()
	for err == nil && !quorate() {
		if err = check(); err == nil {
			err = w.Pause(context.Background())
		}
	}
	return err
}

// CutOffTime is how long after the eviction of a silent rank that one has noticed, and its leases have run out.
func (v *View) CutOffTime() time.Duration { return max(2*lease, v.rules.timeout*3/8) }

func (v *View) others() (ranks []int) {
	for rank := range v.peers {
		if rank != v.rank {
			ranks = append(ranks, rank)
		}
	}
	return ranks
}

// Depart returns once every live rank has all that this one has posted, and expects its end.
func (v *View) Depart(ctx context.Context) error {
	return v.ask(ctx, v.others(), transport.Header{Kind: kindDepart}, "every rank to let this one leave", func() error {
		if v.engine.Closed() {
			return rma.ErrClosed
		}
		return nil
	})
}

// departed is the cause of the loss of a rank that has called Depart.
type departed struct{}

func (departed) Error() string { return "it has called Leave" }
func (departed) Unwrap() error { return transport.ErrEnded }

// EvictEverywhere returns once every live rank has lost dead, so that it can change no memory, and its
// leases have run out. It gives up with the error of ctx, or of check, which it calls whenever it is woken.
func (v *View) EvictEverywhere(ctx context.Context, dead int, check func() error) error {
	fenced := &v.peers[dead].fencedAt
	if fenced.Load() == 0 {
		v.Evict(dead, errors.New("a mutex's home lost it"))
		// The dead rank is among the others, so this also waits for its loss here.
		if err := v.ask(ctx, v.others(), transport.Header{Kind: kindEvict, A: uint32(dead)}, "every rank to evict a dead one", check); err != nil {
			return err
		}
		fenced.CompareAndSwap(0, int64(sys.Now()))
	}
	if !v.Ended(dead) {
		time.Sleep(time.Duration(fenced.Load()) + 2*lease - sys.Now())
	}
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
