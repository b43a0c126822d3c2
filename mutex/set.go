package mutex

import (
	"fmt"
	"hash/fnv"
	"math"
	"math/bits"
	"sort"
	"sync"
	"sync/atomic"

	"github.com/onesided/onesided/comm"
	"github.com/onesided/onesided/internal/group"
	"github.com/onesided/onesided/internal/lock"
	"github.com/onesided/onesided/internal/memory"
	"github.com/onesided/onesided/internal/node"
	"github.com/onesided/onesided/internal/transport"
	"github.com/onesided/onesided/internal/win"
	"github.com/onesided/onesided/rma"
	"github.com/onesided/onesided/window"
)

// A set is a Group or an RWGroup. Its mutexes are cells in the data of one window.
type set struct {
	config
	window *window.Window[byte]
	core   *win.Window
	g      *group.Group
	total  uint64
	homes  []home
}

// A home is one rank's mutexes, as this rank knows them.
type home struct {
	fast       atomic.Bool      // mapped and usable, with no observer
	incomplete *node.Incomplete // what a release completes
	set        *set
	rank       int
	first      uint64 // the number of its first mutex in the group
	count      int

	mu      sync.Mutex
	mutexes atomic.Pointer[[]atomic.Pointer[Mutex]] // nil until the first is used
	mem     []byte
	remote  transport.Remote
	broken  error         // why there is no remote
	ended   chan struct{} // closed once err is not nil
}

var errNil = fmt.Errorf("%w: nil mutex or group", rma.ErrArg)

func create(op string, c *comm.Comm, count int, readers bool, opts []Option) (*set, error) {
	s := new(set)
	for _, opt := range opts {
		if opt != nil {
			opt(&s.config)
		}
	}
	size, status := memory.Bytes(count, lock.Size(c.Size(), readers))
	if status == nil && count > math.MaxInt32 {
		status = fmt.Errorf("%w: %d mutexes; a rank hosts at most %d", rma.ErrNoMemory, count, math.MaxInt32)
	} else if s.quantum < 0 {
		status = fmt.Errorf("%w: negative quantum %v", rma.ErrArg, s.quantum)
	}
	var err error
	if s.window, err = window.Allocate[byte](c, size, func(cfg *win.Config) {
		cfg.HoldMutexes(op, (*owner)(s), lock.Config{Readers: readers, Quantum: s.quantum}, status)
	}); err != nil {
		return nil, err
	}
	return s, nil
}

// owner is a set as its window sees it.
type owner set

func (o *owner) Open(core *win.Window) {
	o.core, o.g = core, core.Locks.Group()
	o.homes = make([]home, o.g.Size())
	incomplete := &o.g.Node.Incomplete
	if o.noFlush {
		incomplete = new(node.Incomplete)
	}
	for rank := range o.homes {
		h := &o.homes[rank]
		h.incomplete = incomplete
		h.set, h.rank, h.ended = (*set)(o), rank, make(chan struct{})
		h.first, h.count = o.total, int(core.PartSize(rank)/uint64(lock.Size(len(o.homes), core.Locks.Readers)))
		o.total += uint64(h.count)
	}
}

func (o *owner) Slow(rank int) { o.homes[rank].fast.Store(false) }

func (o *owner) Unreachable(rank int) {
	h := &o.homes[rank]
	h.mu.Lock()
	defer h.mu.Unlock()
	select {
	case <-h.ended:
	default:
		close(h.ended)
	}
}

func (o *owner) Leave() {
	for rank := range o.homes {
		mutexes := o.homes[rank].mutexes.Load()
		for i := 0; mutexes != nil && i < len(*mutexes); i++ {
			if m := (*mutexes)[i].Load(); m != nil {
				m.quit()
			}
		}
	}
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

// mutex returns the handle on a mutex. For another rank's, it may wait for a connection.
func (h *home) mutex(index int) *Mutex {
	mutexes := h.mutexes.Load()
	if mutexes == nil {
		mutexes = h.connect()
	}
	slot := &(*mutexes)[index]
	if slot.Load() == nil {
		m := &Mutex{home: h, rank: int32(h.set.g.Me)}
		m.cell.Init(&h.set.core.Locks, lock.ID{Home: uint32(h.rank), Index: uint32(index)}, h.mem, h.remote)
		slot.CompareAndSwap(nil, m)
	}
	return slot.Load()
}

func (h *home) connect() *[]atomic.Pointer[Mutex] {
	g := h.set.g
	mem, remote, broken := h.set.core.Cells(h.rank)
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.mutexes.Load() == nil {
		h.mem, h.remote, h.broken = mem, remote, broken
		// Slow clears it too, but may have come already.
		if h.fast.Store(mem != nil && remote == nil && !g.Observed()); g.Slowed(h.rank) {
			h.fast.Store(false)
		}
		mutexes := make([]atomic.Pointer[Mutex], h.count)
		h.mutexes.Store(&mutexes)
	}
	return h.mutexes.Load()
}

// err returns why the home's mutexes cannot be used, or nil.
func (h *home) err() error { return h.set.g.Reachable(h.rank) }
