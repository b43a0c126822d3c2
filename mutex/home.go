package mutex

import (
	"cmp"
	"iter"
	"sync"
	"sync/atomic"

	"github.com/onesided/onesided/internal/lock"
	"github.com/onesided/onesided/internal/node"
	"github.com/onesided/onesided/internal/transport"
)

// A home is the mutexes that one rank was the first to host, at the rank that hosts them now or once did.
// A move makes a new home, with new handles, to which the old ones pass their calls on.
type home struct {
	path       atomic.Uint32
	incomplete *node.Incomplete // what a release completes
	set        *set
	rank       int
	shard      int    // the first rank, and the index in set.homes
	first      uint64 // the number of its first mutex in the group
	count      int
	latest     atomic.Pointer[home] // only in set.homes

	mu      sync.Mutex
	mutexes atomic.Pointer[[]atomic.Pointer[Mutex]] // nil until the first is used
	mem     []byte
	remote  transport.Remote
	broken  error         // why there is no remote
	ended   chan struct{} // closed once err is not nil
	calls   atomic.Int32  // that a move must wait for
}

// The paths of Lock and Unlock. The fast ones need a home that is usable, and no observer.
const (
	slow = iota
	mapped
	cached // see lock.Cache
)

// open opens a fast path.
func (h *home) open(path uint32) {
	g := h.set.g
	if h.path.Store(path); g.Observed() || g.Slowed(h.rank) || h.err() != nil { // stop may have come already
		h.path.Store(slow)
	}
}

// stop ends the waits in the local queues, once err is not nil.
func (h *home) stop() {
	h.path.Store(slow)
	h.mu.Lock()
	defer h.mu.Unlock()
	select {
	case <-h.ended:
	default:
		close(h.ended)
	}
}

// err returns why the home's mutexes cannot be used, or nil.
func (h *home) err() error { return h.set.locks.Reachable(h.rank) }

// use runs step if the home is usable. Free and a move wait for it.
func (h *home) use(step func() error) error {
	g := h.set.g
	if err := g.Enter(); err != nil {
		return err
	}
	defer g.Exit()
	h.calls.Add(1)
	defer h.calls.Add(-1)
	if err := cmp.Or(h.err(), h.broken); err != nil {
		return err
	}
	return step()
}

// wasAt reports whether the mutexes have moved past a rank.
func (h *home) wasAt(rank int) bool {
	size := len(h.set.homes)
	return rank >= 0 && (rank-h.shard+size)%size < (h.rank-h.shard+size)%size
}

func (h *home) isNamed() bool { return h.rank != h.shard || h.set.locks.Permits > 0 }

// mutex returns the handle on a mutex. For another rank's, it may wait for a connection.
func (h *home) mutex(index int) *Mutex {
	mutexes := h.mutexes.Load()
	if mutexes == nil {
		mutexes = h.connect()
	}
	slot := &(*mutexes)[index]
	if slot.Load() == nil {
		m := h.newMutex()
		if h.isNamed() {
			m.cell.InitNamed(h.set.locks, h.rank, index, lock.IndexName(h.shard, index))
		} else {
			m.cell.Init(h.set.locks, lock.ID{Home: uint32(h.rank), Index: uint32(index)}, h.mem, h.remote)
		}
		slot.CompareAndSwap(nil, m)
	}
	return slot.Load()
}

func (h *home) newMutex() *Mutex { return &Mutex{home: h, rank: int32(h.set.g.Me)} }

func (h *home) connect() *[]atomic.Pointer[Mutex] {
	var (
		mem    []byte
		remote transport.Remote
		broken error
	)
	if !h.isNamed() {
		mem, remote, broken = h.set.core.Cells(h.rank)
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.mutexes.Load() == nil {
		switch h.mem, h.remote, h.broken = mem, remote, broken; {
		case remote != nil || h.set.locks.Permits > 0:
		case mem != nil:
			h.open(mapped)
		case h.set.quantum != 0:
			h.open(cached)
		}
		h.mutexes.Store(new(make([]atomic.Pointer[Mutex], h.count)))
	}
	return h.mutexes.Load()
}

// indexed returns the handles that mutex has made.
func (h *home) indexed() iter.Seq[*Mutex] {
	return func(yield func(*Mutex) bool) {
		mutexes := h.mutexes.Load()
		for i := 0; mutexes != nil && i < len(*mutexes); i++ {
			if m := (*mutexes)[i].Load(); m != nil && !yield(m) {
				return
			}
		}
	}
}

// flush comes before each release.
func (h *home) flush() {
	if h.incomplete.Any() {
		h.incomplete.Complete()
	}
}
