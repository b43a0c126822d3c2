package collective

import (
	"context"

	"github.com/onesided/onesided/internal/group"
	"github.com/onesided/onesided/internal/transport"
)

// Barrier returns once every member has called it.
func (c *Team) Barrier() (err error) {
	c.begin(tagBarrier, nil)
	if c.g.Node.Packed && c.g.Size() > 2 {
		c.converge()
	} else {
		c.disseminate()
	}
	c.end(&err)
	return err
}

// disseminate takes the fewest steps. In step k a rank sends a token 2^k ranks ahead.
func (c *Team) disseminate() {
	me, size := c.g.Me, c.g.Size()
	for step := 0; 1<<step < size; step++ {
		c.sendToken(step, wrap(me+1<<step, size))
		c.awaitToken(step, wrap(me+size-1<<step, size))
	}
}

// fanOut is the most children that a rank has in converge. Each has a step, and the parent one more.
const fanOut = maxSteps - 2

// converge takes the fewest context switches: tokens go up a wide tree and down again, so that most
// ranks need a core only once.
func (c *Team) converge() {
	me := c.g.Me
	first, end := me*fanOut+1, min((me+1)*fanOut+1, c.g.Size())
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

func (c *Team) sendToken(step, to int) {
	h := transport.Header{Kind: kindToken, B: uint32(step)}
	if world := c.g.Address(to, &h); c.broken || c.g.Node.Inject(world, h.Pack(), nil) {
		return
	}
	if err := c.g.Send(to, h, nil, transport.Quiet); err != nil {
		c.giveUp(group.Blame(to, err))
	}
}

func (c *Team) hasToken(step int) bool { return c.tokens[step].Load() != c.taken[step] }

// awaitToken takes the next token of a step. They are all alike, so one that is received inline may
// pass one that is being counted.
func (c *Team) awaitToken(step, from int) {
	if c.broken {
		return
	}
	if !c.hasToken(step) {
		if h, _ := c.g.Node.Peek(c.g.World(from)); h != nil {
			taken := h.Object == c.g.ID && h.Kind == kindToken && h.B == uint32(step)
			if c.g.Node.Shared.Consume(taken); taken {
				return
			}
		}
	}
	var err error
	w := c.g.Wait(eventToken, "Barrier", from, nil)
	for err == nil && !c.hasToken(step) {
		if _ = w.Pause(context.Background()); !c.hasToken(step) {
			err = c.m.StepErr(from)
		}
	}
	w.End()
	if c.hasToken(step) {
		c.taken[step]++
	} else {
		c.giveUp(err)
	}
}
