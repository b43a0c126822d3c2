package group

import (
	"fmt"
	"math"
	"sync"
	"sync/atomic"

	"github.com/onesided/onesided/internal/datatype"
	"github.com/onesided/onesided/internal/node"
	"github.com/onesided/onesided/internal/transport"
	"github.com/onesided/onesided/rma"
)

// A turn is the collective that a group is in. Each collective is a fixed schedule of steps, and a
// rank keeps to it whatever goes wrong, so that nobody waits for it in vain:
//
//   - After an error of one rank's making, the steps send that error, as poison, in place of data.
//   - After a failure or a revocation, of which every rank hears, they do nothing.
//
// Some collectives add a second part for long data. Their first part reaches every rank from every
// other, and spreads discord if the ranks differ on whether there is one.
type turn struct {
	begun  atomic.Uint64 // the number of this collective, from 1
	doomed atomic.Uint64 // see Group.doom; 0 if none is

	tokens    [maxSteps]atomic.Uint32 // how many have come for each step of a barrier
	taken     [maxSteps]uint32        // how many of those were awaited
	abstained bool                    // see confirm

	sync.Mutex
	g       *Group
	tag     int
	typ     *datatype.Type
	err     error
	broken  bool
	discord uint8 // flagDiscord or 0
	in      transfer
	small   []byte
	large   *[]byte
}

const maxSteps = 18 // enough for boot.MaxRanks

// The tags of the collectives.
const (
	tagBarrier = iota
	tagBcast
	tagReduce
	tagAllreduce
	tagScan
	tagExscan
	tagGather
	tagScatter
	tagAllgather
	tagAlltoall
	tagGatherv
	tagScatterv
	tagAllgatherv
	tagAlltoallv
	tagShare
	tagCount

	tagLong = 1 << 8 // added if the second part is to follow
)

var tagNames = [tagCount]string{
	"Barrier", "Bcast", "Reduce", "Allreduce", "Scan", "Exscan", "Gather", "Scatter", "Allgather", "Alltoall",
	"Gatherv", "Scatterv", "Allgatherv", "Alltoallv", "a constructor",
}

func tagName(tag int) string { return tagNames[uint(tag&^tagLong)%tagCount] }

// nobody is the peer of a step that only sends, or only receives.
const nobody = -1

func (c *turn) isDoomed() bool {
	doomed := c.doomed.Load()
	return doomed != 0 && c.begun.Load() >= doomed
}

// lowerDoom reports whether number is news. The caller holds the group's lock.
func (c *turn) lowerDoom(number uint64) bool {
	if doomed := c.doomed.Load(); number == 0 || doomed != 0 && doomed <= number {
		return false
	}
	c.doomed.Store(number)
	return true
}

// begin waits for the group's turn. The caller must call end.
func (g *Group) begin(tag int, typ *datatype.Type) *turn {
	c := &g.turn
	c.Lock()
	c.begun.Add(1)
	c.g, c.tag, c.typ = g, tag, typ
	if err := g.Err(); err != nil {
		c.giveUp(err)
	} else if g.Node.Losses() != nil {
		c.giveUp(g.failure(0))
	}
	return c
}

// end ends the turn, and stores its error.
func (c *turn) end(err *error) {
	if *err = c.err; c.err != nil {
		c.err, c.broken, c.discord = nil, false, 0
	}
	if c.large != nil {
		spareScratch.Put(c.large)
		c.large = nil
	}
	c.Unlock()
}

// giveUp leaves the schedule, if err is not nil.
func (c *turn) giveUp(err error) {
	if err == nil || c.broken {
		return
	}
	if c.err, c.broken = err, true; c.g.failure(0) != nil {
		c.g.doom(c.begun.Load())
	}
}

// poison records an error of this rank's making, if it is the first.
func (c *turn) poison(err error) {
	if err != nil && c.err == nil {
		c.err = Named("comm", c.g.Me, err)
	}
}

// need poisons the turn unless a buffer is long enough.
func (c *turn) need(name string, buf []byte, bytes int) {
	if len(buf) < bytes {
		c.poison(fmt.Errorf("%w: %s has %d elements, and needs %d", rma.ErrRange, name, len(buf)/c.typ.Size, bytes/c.typ.Size))
	}
}

// times returns the bytes of n blocks. If they overflow, it poisons the turn and returns 0.
func (c *turn) times(n, block int) int {
	if block > 0 && n > math.MaxInt/block {
		c.poison(fmt.Errorf("%w: %d times %d bytes", rma.ErrNoMemory, n, block))
		return 0
	}
	return n * block
}

var spareScratch = sync.Pool{New: func() any { return new([]byte) }}

// scratch returns n bytes that last until the next call, or the end of the turn.
func (c *turn) scratch(n int) []byte {
	const keep = 4 << 10
	buf := &c.small
	if n > keep {
		if c.large == nil {
			c.large = spareScratch.Get().(*[]byte)
		}
		buf = c.large
	}
	if cap(*buf) < n {
		*buf = aligned(n)
	}
	return (*buf)[:n]
}

// step sends out to one rank, and receives in from another. It reports whether all is still well.
func (c *turn) step(to int, out []byte, from int, in []byte) bool {
	if c.broken {
		return false
	}
	g := c.g
	var offer *transfer
	if to != nobody {
		var err error
		if c.err == nil {
			offer, err = g.startSend(Data{out, c.typ}, to, c.tag, flagCollective|flagAwaited)
		} else {
			err = c.sendPoison(to)
		}
		if err != nil {
			c.giveUp(Named("comm", to, err))
			return false
		}
	}
	if from != nobody && offer == nil && c.err == nil {
		if _, ok := g.catch(Data{in, c.typ}, from, c.tag, flagCollective); ok {
			return true
		}
	}
	if from != nobody {
		if c.err != nil {
			in = nil
		}
		g.startReceive(&c.in, Data{in, c.typ}, from, AnyTag, flagCollective)
	}
	if offer != nil {
		c.giveUp(Named("comm", to, g.endSend(offer, tagName(c.tag))))
	}
	if from != nobody {
		g.await(&c.in, tagName(c.tag), from)
		if c.in.err != nil || int(c.in.tag) != c.tag {
			c.complain(from)
		}
		c.in.reset()
	}
	return c.err == nil
}

func (c *turn) send(to int, out []byte) bool     { return c.step(to, out, nobody, nil) }
func (c *turn) receive(from int, in []byte) bool { return c.step(nobody, nil, from, in) }

// reset readies a finished receive for its next use.
func (t *transfer) reset() {
	t.buf, t.err, t.size, t.moved, t.placing = nil, nil, 0, 0, false
	t.ready = atomic.Bool{}
}

func (c *turn) sendPoison(to int) error {
	culprit := Named("comm", c.g.Me, c.err).(*rma.Error) //nolint:errorlint // Named returns no other
	text := node.EncodeError(culprit.Err)
	c.g.office.charge(c.g.World(to), len(text))
	return c.g.Send(to, transport.Header{
		Kind: kindEager, Flags: flagCollective | flagPoison | c.discord,
		B: uint32(c.tag), X: uint64(culprit.Rank) << 32, Y: uint64(len(text)),
	}, text, transport.Quiet)
}

// complain acts on a receive that went wrong.
func (c *turn) complain(from int) {
	t := &c.in
	if t.hopeless {
		t.hopeless = false
		c.giveUp(t.err)
		return
	}
	c.discord |= t.flags & flagDiscord
	if tag := int(t.tag); tag != c.tag {
		c.discord = flagDiscord
		if tag&^tagLong != c.tag&^tagLong {
			c.poison(blame(from, fmt.Errorf("%w: it is in %s, and rank %d in %s", rma.ErrMismatch, tagName(tag), c.g.Me, tagName(c.tag))))
		} else if t.flags&flagPoison == 0 {
			c.poison(blame(from, fmt.Errorf("%w: its length differs from rank %d's", rma.ErrMismatch, c.g.Me)))
		}
	}
	c.poison(t.err)
}
