package group

import (
	"context"

	"github.com/onesided/onesided/internal/transport"
)

// Barrier returns once every member has called it.
func (g *Group) Barrier() (err error) {
	if err := g.Usable(); err != nil {
		return err
	}
	c := g.begin(tagBarrier, nil)
	if g.Node.Packed && len(g.members) > 2 {
		c.converge()
	} else {
		c.disseminate()
	}
	c.end(&err)
	return err
}

// disseminate takes the fewest steps. In step k a rank sends a token 2^k ranks ahead.
func (c *turn) disseminate() {
	me, size := c.g.Me, len(c.g.members)
	for step := 0; 1<<step < size; step++ {
		c.sendToken(step, wrap(me+1<<step, size))
		c.awaitToken(step, wrap(me+size-1<<step, size))
	}
}

// fanOut is the most children that a rank has in converge. Each has a step, and the parent one more.
const fanOut = maxSteps - 2

// converge takes the fewest context switches: tokens go up a wide tree and down again, so that most
// ranks need a core only once.
func (c *turn) converge() {
	me := c.g.Me
	first, end := me*fanOut+1, min((me+1)*fanOut+1, len(c.g.members))
	for child := first; child < end; child++ {
		c.awaitToken(child-first, child)
	}
	if me > 0 {
		c.sendToken((me-1)%fanOut, (me-1)/fanOut)
		c.awaitToken(fanOut, (me-1)/fanOut)
	}
	for child := first; child < end; child++ {
		c.sendToken(fanOut, child)
	}
}

// wrap is rank modulo size, for a rank below twice the size.
func wrap(rank, size int) int {
	if rank >= size {
		return rank - size
	}
	return rank
}

func (c *turn) sendToken(step, to int) {
	h := transport.Header{Kind: kindToken, B: uint32(step)}
	if c.broken || c.g.Node.Toss(c.g.address(to, &h), &h, nil) {
		return
	}
	if err := c.g.Send(to, h, nil, transport.Quiet); err != nil {
		c.giveUp(blame(to, err))
	}
}

func (c *turn) hasToken(step int) bool { return c.tokens[step].Load() != c.taken[step] }

// awaitToken takes the next token of a step. They are all alike, so one that is caught may pass
// one that is being counted.
func (c *turn) awaitToken(step, from int) {
	g := c.g
	if c.broken || !c.hasToken(step) && g.Node.Catch(g.World(from), func(h *transport.Header, _ []byte) bool {
		return h.Object == g.ID && h.Kind == kindToken && h.B == uint32(step)
	}) {
		return
	}
	var err error
	w := g.Node.Wait(g.event(eventBarrier), g.purpose("Barrier", from))
	for err == nil && !c.hasToken(step) {
		if _ = w.Pause(context.Background()); !c.hasToken(step) {
			err = g.obstacle(int32(from), flagCollective)
		}
	}
	w.End()
	if c.hasToken(step) {
		c.taken[step]++
	} else {
		c.giveUp(err)
	}
}

func (g *Group) onToken(h *transport.Header) {
	g.turn.tokens[h.B%maxSteps].Add(1)
	g.Node.Wake(g.event(eventBarrier))
}
