package mutex

import (
	"cmp"
	"context"
	"fmt"
	"hash/fnv"
	"math"
	"math/bits"
	"sort"
	"sync/atomic"

	"github.com/onesided/onesided/comm"
	"github.com/onesided/onesided/internal/group"
	"github.com/onesided/onesided/internal/lock"
	"github.com/onesided/onesided/internal/memory"
	"github.com/onesided/onesided/internal/node"
	"github.com/onesided/onesided/internal/sys"
	"github.com/onesided/onesided/internal/win"
	"github.com/onesided/onesided/rma"
	"github.com/onesided/onesided/window"
)

// A set is a Group, an RWGroup, a Keyed or a Semaphore. It works on one window, whose data is a group's cells.
type set struct {
	config
	window *window.Window[byte]
	core   *win.Window
	locks  *lock.Table
	g      *group.Group
	total  uint64
	homes  []home // as they were made

	life context.Context // ends when the set can no longer be used
	end  context.CancelCauseFunc

	mu   sys.Mutex // guards the moves of holds, and these two
	left bool      // this rank has given up its holds
	keys keys
	mover

	releasing atomic.Int32 // the unlocks that UnlockContext has begun
}

var errNil = fmt.Errorf("%w: nil mutex, group or semaphore", rma.ErrArg)

// create makes a set in which this rank hosts count mutexes. A status that is not nil fails it.
func create(op string, c *comm.Comm, count int, kind lock.Config, status error, opts []Option) (*set, error) {
	s := new(set)
	for _, opt := range opts {
		if opt != nil {
			opt(&s.config)
		}
	}
	size, err := memory.Bytes(count, lock.Size(c.Size(), kind.Readers))
	if err == nil && count > math.MaxInt32 {
		err = fmt.Errorf("%w: %d mutexes; a rank hosts at most %d", rma.ErrNoMemory, count, math.MaxInt32)
	} else if kind.Quantum = s.quantum; s.quantum < 0 {
		err = fmt.Errorf("%w: negative quantum %v", rma.ErrArg, s.quantum)
	}
	status = cmp.Or(status, err)
	if s.window, err = window.Allocate[byte](c, size, func(cfg *win.Config) { cfg.HoldMutexes(op, (*owner)(s), kind, status) }); err != nil {
		return nil, err
	}
	return s, nil
}

// owner is a set as its window sees it.
type owner set

func (o *owner) Open(core *win.Window) {
	s := (*set)(o)
	s.core, s.locks, s.g = core, &core.Locks, core.Locks.Group()
	s.life, s.end = context.WithCancelCause(context.Background())
	s.homes, s.locks.Freeze = make([]home, s.g.Size()), s.freeze
	incomplete := &s.g.Node.Incomplete
	if s.noFlush {
		incomplete = new(node.Incomplete)
	}
	for rank := range s.homes {
		h := &s.homes[rank]
		h.incomplete, h.set, h.rank, h.shard, h.ended = incomplete, s, rank, rank, make(chan struct{})
		h.first, h.count = s.total, int(core.PartSize(rank)/uint64(lock.Size(len(s.homes), s.locks.Readers)))
		if s.locks.Keyed || s.locks.Permits > 0 && rank == 0 {
			h.count = 1
		}
		s.total += uint64(h.count)
		if h.latest.Store(h); s.locks.Keyed {
			h.open(cached)
		}
	}
	for _, rank := range s.g.Failed() { // it may have come before the group had an id
		o.Lost(rank)
	}
}

func (o *owner) Slow(rank int) {
	for h := range (*set)(o).at(rank) {
		h.path.Store(slow)
	}
}

func (o *owner) Lost(rank int) {
	for h := range (*set)(o).at(rank) {
		h.stop()
	}
	(*set)(o).noteLoss(rank)
}

func (o *owner) Stop() {
	s := (*set)(o)
	s.end(group.Named("mutex.Held", -1, s.locks.Err()))
	for rank := range s.homes {
		s.homes[rank].latest.Load().stop()
	}
	s.g.Node.Progress.WakeObject(s.g.ID)
}

func (o *owner) Leave() {
	s := (*set)(o)
	if s.releasing.Load() > 0 {
		s.homes[0].flush()
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.left = true
	for rank := range s.homes {
		for m := range s.homes[rank].latest.Load().indexed() {
			m.quit()
		}
	}
	for _, m := range s.keys.byKey {
		m.quit()
	}
	s.keys.byKey = nil
}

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

// locate hashes a key by FNV-1a, and then mixes, as keys that differ in the last byte would lie together.
func (s *set) locate(key string) (h *home, index int) {
	digest := fnv.New64a()
	digest.Write([]byte(key))
	hash := digest.Sum64()
	number, _ := bits.Mul64((hash^hash>>32)*0x9e3779b97f4a7c15, s.total)
	h = &s.homes[sort.Search(len(s.homes), func(i int) bool { return s.homes[i].first > number })-1]
	return h, int(number - h.first)
}

func (s *set) stripe(key string) *Mutex {
	if s.group() == nil {
		return nil
	}
	h, index := s.locate(key)
	return h.mutex(index)
}

func (s *set) free() error {
	if s.group() == nil {
		return group.Named("mutex.Free", -1, errNil)
	}
	return s.window.Free()
}

func (s *set) close() error {
	if s.group() == nil {
		return group.Named("mutex.Close", -1, errNil)
	}
	return s.window.Close()
}
