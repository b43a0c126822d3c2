package collective

import (
	"cmp"
	"errors"
	"maps"
	"math"
	"sync/atomic"
	"time"

	"github.com/onesided/onesided/internal/errcodec"
	"github.com/onesided/onesided/internal/group"
	"github.com/onesided/onesided/internal/message"
	"github.com/onesided/onesided/internal/progress"
	"github.com/onesided/onesided/internal/transport"
	"github.com/onesided/onesided/rma"
)

// The kinds of a team's own messages. Y is the number of a collective.
const (
	kindToken  = group.CollectiveKinds + iota // B: a barrier's step
	kindAbort                                 // X: the rank to blame; the payload, if any, is the cause
	kindProbe                                 // B: the tag; the sender has waited for long
	kindPassed                                // the answer of a rank that is in a later collective
)

const eventToken = group.EventCollectives

// trouble is why collectives cannot end.
type trouble struct {
	aborted atomic.Pointer[abortion]
	passed  atomic.Pointer[map[int]uint64] // by rank, the number from its kindPassed; replaced, never changed
}

type abortion struct {
	from  uint64
	cause error // nil for a failure
}

// Init attaches the team, and the matcher that carries its steps, to a group.
func (c *Team) Init(g *group.Group, m *message.Matcher, flow *message.FlowControl) {
	c.g, c.m, c.sequence = g, m, new(sequence)
	m.Init(g, flow, c.stepErr)
	g.Attach(group.CollectiveKinds, (*service)(c))
}

// stepErr returns why a step of the current collective with a peer, or nobody, cannot end; or nil.
func (c *Team) stepErr(peer int) error {
	if a := c.aborted.Load(); a != nil && c.begun.Load() >= a.from {
		if errors.Is(a.cause, rma.ErrClosed) || errors.Is(a.cause, rma.ErrDeadlock) {
			c.g.Node.Deserted.Store(true)
		}
		return cmp.Or(c.g.Failure(), a.cause)
	}
	if passed := c.passed.Load(); passed != nil && (*passed)[peer] == c.begun.Load() {
		return c.outOfStep(peer)
	}
	return nil
}

// service is a team as its group sees it.
type service Team

func (*service) Place(int, transport.Header, int) []byte { return nil }

func (s *service) Stop() {
	if s.head.Load() != nil { // there may be no backstop any more
		(*Team)(s).work()
	}
}

func (s *service) Deliver(from int, h transport.Header, payload []byte) {
	switch c := (*Team)(s); h.Kind {
	case kindToken:
		c.tokens[h.B%uint32(len(c.tokens))].add(h.Y)
		c.g.Wake(eventToken)
	case kindAbort:
		number, cause := h.Y, group.Blame(int(int32(h.X)), errcodec.Decode(payload))
		c.g.Heed(from, func() { c.abort(number, cause) })
	case kindProbe:
		c.answer(from, h.Y, int(h.B))
	case kindPassed:
		c.notePassed(from, h.Y)
	}
}

func (s *service) Lost(int) {
	if c := (*Team)(s); !c.abort(c.begun.Load()+1, nil) { // the neighbours may be others now
		c.flood(c.aborted.Load())
	}
}

// abort says that a collective cannot end on every rank, nor can any later one. It reports whether
// that is news.
//
// A rank that knows of a failure begins no collective, and one that cannot go on gives up the one that
// it is in. Either floods that collective's number, which frees whoever waits for it. A collective that
// every rank had begun, and the dead one had finished, still succeeds.
func (c *Team) abort(number uint64, cause error) bool {
	for c.g.Disturb(); ; {
		old := c.aborted.Load()
		if number == 0 || old != nil && old.from <= number {
			return false
		}
		if a := (&abortion{number, cause}); c.aborted.CompareAndSwap(old, a) {
			c.flood(a)
			c.recheck()
			return true
		}
	}
}

func (c *Team) flood(a *abortion) {
	h, cause := transport.Header{Kind: kindAbort, X: math.MaxUint32, Y: a.from}, a.cause
	if e, ok := errors.AsType[*rma.Error](cause); ok {
		h.X, cause = uint64(uint32(e.Rank)), e.Err
	}
	c.g.Flood(h, errcodec.Encode(cause))
}

// recheck makes the current step look at stepErr.
func (c *Team) recheck() {
	c.m.Stop()
	c.g.Wake(eventToken)
}

// Stalled implements group.Staller. Ranks in different collectives may both wait to receive, so that
// neither sees the other's tag.
func (s *service) Stalled(rank int) {
	c := (*Team)(s)
	if c.mu.TryLock() { // the wait is for something else
		c.mu.Unlock()
	} else if number, tag, ok := c.current(); ok && rank != c.g.Me {
		c.g.Post(rank, transport.Header{Kind: kindProbe, B: uint32(tag), Y: number}, nil, 0)
	}
}

// current returns the last collective that was begun. It reports false if another is just beginning.
func (c *Team) current() (number uint64, tag int, ok bool) {
	number = c.begun.Load()
	shown := c.shown.Load()
	return number, int(shown & (1<<tagBits - 1)), c.begun.Load() == number && (shown^uint32(number)<<tagBits)>>tagBits == 0
}

// answer acts on a probe, once this rank has reached its collective.
func (c *Team) answer(to int, number uint64, theirs int) {
	begun, mine, ok := c.current()
	switch a := c.aborted.Load(); {
	case c.g.Reachable(to) != nil || a != nil && a.from <= number: // the sender hears of that
	case begun > number:
		c.g.Post(to, transport.Header{Kind: kindPassed, Y: number}, nil, 0)
	case begun < number || !ok:
		time.AfterFunc(progress.StallPeriod, func() { c.answer(to, number, theirs) })
	case !sameSchedule(theirs, mine):
		c.abort(number, c.mismatch(to, theirs, mine))
	}
}

// notePassed takes a rank's word that it has ended a collective. All that it sent in that one has arrived.
func (c *Team) notePassed(rank int, number uint64) {
	for number == c.begun.Load() {
		c.g.Disturb()
		old, passed := c.passed.Load(), map[int]uint64{}
		if old != nil {
			maps.Copy(passed, *old)
		}
		if passed[rank] = number; c.passed.CompareAndSwap(old, &passed) {
			c.recheck()
			return
		}
	}
}
