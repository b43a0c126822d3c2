package mutex

import (
	"encoding/binary"
	"fmt"
	"math"

	"github.com/onesided/onesided/comm"
	"github.com/onesided/onesided/internal/group"
	"github.com/onesided/onesided/internal/lock"
	"github.com/onesided/onesided/internal/node"
	"github.com/onesided/onesided/internal/segment"
	"github.com/onesided/onesided/rma"
)

func create(op string, c *comm.Comm, count int, readers bool, opts []Option) (*set, error) {
	parent := (*group.Group)(c)
	call := parent.Begin(op, -1)
	if err := parent.Err(); err != nil {
		return nil, call.End(0, err)
	}
	s := &set{readers: readers, cellSize: lock.Size(parent.Size(), readers), homes: make([]home, parent.Size())}
	for _, opt := range opts {
		if opt != nil {
			opt(&s.config)
		}
	}
	err := s.join(parent, count)
	if err != nil {
		s.own.Close()
		return nil, call.End(0, err)
	}
	return s, call.End(len(s.own.Mem), nil)
}

// join exchanges cards: a byte for the kind of group, one for RDMA, the count and the segment.
func (s *set) join(parent *group.Group, count int) error {
	s.byRDMA = !s.readers && onlyRDMA(parent)
	status := s.allocate(parent.Node, count)
	card := binary.LittleEndian.AppendUint32([]byte{bit(s.readers), bit(s.byRDMA)}, uint32(count))
	cards, err := parent.Share(s.own.Card.Append(card), status)
	if err != nil {
		return err
	}
	for rank, theirs := range cards {
		h, ok := &s.homes[rank], len(theirs) > len(card) && theirs[0] == card[0]
		if ok {
			h.card, theirs, ok = segment.Cut(theirs[len(card):])
		}
		if !ok || len(theirs) > 0 {
			return group.Named("mutex", rank, fmt.Errorf("%w: it is in another constructor", rma.ErrMismatch))
		}
		s.byRDMA = s.byRDMA && cards[rank][1] == 1
		h.set, h.rank, h.ended = s, rank, make(chan struct{})
		h.first, h.count = s.total, int(binary.LittleEndian.Uint32(cards[rank][2:]))
		s.total += uint64(h.count)
	}
	if s.total == 0 {
		return fmt.Errorf("%w: no rank hosts a mutex", rma.ErrArg)
	}
	s.calls.open = map[uint64]*call{}
	s.agent.start(s)
	_, err = parent.Fork(func(child *group.Group) group.Service {
		s.g = child
		return (*service)(s)
	})
	return err
}

func (s *set) allocate(n *node.Node, count int) error {
	size, err := segment.Bytes(count, s.cellSize)
	switch {
	case err != nil:
		return err
	case count > math.MaxInt32:
		return fmt.Errorf("%w: %d mutexes; a rank hosts at most %d", rma.ErrNoMemory, count, math.MaxInt32)
	case s.quantum < 0:
		return fmt.Errorf("%w: negative quantum %v", rma.ErrArg, s.quantum)
	}
	if s.own, err = segment.Allocate(n, size); err == nil && s.byRDMA {
		err = s.own.Register(n)
	}
	return err
}

// onlyRDMA reports whether this rank reaches every other by verbs, with no conversion. A word that
// some rank's CPU updates must not be updated by a network card too.
func onlyRDMA(g *group.Group) bool {
	n := g.Node
	for rank := range g.Size() {
		if world := g.World(rank); rank != g.Me && (n.Link(world) != node.IB || n.Swapped(world)) {
			return false
		}
	}
	return g.Size() > 1
}

func bit(b bool) byte {
	if b {
		return 1
	}
	return 0
}
