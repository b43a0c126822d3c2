package mutex

import (
	"fmt"
	"hash/fnv"
	"math/bits"
	"sort"
	"sync"
	"sync/atomic"

	"github.com/onesided/onesided/internal/group"
	"github.com/onesided/onesided/internal/lock"
	"github.com/onesided/onesided/internal/segment"
	"github.com/onesided/onesided/internal/transport"
	"github.com/onesided/onesided/rma"
)

// A set is a Group or an RWGroup.
type set struct {
	config
	g        *group.Group
	readers  bool
	byRDMA   bool // every rank takes its steps through the network card
	cellSize int
	total    uint64
	homes    []home
	own      segment.Segment
	maps     segment.Maps
	freed    atomic.Bool
	timers   sync.RWMutex // read while a timer uses a cell, so that its memory stays
	calls    calls
	agent    agent
}

// A home is one rank's mutexes, as this rank reaches them: in mapped memory, by RDMA, or else by
// asking that rank's agent.
type home struct {
	fast  atomic.Bool // mapped and usable, with no observer
	set   *set
	rank  int
	first uint64 // the number of its first mutex in the group
	count int
	card  segment.Card

	reach   sync.Once
	mem     []byte
	remote  transport.Remote
	broken  error // why there is no remote
	mutexes []atomic.Pointer[Mutex]

	mu    sync.Mutex
	ended chan struct{} // closed once err is not nil
}

var errNil = fmt.Errorf("%w: nil mutex or group", rma.ErrArg)

func (s *set) group() *group.Group {
	if s == nil {
		return nil
	}
	return s.g
}

func (s *set) count(home int) int {
	if s == nil || uint(home) >= uint(len(s.homes)) {
		return 0
	}
	return s.homes[home].count
}

func (s *set) find(home, index int) (*Mutex, error) {
	var err error
	switch {
	case s.group() == nil:
		err = errNil
	case s.g.Err() != nil:
		err = s.g.Err()
	case uint(home) >= uint(len(s.homes)):
		err = fmt.Errorf("%w: the group has %d ranks", rma.ErrRank, len(s.homes))
	case uint(index) >= uint(s.homes[home].count):
		err = fmt.Errorf("%w: mutex %d of %d", rma.ErrRange, index, s.homes[home].count)
	default:
		return s.homes[home].mutex(index), nil
	}
	return nil, &rma.Error{Op: "mutex.Mutex", Rank: home, Err: err}
}

// forKey hashes by FNV-1a, and then mixes, as keys that differ in the last byte would lie together.
func (s *set) forKey(key string) *Mutex {
	if s.group() == nil {
		return nil
	}
	digest := fnv.New64a()
	digest.Write([]byte(key))
	hash := digest.Sum64()
	number, _ := bits.Mul64((hash^hash>>32)*0x9e3779b97f4a7c15, s.total)
	h := &s.homes[sort.Search(len(s.homes), func(i int) bool { return s.homes[i].first > number })-1]
	return h.mutex(int(number - h.first))
}

func (s *set) free() error {
	call := s.group().Begin("mutex.Free", -1)
	switch {
	case s.group() == nil:
		return call.End(0, errNil)
	case s.freed.Swap(true):
		return call.End(0, fmt.Errorf("%w: the group is freed", rma.ErrClosed))
	}
	err := s.g.Free()
	(*service)(s).Stop()
	s.agent.close()
	s.timers.Lock()
	defer s.timers.Unlock()
	s.maps.Close(s.g.Node)
	s.own.Close()
	return call.End(0, err)
}

// mutex returns the handle on a mutex. For another rank's, it may wait for a connection.
func (h *home) mutex(index int) *Mutex {
	h.reach.Do(h.connect)
	if m := h.mutexes[index].Load(); m != nil {
		return m
	}
	s := h.set
	m := &Mutex{home: h, index: int32(index), rank: int32(s.g.Me)}
	var mem []byte
	if h.mem != nil {
		mem = h.mem[index*s.cellSize:]
	}
	if h.remote != nil {
		m.cell = lock.Remote(h.remote, uint64(index)*uint64(s.cellSize), mem, s.g.Me, len(s.homes), (*waker)(m))
	} else if mem != nil {
		m.cell = lock.At(mem, len(s.homes), s.readers, (*waker)(m))
	}
	h.mutexes[index].CompareAndSwap(nil, m)
	return h.mutexes[index].Load()
}

func (h *home) connect() {
	s, n, world := h.set, h.set.g.Node, h.set.g.World(h.rank)
	h.mutexes = make([]atomic.Pointer[Mutex], h.count)
	if h.rank == s.g.Me {
		h.mem = s.own.Mem
	} else if n.Direct(world) {
		h.mem, _ = s.maps.View(n, world, h.card) // what cannot be mapped is asked for
	}
	if s.byRDMA {
		h.remote, h.broken = n.RDMA.Remote(world, h.card.RDMA)
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.fast.Store(h.mem != nil && !s.byRDMA && !s.g.Observed() && h.err() == nil); s.g.Slowed(h.rank) {
		h.fast.Store(false)
	}
}

// proxied reports whether the home's agent takes this rank's steps.
func (h *home) proxied() bool { return h.mem == nil && h.remote == nil }

// err returns why the home's mutexes cannot be used, or nil.
func (h *home) err() error {
	if err := h.set.g.Err(); err != nil {
		return err
	}
	return h.set.g.Gone(h.rank)
}

func (h *home) end() {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.fast.Store(false)
	select {
	case <-h.ended:
	default:
		close(h.ended)
	}
}
