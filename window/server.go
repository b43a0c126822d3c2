package window

import (
	"time"

	"github.com/onesided/onesided/internal/datatype/layout"
	"github.com/onesided/onesided/internal/lock"
	"github.com/onesided/onesided/internal/transport"
)

// A server is the target's end of all links. It takes the epoch lock in their origins' names.
type server struct {
	c       *core
	desk    lock.CombiningLock[int] // guards the rest, and whatever the server does
	guests  map[int]*guest
	decoder layout.Decoder
	closed  bool // the header is no longer the window's
}

// A guest is an origin that the server has heard from.
type guest struct {
	rank   int
	holds  uint8 // flagShared, flagExclusive or 0
	fault  fault // the first since the last reply
	failed bool  // its last write did

	// A batch that waits for the lock. Its origin sends nothing more meanwhile.
	head     transport.Header
	batch    *buffer
	size     int
	patience patience
	barging  *time.Timer
}

func (s *server) open(c *core) {
	s.c, s.guests, s.desk.Step = c, map[int]*guest{}, s.step
}

func (s *server) close() {
	s.desk.Lock()
	defer s.desk.Unlock()
	s.closed = true
}

func lockMode(flags uint8) lock.Mode {
	if flags&flagExclusive != 0 {
		return lock.Write
	}
	return lock.Read
}

func (s *server) serve(from int, h *transport.Header, payload []byte) {
	s.desk.Lock()
	defer s.desk.Unlock()
	c, g := s.c, s.guests[from]
	if s.closed {
		return
	}
	if h.Kind == kindPost {
		c.raise(&c.head, c.me, c.postsOf(from))
		return
	}
	if g == nil {
		g = &guest{rank: from}
		s.guests[from] = g
	}
	switch locks := h.Kind == kindBatch && h.Flags&flagLock != 0; {
	case g.batch != nil || locks && g.holds != 0 && c.g.Err() == nil:
		s.cut(g)
	case c.g.Err() != nil:
		s.refuse(g, h)
	case h.Kind == kindPut:
		s.put(g, h, payload)
	case h.Kind == kindGet:
		s.get(g, h)
	case !locks:
		s.run(g, h, payload)
	case c.head.cell.Try(from, lockMode(h.Flags)) == lock.Granted:
		g.patience.reset()
		s.run(g, h, payload)
	default:
		s.enqueue(g, h, payload)
	}
}

func (s *server) cut(g *guest) { s.c.n.Evict(s.c.g.World(g.rank), errMalformed) }

func (s *server) refuse(g *guest, h *transport.Header) {
	if h.Flags&flagAsk != 0 {
		s.c.g.TellRevoked(g.rank)
		s.c.g.Post(g.rank, transport.Header{Kind: kindReply, Flags: flagRefused, Y: h.Y}, nil, transport.Quiet)
	}
}

func (g *guest) wrote(f fault) {
	if g.failed = f != 0; g.fault == 0 {
		g.fault = f
	}
}

// reply returns the header of the reply to a message.
func (g *guest) reply(kind uint8, h *transport.Header) transport.Header {
	f := g.fault
	g.fault = 0
	return transport.Header{Kind: kind, X: uint64(f), Y: h.Y}
}

func (s *server) put(g *guest, h *transport.Header, payload []byte) {
	if mem := s.c.resolve(h.X, uint64(len(payload))); mem != nil {
		move(mem, payload)
		g.wrote(0)
	} else {
		g.wrote(newFault(faultRange, h.X))
	}
	if h.Flags&flagAsk != 0 {
		s.c.g.Post(g.rank, g.reply(kindReply, h), nil, transport.Quiet)
	}
}

func (s *server) get(g *guest, h *transport.Header) {
	if uint64(h.B) > uint64(s.c.n.MaxPayload(s.c.g.World(g.rank))) {
		s.cut(g)
		return
	}
	reply, mem := g.reply(kindData, h), s.c.resolve(h.X, uint64(h.B))
	if mem == nil {
		reply.B = faultRange
	}
	s.c.g.Lend(g.rank, reply, mem, 0)
}

// run does a batch whose lock, if it asks for one, is taken.
func (s *server) run(g *guest, h *transport.Header, records []byte) {
	c := s.c
	g.holds |= h.Flags & flagLock
	b := getBuffer(0)
	defer b.release()
	c.n.ShowOrder() // that of the lock
	results, ok := s.execute(g, records, b.bytes[:0:bufferSize])
	if c.n.ShowOrder(); !ok {
		s.cut(g)
		return
	}
	if h.Flags&flagUnlock != 0 {
		if g.holds != 0 {
			release(&c.head.cell, g.rank, lockMode(g.holds))
		}
		g.holds = 0
	}
	if h.Flags&flagComplete != 0 {
		c.raise(&c.head, c.me, c.completesOf(g.rank))
	}
	if h.Flags&flagAsk != 0 {
		c.g.Post(g.rank, g.reply(kindReply, h), results, transport.Quiet)
	}
}

func (s *server) enqueue(g *guest, h *transport.Header, payload []byte) {
	g.head, g.batch, g.size = *h, getBuffer(len(payload)), len(payload)
	copy(g.batch.bytes, payload)
	s.c.head.cell.Enqueue(g.rank, lockMode(h.Flags), lock.Proxied)
	if s.step(g.rank); g.batch == nil || lockMode(h.Flags) != lock.Read {
		return
	}
	if g.barging == nil {
		g.barging = time.AfterFunc(g.patience.get(), func() { s.barge(g) })
	} else {
		g.barging.Reset(g.patience.get())
	}
}

// step runs a guest's waiting batch, if its turn has come.
func (s *server) step(rank int) {
	if g := s.guests[rank]; g != nil && g.batch != nil && !s.closed &&
		s.c.head.cell.Step(rank, lockMode(g.head.Flags)) == lock.Granted {
		g.patience.reset()
		s.resume(g)
	}
}

func (s *server) barge(g *guest) {
	s.desk.Lock()
	defer s.desk.Unlock()
	switch {
	case g.batch == nil || s.closed || lockMode(g.head.Flags) != lock.Read:
	case s.c.head.cell.Bypass(g.rank):
		g.patience.double()
		s.resume(g)
	default:
		g.barging.Reset(g.patience.get())
	}
}

func (s *server) resume(g *guest) {
	b := g.dequeue()
	s.run(g, &g.head, b.bytes[:g.size])
	b.release()
}

func (g *guest) dequeue() *buffer {
	if g.barging != nil {
		g.barging.Stop()
	}
	b := g.batch
	g.batch = nil
	return b
}

// evict takes a lost rank out of the epoch lock, however it got in.
func (s *server) evict(rank int) {
	s.desk.Lock()
	defer s.desk.Unlock()
	if g := s.guests[rank]; g != nil {
		g.dequeue()
		delete(s.guests, rank)
	}
	if !s.closed {
		s.c.head.cell.Evict(rank, false)
	}
}

func (s *server) refuseWaiters() {
	s.desk.Lock()
	defer s.desk.Unlock()
	for _, g := range s.guests {
		if g.dequeue() != nil {
			s.refuse(g, &g.head)
		}
	}
}
