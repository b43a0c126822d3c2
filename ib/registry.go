//go:build ib

package ib

import (
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"weak"

	"golang.org/x/sys/unix"

	"github.com/onesided/onesided/ib/internal/verbs"
	"github.com/onesided/onesided/rma"
)

const (
	// cacheEntries bounds the cache, which is searched from end to end.
	cacheEntries = 128
	// maxCachePiece is the most that one entry of the cache covers.
	maxCachePiece = 64 << 20
	// singleUseSize is the size from which a registration for one transfer beats copying.
	singleUseSize = 256 << 10
)

// registry owns all of a rank's registrations, and caches those of callers' buffers.
//
// A registration names physical pages, so it goes stale if its addresses come to mean other ones.
// Go's heap keeps its pages for as long as an object lives, so an entry is good while a weak
// pointer to its object is. Nothing tells when other memory is unmapped, so its entries last for
// one transfer.
type registry struct {
	device   *verbs.Device
	counts   *counts
	budget   int
	piece    int
	smallest int // the least that is ever looked up

	mu      sync.Mutex
	closed  bool
	blocks  map[*block]bool   // all that are not in the cache
	exposed map[uint32]*block // by remote key
	windows []*entry          // exposed memory that is large enough to look up
	cache   []*entry          // the least recently used first
	cached  int               // bytes
	spare   []*entry
}

// block is memory that stays registered and pinned until it is freed.
type block struct {
	entry
	mem []byte
	pin runtime.Pinner
}

// entry is a registration that transfers can use as their buffer.
type entry struct {
	verbs.Region
	start, end uint64
	users      atomic.Int32 // rises from 0 only under the registry's lock
	object     weak.Pointer[byte]
	cleanup    runtime.Cleanup // drops it once that is collected
	singleUse  bool
}

func (r *registry) init(e *endpoint) {
	r.device, r.counts, r.smallest, r.blocks = e.device, &e.counts, e.options.zeroCopy, map[*block]bool{}
	r.exposed = map[uint32]*block{}
	r.budget = int(min(lockLimit()/4, 1<<30))
	if e.options.cache != unset {
		r.budget = int(min(uint64(e.options.cache), lockLimit()/2))
	}
	r.piece = int(min(uint64(max(r.budget/2, r.smallest)), maxCachePiece, e.device.MaxRegion))
}

// withRoom calls try, and once more with an empty cache if it cannot lock memory.
func (r *registry) withRoom(try func() error) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.closed {
		return rma.ErrClosed
	}
	err := try()
	if overLimit(err) && r.cached > 0 {
		r.evict(0, 0)
		err = try()
	}
	return explain(err)
}

// allocate returns new registered memory.
func (r *registry) allocate(size int, access verbs.Access) (b *block, err error) {
	mem := make([]byte, size)
	err = r.withRoom(func() error {
		b, err = r.pin(mem, access)
		return err
	})
	return b, err
}

func (r *registry) pin(mem []byte, access verbs.Access) (*block, error) {
	b := &block{mem: mem}
	b.pin.Pin(&mem[0])
	if err := b.register(r.device, mem, access); err != nil {
		b.pin.Unpin()
		return nil, err
	}
	if r.blocks[b] = true; access == verbs.Full {
		r.exposed[b.RemoteKey] = b
	}
	return b, nil
}

func (r *registry) unpin(b *block) {
	b.Close()
	b.pin.Unpin()
	delete(r.blocks, b)
	delete(r.exposed, b.RemoteKey)
}

func (e *entry) register(device *verbs.Device, mem []byte, access verbs.Access) (err error) {
	e.start = verbs.Address(mem)
	e.end = e.start + uint64(len(mem))
	e.Region, err = device.Register(mem, access)
	return err
}

// free undoes allocate. The block may be nil.
func (r *registry) free(b *block) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.blocks[b] {
		r.unpin(b)
	}
}

// expose opens all the pieces to peers, or none. It fails unless headroom bytes more can be locked.
func (r *registry) expose(pieces [][]byte, headroom int) (blocks []*block, err error) {
	err = r.withRoom(func() error {
		blocks = nil
		for _, mem := range pieces {
			var b *block
			if b, err = r.pin(mem, verbs.Full); err != nil {
				break
			}
			blocks = append(blocks, b)
		}
		if err == nil && headroom > 0 {
			err = r.probe(headroom)
		}
		for _, b := range blocks {
			if err != nil {
				r.unpin(b)
			} else if len(b.mem) >= r.smallest {
				r.windows = append(r.windows, &b.entry)
			}
		}
		return err
	})
	return blocks, err
}

// access returns n bytes of exposed memory, which stay so until their entry is released; or a nil entry.
func (r *registry) access(key uint32, address uint64, n int) ([]byte, *entry) {
	r.mu.Lock()
	defer r.mu.Unlock()
	b := r.exposed[key]
	if b == nil || address < b.start || address > b.end || uint64(n) > b.end-address {
		return nil, nil
	}
	b.users.Add(1)
	return b.mem[address-b.start:][:n], &b.entry
}

// probe finds out whether size more bytes can be locked. Only the kernel knows what the device's
// queues and the rest of the process have taken, and whether the limit binds this process at all.
func (r *registry) probe(size int) error {
	if pinned, ok := pinnedBytes(); ok && pinned+uint64(size) <= lockLimit() {
		return nil
	}
	mem, err := unix.Mmap(-1, 0, size, unix.PROT_READ, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS)
	if err != nil {
		return err
	}
	region, err := r.device.Register(mem, 0)
	region.Close()
	_ = unix.Munmap(mem) // it is a whole mapping
	return err
}

// withdraw undoes expose, and reports true, unless a transfer still uses the memory as its buffer.
func (r *registry) withdraw(blocks []*block) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	idle := true
	for _, b := range blocks {
		if len(b.mem) >= r.smallest {
			r.windows = slices.DeleteFunc(r.windows, func(e *entry) bool { return e == &b.entry })
		}
		if b.users.Load() > 0 {
			idle = false
		} else if r.blocks[b] {
			r.unpin(b)
		}
	}
	return idle
}

// acquire returns a registration of the first n bytes of buffer, to be released. If it is nil,
// those bytes must be copied.
func (r *registry) acquire(buffer []byte) (e *entry, n int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	n = min(len(buffer), r.piece)
	if n < r.smallest {
		return nil, n
	}
	if e = r.find(buffer[:n]); e == nil {
		return r.add(buffer[:n]), n
	}
	return e, int(min(uint64(len(buffer)), e.end-verbs.Address(buffer)))
}

// acquireWhole returns one registration of all of buffer, or nil.
func (r *registry) acquireWhole(buffer []byte) *entry {
	r.mu.Lock()
	defer r.mu.Unlock()
	if e := r.find(buffer); e != nil || len(buffer) > r.piece {
		return e
	}
	return r.add(buffer)
}

func (r *registry) find(buffer []byte) (found *entry) {
	start := verbs.Address(buffer)
	covers := func(e *entry) bool { return e.start <= start && start+uint64(len(buffer)) <= e.end }
	if i := slices.IndexFunc(r.windows, covers); i >= 0 {
		found = r.windows[i]
	} else if i := slices.IndexFunc(r.cache, func(e *entry) bool { return covers(e) && e.object.Value() != nil }); i >= 0 {
		found = r.cache[i]
		r.cache = append(slices.Delete(r.cache, i, i+1), found)
	} else {
		r.counts.misses.Add(1)
		return nil
	}
	r.counts.hits.Add(1)
	found.users.Add(1)
	return found
}

// add registers a buffer within the budget. Read-only memory is among what it cannot register.
func (r *registry) add(buffer []byte) *entry {
	heap := onHeap(buffer)
	if r.closed || len(buffer) > r.budget || !heap && len(buffer) < singleUseSize ||
		!r.evict(r.budget-len(buffer), cacheEntries-1) {
		return nil
	}
	if len(r.spare) == 0 {
		r.spare = append(r.spare, new(entry))
	}
	e := r.spare[len(r.spare)-1]
	if e.register(r.device, buffer, verbs.Local) != nil {
		return nil
	}
	r.spare = r.spare[:len(r.spare)-1]
	if e.object, e.singleUse = (weak.Pointer[byte]{}), !heap; heap {
		e.object, e.cleanup = weak.Make(&buffer[0]), runtime.AddCleanup(&buffer[0], (*registry).dropStale, r)
	}
	e.users.Store(1)
	r.cache = append(r.cache, e)
	r.cached += len(buffer)
	return e
}

// evict drops the idle entries that are stale, and then the oldest idle ones until the cache is
// within these limits. It reports whether it is.
func (r *registry) evict(bytes, entries int) bool {
	r.dropIdle(func(e *entry, _ int) bool { return e.object.Value() == nil })
	r.dropIdle(func(_ *entry, left int) bool { return r.cached > bytes || left > entries })
	return r.cached <= bytes && len(r.cache) <= entries
}

func (r *registry) dropStale() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.evict(r.budget, cacheEntries)
}

func (r *registry) dropIdle(unwanted func(e *entry, left int) bool) {
	left := len(r.cache)
	r.cache = slices.DeleteFunc(r.cache, func(e *entry) bool {
		if e.users.Load() > 0 || !unwanted(e, left) {
			return false
		}
		if left--; !e.singleUse {
			r.counts.evictions.Add(1)
		}
		e.Close()
		e.cleanup.Stop()
		r.cached -= int(e.end - e.start)
		r.spare = append(r.spare, e)
		return true
	})
}

func (r *registry) release(e *entry) {
	singleUse := e.singleUse // an idle entry may be reused at once
	if e.users.Add(-1) == 0 && singleUse {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.dropIdle(func(e *entry, _ int) bool { return e.singleUse })
	}
}

// close ends every registration. No queue pair is left.
func (r *registry) close() {
	r.mu.Lock()
	defer r.mu.Unlock()
	for b := range r.blocks {
		r.unpin(b)
	}
	for _, e := range r.cache {
		e.Close()
		e.cleanup.Stop()
	}
	r.closed, r.windows, r.cache, r.cached = true, nil, nil, 0
}
