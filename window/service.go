package window

import (
	"errors"

	"github.com/onesided/onesided/internal/transport"
)

// service is a window as its communicator sees it.
type service core

var errMalformed = errors.New("it sent a malformed message about a window")

func (s *service) Place(from int, h transport.Header, n int) []byte {
	c := (*core)(s)
	if l := c.peers[from].line.Load(); h.Kind == kindData && l != nil {
		return l.place(&h, n)
	}
	if h.Kind == kindPut && c.g.Err() == nil {
		return c.resolve(h.X, uint64(n))
	}
	return nil
}

func (s *service) Deliver(from int, h transport.Header, payload []byte) {
	c := (*core)(s)
	var err error
	switch l, isRank := c.peers[from].line.Load(), h.X < uint64(len(c.peers)); {
	case h.Kind == kindBatch || h.Kind == kindPut || h.Kind == kindGet || h.Kind == kindPost:
		c.server.serve(from, &h, payload)
	case (h.Kind == kindReply || h.Kind == kindData) && l != nil:
		err = l.onReply(&h, payload)
	case h.Kind == kindCounted:
		c.n.Wake(c.event(eventCount, 0))
	case h.Kind == kindWake && isRank:
		c.n.Wake(c.event(eventLock, int(h.X)))
	case h.Kind == kindNudge && isRank:
		c.server.desk.Schedule(int(h.X))
	case h.Kind == kindWho:
		c.server.tellHolder(from)
	case h.Kind == kindHolder && l != nil:
		l.onHolder(payload)
	default:
		err = errMalformed
	}
	if err != nil {
		c.n.Evict(c.g.World(from), err)
	}
}

func (s *service) Lost(rank int) {
	c, p := (*core)(s), &s.peers[rank]
	if l := p.line.Load(); l != nil {
		l.fail(c.g.Gone(rank))
	}
	c.server.evict(rank)
}

func (s *service) Slow(rank int) { s.peers[rank].ready.Store(nil) }

func (s *service) Stop() {
	c := (*core)(s)
	for rank := range c.peers {
		s.Slow(rank)
	}
	c.server.refuseWaiters()
	if err := c.g.Usable(); err != nil { // after a revocation, replies still come
		for _, l := range c.allLinks() {
			l.fail(err)
		}
	}
	c.n.WakeAll()
}

// resolve returns n > 0 bytes of this rank's part, or nil if it does not have them.
func (c *core) resolve(offset, n uint64) []byte {
	r := region{}
	if c.flavor == FlavorDynamic {
		r = *c.regions.find(offset)
	} else if m := c.self().mapping.Load(); m != nil {
		r.mem, r.size = m.mem, uint64(len(m.mem))
	}
	if n == 0 || !r.holds(offset, n) {
		return nil
	}
	return r.mem[offset-r.start:][:n]
}
