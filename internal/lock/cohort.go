package lock

import (
	"encoding/binary"
	"math"
	"slices"

	"github.com/onesided/onesided/internal/transport"
)

// A cohort is the home's record of a grant to a rank that has a Cache. If that rank has a quantum, the waiters
// of its host join it: each passes the hold to the next over shared memory, and the last gives it back.
//
// So the home does not know which member has the cell. To find out, it recalls them all. A member then takes no
// hold that is passed to it, and passes none on, so at most one says that it has kept the cell.
type cohort struct {
	members  []member
	wanted   bool // the first knows that others wait
	recalled bool
	dead     int      // a member that has died since the last one said that it had the cell, or -1
	askers   []member // of verbRecall
}

type member struct {
	rank   int
	ticket uint64
}

const (
	memberSize  = 4 + 8
	mostMembers = 1024
)

// firstMember decodes the members that travel with a grant.
func firstMember(b []byte) (m member, rest []byte, ok bool) {
	if len(b) < memberSize {
		return member{}, nil, false
	}
	return member{int(binary.LittleEndian.Uint32(b) & math.MaxInt32), binary.LittleEndian.Uint64(b[4:])}, b[memberSize:], true
}

func (co *cohort) find(rank int) int {
	if co == nil {
		return -1
	}
	return slices.IndexFunc(co.members, func(m member) bool { return m.rank == rank })
}

// beginCohort records a grant. It returns the members after the first, and whether any other rank waits.
func (s *Server) beginCohort(c client, r request, cell *Cell) (others []byte, wanted bool) {
	g, co := s.table.g, &cohort{members: []member{{c.rank, r.ticket}}, dead: -1}
	if r.flags&flagCohort != 0 && g.Hosts != nil && g.Node.Settings.Transport == "" {
		ranks, place := g.Hosts.Around(c.rank)
		for i := 1; i < min(len(ranks), mostMembers); i++ {
			next := client{c.index, ranks[(place+i)%len(ranks)]}
			if its := s.waiting[next]; its.flags&flagCohort != 0 && its.mode == Write {
				delete(s.waiting, next)
				cell.Cancel(next.rank)
				co.members = append(co.members, member{next.rank, its.ticket})
				others = binary.LittleEndian.AppendUint64(binary.LittleEndian.AppendUint32(others, uint32(next.rank)), its.ticket)
			}
		}
	}
	co.wanted = others != nil || cell.Awaited(c.rank)
	store(&s.cohorts, c.index, co)
	cell.set(c.rank, caching)
	return others, co.wanted
}

func (s *Server) tell(index uint32, m member, kind uint8) {
	s.table.g.Post(m.rank, transport.Header{Kind: kind, B: index, Y: m.ticket}, s.nameOf(index), 0)
}

// tellWanted follows the arrival of a waiter.
func (s *Server) tellWanted(index uint32) {
	if co := s.cohorts[index]; co != nil && !co.wanted {
		co.wanted = true
		s.tell(index, co.members[0], kindWanted)
	}
}

func (s *Server) recall(index uint32, co *cohort) {
	for i := 0; i < len(co.members) && !co.recalled; i++ {
		s.tell(index, co.members[i], kindRecall)
	}
	co.recalled = true
}

// recallAll leaves only those ranks with a cell whose programs hold it.
func (s *Server) recallAll() {
	s.Lock()
	defer s.Unlock()
	for index, co := range s.cohorts {
		s.recall(index, co)
	}
}

// onRecalled takes a member's answer.
func (s *Server) onRecalled(c client, ticket uint64, kept bool, cell *Cell) {
	co := s.cohorts[c.index]
	switch i := co.find(c.rank); {
	case i < 0 || co.members[i].ticket != ticket:
	case kept:
		cell.transfer(c.rank, caching)
		s.askers = append(s.askers, co.askers...)
		*co = cohort{members: co.members[i : i+1], wanted: co.wanted, dead: -1}
	default:
		s.dropMember(c.index, i, cell)
	}
}

// dropMember takes out a member that does not have the cell, or is dead. If none is left, a dead one may have had it.
func (s *Server) dropMember(index uint32, i int, cell *Cell) {
	co := s.cohorts[index]
	last := co.members[i].rank
	if co.members = slices.Delete(co.members, i, i+1); len(co.members) > 0 {
		cell.transfer(co.members[0].rank, caching)
		s.recall(index, co)
		return
	}
	if s.endCohort(index); co.dead >= 0 {
		cell.transfer(co.dead, 0)
		cell.Evict(co.dead, true)
	} else {
		cell.transfer(last, 0)
		cell.Release(last)
	}
}

// leaveCohort comes before a holder's step. If that rank is a member, the cell is now its own.
func (s *Server) leaveCohort(c client, cell *Cell) {
	co := s.cohorts[c.index]
	if i := co.find(c.rank); i >= 0 {
		cell.transfer(c.rank, 0)
		co.members = co.members[i+1:]
		s.recall(c.index, co) // they ask again
		s.endCohort(c.index)
	}
}

func (s *Server) endCohort(index uint32) {
	s.askers = append(s.askers, s.cohorts[index].askers...)
	delete(s.cohorts, index)
}

func (s *Server) evictFromCohorts(rank int) {
	for index, co := range s.cohorts {
		if i := co.find(rank); i >= 0 {
			cell := s.cell(index)
			co.dead = rank
			s.dropMember(index, i, &cell)
		}
	}
}

// transfer makes another rank the holder of a held cell, and gives its byte a flag in place of the old holder's caching.
func (c *Cell) transfer(rank int, f Flags) {
	c.set(rank, f)
	w := c.load()
	for ; !c.swap(w, w.next(held, rank)); w = c.load() {
	}
	if w.owner() != rank || f == 0 {
		c.clear(w.owner(), caching)
	}
}
