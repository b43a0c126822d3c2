// Package collective has the algorithms of the collective calls, built from the steps of package message.
package collective

import (
	"cmp"
	"fmt"
	"math"
	"sync"
	"sync/atomic"

	"github.com/onesided/onesided/internal/datatype"
	"github.com/onesided/onesided/internal/group"
	"github.com/onesided/onesided/internal/message"
	"github.com/onesided/onesided/internal/sys"
	"github.com/onesided/onesided/rma"
)

// Team is one rank's state of the collectives of a group, which run one at a time. Each is a fixed
// schedule of steps, and a rank keeps to it whatever goes wrong, so that nobody waits for it in vain:
//
//   - After an error of one rank's making, the steps send that error in place of data.
//   - After a failure, a revocation or an abort, of which every rank hears, they do nothing.
//
// Some collectives add a second part for long data. Their first part reaches every rank from every
// other, so all learn it if they differ on whether there is one: they have diverged.
type Team struct {
	g *group.Group
	m *message.Matcher
	*sequence

	// The rest is the state of one collective, and guarded by mu.
	log      *stepLog // nil, except in the team that runs the tasks
	tag      int
	theirTag int // of the last step
	typ      *datatype.Type
	err      error
	broken   bool // the schedule is left
	diverged bool
	small    []byte
	large    *[]byte
	staging  *[]byte // see stage
}

// A sequence is what a group's collectives share, blocking or not.
type sequence struct {
	begun  atomic.Uint64 // the number of this collective, from 1
	shown  atomic.Uint32 // its tag, and above that the low bits of its number
	tokens [stepDown + 1]tokens
	trouble
	tasks

	mu        sys.Mutex // held while a collective runs; it guards the rest
	abstained bool      // see confirm
	number    uint64
	erred     bool // some collective has returned an error
}

// Data is the memory of a slice, and its element type.
type Data = message.Data

const maxSteps = 18 // enough for bootstrap.MaxRanks

// nobody is the peer of a step that only sends, or only receives.
const nobody = -1

// begin waits for the previous collective to end. The caller must call end.
func (c *Team) begin(tag int, typ *datatype.Type) {
	if c.log == nil {
		c.g.Node.Progress.FlushHeld() // so that a barrier does not pass earlier messages
		for c.mu.Lock(); c.head.Load() != nil; {
			c.runHead(true)
		}
	} else if c.tag, c.typ = tag, typ; c.log.rewind() {
		return
	}
	c.number++
	sys.StoreRelease(&c.shown, uint32(c.number)<<tagBits|uint32(tag))
	c.begun.Store(c.number)
	c.tag, c.typ = tag, typ
	if err := c.g.Err(); err != nil {
		c.giveUp(err)
	} else if !c.g.Calm() {
		c.giveUp(cmp.Or(c.g.Failure(), c.stepErr(nobody)))
	}
}

// Refuse counts a collective whose arguments this rank refuses with err, so that the other ranks do not
// take its next one for theirs. It returns err.
func (c *Team) Refuse(err error) error {
	var ignored error
	c.begin(tagRefused, nil)
	c.end(&ignored)
	return err
}

// end ends the collective, and stores its error.
func (c *Team) end(err *error) {
	if *err = c.err; c.err != nil {
		c.erred = c.erred || c.err != errSuspended //nolint:errorlint // it is never wrapped
		c.err, c.broken, c.diverged = nil, false, false
	}
	if c.large != nil {
		spareScratch.Put(c.large)
		c.large = nil
	}
	if c.log == nil {
		c.mu.Unlock()
	}
}

// giveUp leaves the schedule, if err is not nil, and frees the ranks that wait for this one.
func (c *Team) giveUp(err error) {
	if err == nil || c.broken {
		return
	}
	switch c.err, c.broken = err, true; {
	case c.g.Failure() != nil:
		c.abort(c.number, nil)
	case c.g.Revoked():
	case c.g.Usable() != nil:
		c.abort(c.number, c.g.Departure())
	default:
		c.abort(c.number, err)
	}
}

// fail records an error of this rank's making, if it is the first.
func (c *Team) fail(err error) {
	if err != nil && c.err == nil {
		c.err = group.Blame(c.g.Me, err)
	}
}

// need fails the collective unless a buffer is long enough.
func (c *Team) need(name string, buf []byte, bytes int) {
	if len(buf) < bytes {
		c.fail(fmt.Errorf("%w: %s has %d elements, and needs %d", rma.ErrRange, name, len(buf)/c.typ.Size, bytes/c.typ.Size))
	}
}

// times returns the bytes of n blocks. If they overflow, it fails the collective and returns 0.
func (c *Team) times(n, block int) int {
	if block > 0 && n > math.MaxInt/block {
		c.fail(fmt.Errorf("%w: %d times %d bytes", rma.ErrNoMemory, n, block))
		return 0
	}
	return n * block
}

var spareScratch = sync.Pool{New: func() any { return new([]byte) }}

// scratch returns n bytes that last until the next call, or the end of the collective.
func (c *Team) scratch(n int) []byte {
	const keep = 4 << 10
	buf := &c.small
	if n > keep {
		if c.large == nil {
			c.large = spareScratch.Get().(*[]byte)
		}
		buf = c.large
	}
	if cap(*buf) < n {
		*buf = datatype.NewBytes(n)
	}
	return (*buf)[:n]
}

// step sends out to one rank, and receives in from another. It reports whether all is still well.
func (c *Team) step(to int, out []byte, from int, in []byte) bool {
	if c.broken {
		return false
	}
	if c.err != nil {
		in = nil
	}
	if c.log != nil {
		c.exchange([]message.Pairing{{To: to, Out: out, From: from, In: in}})
		return c.err == nil
	}
	var o message.Outgoing // filled in place, which spares a copy
	o.Bytes, o.Type, o.To, o.Err, o.Diverged = out, c.typ, to, c.err, c.diverged
	o.Tag, o.Number = c.tag, uint16(c.number)
	got, err := c.m.Step(&o, from, in, tagName(c.tag))
	c.theirTag = got.Tag
	if err != nil {
		c.giveUp(err)
	} else if got.Err != nil || got.Label != o.Label {
		c.reject(from, got)
	}
	return c.err == nil
}

// exchange takes several steps at once.
func (c *Team) exchange(steps []message.Pairing) {
	o := message.Outgoing{Data: Data{Type: c.typ}, Label: message.Label{Tag: c.tag, Number: uint16(c.number)}, Err: c.err, Diverged: c.diverged}
	if c.log == nil {
		c.giveUp(c.m.Steps(&o, steps, tagName(c.tag)))
	} else {
		c.resume(&o, steps)
	}
	for i := 0; i < len(steps) && !c.broken; i++ {
		s := &steps[i]
		if c.theirTag = s.Got.Tag; s.Got.Err != nil || s.Got.Label != o.Label {
			c.reject(s.From, s.Got)
		}
	}
}

func (c *Team) send(to int, out []byte) bool     { return c.step(to, out, nobody, nil) }
func (c *Team) receive(from int, in []byte) bool { return c.step(nobody, nil, from, in) }

// reject acts on a receive that went wrong.
func (c *Team) reject(from int, got message.Incoming) {
	c.diverged = c.diverged || got.Diverged || (got.Tag^c.tag)&^(opMask|tagMore) != 0
	switch {
	case got.Number != uint16(c.number):
		c.giveUp(c.outOfStep(from))
	case !sameSchedule(got.Tag, c.tag):
		c.fail(c.mismatch(from, got.Tag, c.tag)) // if the steps do not pair up either, a probe or a later message shows it
	case got.Sent || got.Tag == c.tag:
	case (got.Tag^c.tag)&opMask != 0:
		c.fail(c.mismatch(from, got.Tag, c.tag))
	default:
		c.fail(group.Blame(from, fmt.Errorf("%w: its length differs from rank %d's", rma.ErrMismatch, c.g.Me)))
	}
	c.fail(got.Err)
}
