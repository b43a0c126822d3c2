package collective

import (
	"github.com/onesided/onesided/internal/group"
	"github.com/onesided/onesided/internal/message"
	"github.com/onesided/onesided/internal/transport"
)

// The kinds of a team's own messages.
const (
	kindToken = group.CollectiveKinds + iota // B: a barrier's step
	kindAbort                                // Y: the first collective that cannot end
)

const eventToken = group.EventCollectives

// Init attaches the team, and the matcher that carries its steps, to a group.
func (c *Team) Init(g *group.Group, m *message.Matcher, flow *message.FlowControl) {
	c.g, c.m = g, m
	m.Init(g, flow, func() bool {
		from := c.abortedFrom.Load()
		return from != 0 && c.begun.Load() >= from
	})
	g.Attach(group.CollectiveKinds, (*service)(c))
}

// service is a team as its group sees it.
type service Team

func (*service) Place(int, transport.Header, int) []byte { return nil }
func (*service) Stop()                                   {}

func (s *service) Deliver(_ int, h transport.Header, _ []byte) {
	if h.Kind == kindToken {
		s.tokens[h.B%maxSteps].Add(1)
		s.g.Wake(eventToken)
	} else {
		(*Team)(s).abort(h.Y)
	}
}

func (s *service) Lost(int) {
	if c := (*Team)(s); !c.abort(c.begun.Load() + 1) { // the neighbours may be others now
		c.g.Flood(transport.Header{Kind: kindAbort, Y: c.abortedFrom.Load()})
	}
}

// abort says that a collective cannot end on every rank, nor can any later one. It reports whether
// that is news.
//
// A rank that knows of a failure begins no collective, and one that needs a dead rank gives up the
// one that it is in. Either floods that collective's number, which frees whoever waits for it. A
// collective that every rank had begun, and the dead one had finished, still succeeds.
func (c *Team) abort(number uint64) bool {
	for {
		from := c.abortedFrom.Load()
		if number == 0 || from != 0 && from <= number {
			return false
		}
		if c.abortedFrom.CompareAndSwap(from, number) {
			c.g.Flood(transport.Header{Kind: kindAbort, Y: number})
			c.m.Stop()
			c.g.Wake(eventToken)
			return true
		}
	}
}
