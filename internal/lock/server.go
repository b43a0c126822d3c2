package lock

import (
	"maps"
	"slices"
	"time"

	"github.com/onesided/onesided/internal/sys"
	"github.com/onesided/onesided/internal/transport"
)

// Server takes steps on this rank's cells for the ranks that cannot reach them, or are dead. Its
// lock guards all of it, and whatever else the window's server does.
type Server struct {
	CombiningLock[client]
	// Granted is called under the lock when the wait that Enqueue began has ended.
	Granted func(rank int)
	// Closed says that the cells' memory is released.
	Closed bool

	table  *Table
	mem    []byte
	remote transport.Remote
	epoch  Cell // the only cell, unless the table has mutexes

	waiting  map[client]request
	reserved map[client]time.Duration // until when
	bypass   map[int]bypassTimeout    // by rank, unless it is the shortest
	cohorts  map[uint32]*cohort
	askers   []member // those of verbRecall that are to be answered
	names             // empty unless the server is the one of named locks
	timer    *time.Timer
	timerAt  time.Duration // 0 if it is not set
}

type client struct {
	index uint32
	rank  int
}

type request struct {
	mode     Mode
	flags    uint8
	ticket   uint64        // 0 if Granted is to be called
	bypassAt time.Duration // 0 if it is no reader of an epoch lock
}

func (s *Server) cell(index uint32) Cell {
	if found := s.slots[index]; found != nil {
		return found.Cell
	}
	return s.table.cell(ID{uint32(s.table.g.Me), index}, s.mem, s.remote)
}

// serve takes a call whose index is in range.
func (s *Server) serve(from int, q transport.Header) {
	s.Lock()
	defer s.Unlock()
	if !s.Closed {
		s.handle(from, &q)
	}
}

// handle takes a call on a cell.
func (s *Server) handle(from int, q *transport.Header) {
	defer s.finish(q.B)
	c, r, cell := client{q.B, from}, request{mode: Mode(q.Flags & modeMask), flags: q.Flags, ticket: q.Y}, s.cell(q.B)
	v, o, co := verb(q.Code), Outcome{Result: Busy}, s.cohorts[q.B]
	if v >= verbRelease && r.mode != Read {
		s.leaveCohort(c, &cell)
	}
	switch {
	case v == verbTry:
		o = outcomeOf(&cell, cell.TryHard(from, r.mode))
	case v == verbAcquire:
		if r.mode == Read { // a reservation is for writing, and no release would end it
			s.unreserve(c, &cell)
		}
		result := cell.Try(from, r.mode)
		if result == Busy {
			s.tellWanted(c.index)
			s.enqueue(c, r, &cell)
			return
		}
		o = outcomeOf(&cell, result)
	case v == verbCancel:
		s.cancel(c, r, q.X, &cell)
	case v == verbAdopt && cell.Adopt(from, int(q.X)):
		o.Result = Granted
		s.unreserve(c, &cell) // a repair may end with no release to do it
	case v == verbUnreserve:
		s.unreserve(c, &cell)
	case v == verbStatus:
		o = statusOf(&cell)
		o.status = cell.String()
	case v == verbRecall && co != nil:
		co.askers = append(co.askers, member{from, r.ticket})
		s.recall(c.index, co)
		return
	case v == verbKept, v == verbLacked:
		s.onRecalled(c, q.X, v == verbKept, &cell)
	case v == verbToken && (co.find(from) >= 0 || cell.HeldBy(from)):
		o.Result = Granted
	case v == verbRelease && r.mode == Read:
		if cell.Reads(from) {
			cell.Leave(from)
		}
	case !cell.HeldBy(from):
	case v == verbWithdraw:
		delete(s.reserved, c)
		cell.Withdraw(from)
	case v == verbAbandon && q.X < uint64(s.table.g.Size()):
		s.noteIfAlive(&cell, int(q.X))
		cell.Abandon(int(q.X))
	case v == verbDowngrade && s.table.Readers:
		delete(s.reserved, c)
		cell.Downgrade(from)
	case v == verbRelease:
		s.release(c, &cell, time.Duration(q.X))
	}
	if r.ticket != 0 {
		s.answer(c, r, &cell, o)
	}
}

// cancel ends a wait, and takes back a writer's grant that has crossed the message.
func (s *Server) cancel(c client, r request, ticket uint64, cell *Cell) {
	delete(s.waiting, c)
	cell.Cancel(c.rank)
	if co := s.cohorts[c.index]; co != nil && slices.Contains(co.members, member{c.rank, ticket}) {
		s.recall(c.index, co)
	} else if r.flags&flagCaches == 0 && r.mode != Read && cell.HeldBy(c.rank) {
		s.release(c, cell, 0)
	}
	s.unreserve(c, cell)
}

// finish follows each step on a cell.
func (s *Server) finish(index uint32) {
	s.acknowledge(s.askers...)
	s.askers = nil
	s.forget(index)
}

// post sends an answer. The deaths that this rank knows of go first, since they may be what has led to it.
func (s *Server) post(to int, h transport.Header, payload []byte) {
	g := s.table.g
	g.Node.Members.Propagate(g.World(to))
	g.Post(to, h, payload, 0)
}

// acknowledge gives calls an answer that says nothing.
func (s *Server) acknowledge(callers ...member) {
	for _, m := range callers {
		if m.ticket != 0 {
			s.post(m.rank, transport.Header{Kind: kindAnswer, Y: m.ticket}, nil)
		}
	}
}

// TryEpoch takes the epoch lock for a rank whose request came with its operations, if it is free. The
// caller holds the server's lock, as for Enqueue and ReleaseEpoch.
func (s *Server) TryEpoch(rank int, mode Mode) bool {
	if s.epoch.Try(rank, mode) != Granted {
		return false
	}
	if len(s.bypass) > 0 {
		delete(s.bypass, rank)
	}
	return true
}

// Enqueue makes a rank wait for the epoch lock. Granted may be called before it returns.
func (s *Server) Enqueue(rank int, mode Mode) {
	r := request{mode: mode}
	if now := sys.Now(); mode == Read {
		r.bypassAt = now + s.bypass[rank].duration()
		s.setTimer(now, r.bypassAt)
		s.table.g.Node.Progress.Timed(r.bypassAt)
	}
	s.enqueue(client{0, rank}, r, &s.epoch)
}

// StepEpoch grants the epoch lock to a rank that waits for it, if it can.
func (s *Server) StepEpoch(rank int) { s.step(client{0, rank}) }

// ReleaseEpoch ends a rank's hold of the epoch lock.
func (s *Server) ReleaseEpoch(rank int, mode Mode) {
	if mode == Read {
		s.epoch.Leave(rank)
	} else if !s.epoch.Drop(rank) {
		s.epoch.Release(rank)
	}
}

func store[K comparable, V any](m *map[K]V, key K, value V) {
	if *m == nil {
		*m = map[K]V{}
	}
	(*m)[key] = value
}

func (s *Server) enqueue(c client, r request, cell *Cell) {
	store(&s.waiting, c, r)
	cell.Enqueue(c.rank, r.mode, Proxied)
	s.step(c)
}

// step takes nothing for an evicted rank, which would die a holder. Evict passes the offer on.
func (s *Server) step(c client) {
	r, ok := s.waiting[c]
	if g := s.table.g; !ok || g.Node.Members.Evicted(g.World(c.rank)) {
		return
	}
	cell := s.cell(c.index)
	if result := cell.Step(c.rank, r.mode); result != Busy {
		delete(s.waiting, c)
		delete(s.bypass, c.rank)
		s.answer(c, r, &cell, outcomeOf(&cell, result))
		s.forget(c.index)
	}
}

func (s *Server) answer(c client, r request, cell *Cell, o Outcome) {
	if r.ticket == 0 {
		s.Granted(c.rank)
		return
	}
	h := transport.Header{Kind: kindAnswer, Flags: uint8(r.mode), Code: uint16(o.Result), B: c.index}
	var payload []byte
	switch h.Y = r.ticket; {
	case o.Result != Granted:
		if h.X = uint64(o.Holder); o.Left {
			h.Flags |= flagLeft
		}
		if o.Cached {
			h.Flags |= flagCaches
		}
		if o.status != "" {
			payload = []byte(o.status)
		}
	case r.mode == Read:
		payload = s.nameOf(c.index)
	case r.flags&flagCaches != 0:
		var wanted bool
		if payload, wanted = s.beginCohort(c, r, cell); wanted {
			h.Flags |= flagWanted
		}
	default:
		clock := &s.table.g.Node.Clock
		h.X = cell.Token(max(clock.Now(), s.lastToken+1)) // a named cell may be new
		s.lastToken = h.X
		clock.Observe(h.X)
	}
	s.post(c.rank, h, payload)
}

// release reserves the client's place for a while if others wait.
func (s *Server) release(c client, cell *Cell, keep time.Duration) {
	if _, had := s.reserved[c]; keep > 0 && (had || cell.Awaited(c.rank)) { // a rival may be between two locks
		now := sys.Now()
		store(&s.reserved, c, Later(now, keep))
		s.table.g.Node.Progress.Timed(s.reserved[c])
		s.setTimer(now, s.reserved[c])
		cell.Reserve(c.rank)
	} else {
		s.unreserve(c, cell)
	}
	cell.Release(c.rank)
}

func (s *Server) unreserve(c client, cell *Cell) {
	if _, had := s.reserved[c]; had {
		delete(s.reserved, c)
		cell.Expire(c.rank)
	}
}

func (s *Server) setTimer(now, at time.Duration) {
	switch {
	case s.timerAt != 0 && s.timerAt <= at:
		return
	case s.timer == nil:
		s.timer = time.AfterFunc(at-now, s.expire)
	default:
		s.timer.Reset(at - now)
	}
	s.timerAt = at
}

// expire ends the reservations whose time is up, and lets the readers whose time is up bypass.
func (s *Server) expire() {
	s.Lock()
	defer s.Unlock()
	if s.timerAt = 0; s.Closed || s.table.g.IsShut() {
		return
	}
	if s == &s.table.named {
		s.table.takeOver()
	}
	now := sys.Now()
	for c, until := range s.reserved {
		if cell := s.cell(c.index); until > now {
			s.setTimer(now, until)
		} else if cell.words == nil && cell.wire == nil { // a TryLock has ended it, and the named cell is forgotten
			delete(s.reserved, c)
		} else {
			s.unreserve(c, &cell)
			s.forget(c.index)
		}
	}
	for c, r := range s.waiting {
		switch cell := s.cell(c.index); {
		case r.bypassAt == 0:
		case r.bypassAt > now:
			s.setTimer(now, r.bypassAt)
		case cell.Bypass(c.rank):
			delete(s.waiting, c)
			store(&s.bypass, c.rank, s.bypass[c.rank].doubled())
			s.Granted(c.rank)
		default:
			s.setTimer(now, now+s.bypass[c.rank].duration())
		}
	}
}

// Evict clears a rank that is dead, or has left, out of every cell. The caller holds the lock.
func (s *Server) Evict(rank int) {
	maps.DeleteFunc(s.waiting, func(c client, _ request) bool { return c.rank == rank })
	if s.Closed {
		return
	}
	maps.DeleteFunc(s.reserved, func(c client, _ time.Duration) bool { return c.rank == rank })
	defer s.finish(0)
	s.evictFromCohorts(rank)
	s.evictFromSemaphore(rank)
	for index, found := range s.slots {
		if found.Troubled(rank) {
			found.Evict(rank, true)
		}
		s.forget(index)
	}
	for index := uint32(0); int(index) < len(s.mem)/s.table.cellSize; index++ {
		if peek := s.table.cell(ID{Index: index}, s.mem, nil); peek.Troubled(rank) {
			cell := s.cell(index)
			cell.Evict(rank, s.table.Mutex)
		}
	}
}

// Close ends the server's use of the cells.
func (s *Server) Close() {
	s.Lock()
	defer s.Unlock()
	s.Closed, s.waiting, s.cohorts, s.names = true, nil, nil, names{}
	if s.timer != nil {
		s.timer.Stop()
	}
}
