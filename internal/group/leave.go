package group

import (
	"cmp"
	"context"
	"fmt"

	"github.com/onesided/onesided/rma"
)

// Host is a Resource whose state must outlive this rank.
type Host interface {
	// HandOver gives that to the other members. It comes after Leave.
	HandOver(ctx context.Context) error
}

// LeaveJob ends this rank while the others go on. They then count it as failed. The rank is gone even if ctx ends
// first; the others then miss what it had yet to hand over.
func (g *Group) LeaveJob(ctx context.Context) error {
	switch err := g.Usable(); {
	case err != nil:
		return err
	case !g.IsWorld():
		return fmt.Errorf("%w: only the world can be left; Close any other communicator", rma.ErrArg)
	case ctx == nil:
		return fmt.Errorf("%w: nil context", rma.ErrArg)
	}
	if err := g.markClosed(&errWorldClosed); err != nil {
		return err
	}
	defer close(g.ended)
	g.registry.hasLeft.Store(true)
	err := g.handOver(ctx)
	if err == nil {
		err = g.Node.Members.Depart(ctx)
	}
	return cmp.Or(err, g.Node.Leave(err == nil))
}

// handOver closes every group. A communicator does not say so, since Agree and Shrink are to go on without this rank.
func (g *Group) handOver(ctx context.Context) error {
	groups := g.registry.Groups()
	for _, other := range groups {
		if other.resource != nil {
			_ = other.closeAs(&errWorldClosed) // it may be closed already
		} else if _ = other.markClosed(&errWorldClosed); other.Service(MessageKinds) != nil {
			other.Service(MessageKinds).(Sender).Departing()
		}
	}
	for _, other := range groups {
		if other.resource == nil {
			continue
		}
		select {
		case <-other.left:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	for _, other := range groups {
		if h, ok := other.resource.(Host); ok {
			if err := h.HandOver(ctx); err != nil {
				return err
			}
		}
	}
	return nil
}

// HasLeft reports whether LeaveJob has ended the rank, or is doing so.
func (g *Group) HasLeft() bool { return g.Size() > 0 && g.registry.hasLeft.Load() }
