package collective

import (
	"context"
	"sync/atomic"

	"github.com/onesided/onesided/internal/group"
	"github.com/onesided/onesided/internal/sys"
	"github.com/onesided/onesided/internal/transport"
)

// Barrier returns once every member has called it.
func (c *Team) Barrier() (err error) {
	c.begin(tagBarrier, nil)
	switch {
	case c.g.Hosts != nil:
		c.barrierByHosts()
	case c.direct():
		c.broadcastTokens()
	case c.g.Node.Packed && c.g.Size() > 2:
		c.converge()
	default:
		c.disseminate(c.everyone())
	}
	// A rank that only sent in a collective cannot tell that its peers were in another. Its messages can.
	if c.m.HasEarly() {
		c.giveUp(c.unreceived(c.number))
	}
	c.end(&err)
	return err
}

// disseminate takes the fewest steps. In step k a rank sends a token 2^k ranks ahead.
func (c *Team) disseminate(p party) {
	for step := 0; 1<<step < p.size; step++ {
		c.sendToken(step, p.rank(wrap(p.me+1<<step, p.size)))
		c.awaitToken(step, p.rank(wrap(p.me+p.size-1<<step, p.size)))
	}
}

// broadcastTokens takes one step, in which every rank sends a token to every other.
func (c *Team) broadcastTokens() {
	me, size := c.g.Me, c.g.Size()
	for d := 1; d < size; d++ {
		c.sendToken(d, wrap(me+d, size))
	}
	for d := 1; d < size; d++ {
		c.awaitToken(d, wrap(me+size-d, size))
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
	h := transport.Header{Kind: kindToken, B: uint32(step), Y: c.number}
	if c.log != nil && (c.broken || !c.maySend(to, h)) {
		return
	}
	if world := c.g.Address(to, &h); c.broken || c.g.Node.Inject(world, h.Pack(), nil) {
		return
	}
	if err := c.g.Send(to, h, nil, transport.Quiet); err != nil {
		c.giveUp(group.Blame(to, err))
	}
}

// tokens are those of one step. They all come from one rank, which is at most one barrier ahead.
type tokens struct {
	arrived atomic.Uint32
	numbers [2]atomic.Uint32 // of their collectives
	taken   uint32           // guarded by the team's lock
}

func (t *tokens) add(number uint64) {
	n := t.arrived.Load()
	sys.StoreRelease(&t.numbers[n%2], uint32(number))
	t.arrived.Store(n + 1)
}

func (t *tokens) any() bool { return t.arrived.Load() != t.taken }

// awaitToken takes the next token of a step.
func (c *Team) awaitToken(step, from int) {
	t := &c.tokens[step]
	if c.broken || c.log != nil && !c.mayAwait(t, from) {
		return
	}
	if !t.any() {
		if h, _ := c.g.Node.Peek(c.g.World(from)); h != nil {
			taken := h.Object == c.g.ID && h.Kind == kindToken && h.B == uint32(step) && h.Y == c.number
			if c.g.Node.Shared.Consume(taken); taken {
				return
			}
		}
	}
	var err error
	w := c.g.Wait(eventToken, c.barrierName(), from, nil)
	for err == nil && !t.any() {
		if err = w.Pause(context.Background()); err == nil && !t.any() {
			err = c.m.StepErr(from)
		}
	}
	if w.End(); t.any() {
		if err = nil; t.numbers[t.taken%2].Load() != uint32(c.number) {
			err = c.outOfStep(from)
		}
		t.taken++
	}
	if err != nil {
		c.giveUp(err)
	}
}

func (c *Team) barrierName() string {
	if c.g.Service(group.ResourceKinds) != nil {
		return "Fence"
	}
	return "Barrier"
}
