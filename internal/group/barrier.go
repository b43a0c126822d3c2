package group

import (
	"context"

	"github.com/onesided/onesided/internal/transport"
)

// Barrier returns once every member has called it. In step k a rank sends a token 2^k ranks ahead.
func (g *Group) Barrier() (err error) {
	if err := g.Usable(); err != nil {
		return err
	}
	c := g.begin(tagBarrier, nil)
	c.barriers++
	for step, size := 0, len(g.members); 1<<step < size && !c.broken; step++ {
		to, from := wrap(g.Me+1<<step, size), wrap(g.Me+size-1<<step, size)
		if err := g.Send(to, transport.Header{Kind: kindToken, B: uint32(step)}, nil, transport.Quiet); err != nil {
			c.giveUp(blame(to, err))
		} else if err := c.awaitToken(step, from); err != nil {
			c.giveUp(err)
		}
	}
	c.end(&err)
	return err
}

// wrap is rank modulo size, for a rank below twice the size.
func wrap(rank, size int) int {
	if rank >= size {
		return rank - size
	}
	return rank
}

func (c *turn) hasToken(step int) bool { return int32(c.tokens[step].Load()-c.barriers) >= 0 }

func (c *turn) awaitToken(step, from int) (err error) {
	g := c.g
	w := g.Node.Wait(g.event(eventBarrier), g.purpose("Barrier", from))
	for err == nil && !c.hasToken(step) {
		if _ = w.Pause(context.Background()); !c.hasToken(step) {
			err = g.obstacle(int32(from), flagCollective)
		}
	}
	w.End()
	if c.hasToken(step) {
		return nil
	}
	return err
}

func (g *Group) onToken(h *transport.Header) {
	g.turn.tokens[h.B%maxSteps].Add(1)
	g.Node.Wake(g.event(eventBarrier))
}
