package membership

import (
	"context"
	"errors"

	"github.com/onesided/onesided/internal/progress"
	"github.com/onesided/onesided/internal/transport"
)

// EvictEverywhere returns once every live rank has lost dead, so that it can change no memory. It
// gives up with the error of ctx, or of check, which it calls whenever it is woken.
func (v *View) EvictEverywhere(ctx context.Context, dead int, check func() error) error {
	v.Evict(dead, errors.New("a mutex's home lost it"))
	tickets := make([]uint64, len(v.peers))
	for rank := range tickets {
		if rank != dead && rank != v.rank {
			tickets[rank] = v.openTicket()
			defer v.closeTicket(tickets[rank])
			v.post(rank, transport.Header{Kind: kindEvict, A: uint32(dead), X: tickets[rank]}, 0)
		}
	}
	w := v.engine.Wait(acksKey, progress.Purpose{What: "every rank to evict a dead one", Peer: dead})
	defer w.End()
	for rank, ticket := range tickets {
		for v.Gone(rank) == nil && (rank == dead || v.isOpen(ticket)) {
			if err := check(); err != nil {
				return err
			}
			if err := w.Pause(ctx); err != nil {
				return err
			}
		}
	}
	return nil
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
		v.post(a.to, transport.Header{Kind: kindEvicted, X: a.ticket}, transport.Quiet)
	}
}
