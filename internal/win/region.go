package win

import (
	"encoding/binary"
	"sync"
	"sync/atomic"

	"github.com/onesided/onesided/internal/datatype/layout"
	"github.com/onesided/onesided/internal/memory"
	"github.com/onesided/onesided/internal/sorted"
	"github.com/onesided/onesided/internal/transport"
)

// A region is attached memory: this rank's, or what it has learnt of a peer's.
type region struct {
	start, size uint64
	mem         []byte // nil if it is not mapped
	stripes     memory.Stripes
	segment     memory.Segment

	cached bool         // it is a peer's, and its last user unmaps it
	users  atomic.Int32 // the cache, and operations
}

// regionSize is the room for a region on the wire: its start, and its memory descriptor.
const regionSize = 8 + (memory.DescriptorSize+7)&^7

var nowhere region // holds nothing

func (r *region) holds(offset, n uint64) bool {
	return offset >= r.start && n <= r.size && offset-r.start <= r.size-n
}

func (r *region) append(b []byte) []byte {
	return r.segment.Append(binary.LittleEndian.AppendUint64(b, r.start))
}

// lookup asks the peer for its last region that starts at or before an offset.
func (l *link) lookup(offset uint64) (*region, error) {
	b := getBuffer(0)
	defer b.release()
	all := layout.Contiguous(regionSize)
	o := operation{name: "window", action: actLookup, dst: b.bytes[:regionSize], into: all, at: all, offset: offset, awaited: b}
	number, err := l.issue(&byteView, &o, false)
	if err == nil {
		err = l.await(number, false)
	}
	if err == nil {
		err = b.err
	}
	if err != nil {
		return nil, err
	}
	d, _, _ := memory.Decode(o.dst[8:]) // a malformed one holds nothing
	return &region{start: binary.LittleEndian.Uint64(o.dst), size: d.Size, segment: memory.Segment{Descriptor: d}}, nil
}

var byteView = View{typ: byteType, unit: layout.Unit{Size: 1, Stride: 1}}

// A regionCache holds the regions of a peer that were looked up since its last Detach.
type regionCache struct {
	mu      sync.RWMutex
	seen    atomic.Uint32 // the peer's generation; written under mu
	regions sorted.Map[*region]
}

// release ends one use of a region that endpoint.region returned.
func (r *region) release(mapper transport.Mapper) {
	if r.cached && r.users.Add(-1) == 0 && r.mem != nil {
		mapper.Unmap(r.mem, true)
	}
}

// forget empties the cache, which is then that of a generation.
func (cache *regionCache) forget(mapper transport.Mapper, generation uint32) {
	cache.mu.Lock()
	defer cache.mu.Unlock()
	for r := range cache.regions.Values() {
		r.release(mapper)
	}
	cache.regions = sorted.Map[*region]{}
	cache.seen.Store(generation)
}

// find returns the known region that holds an offset, with a use taken, or nil.
func (cache *regionCache) find(offset uint64) *region {
	if _, r, ok := cache.regions.Floor(offset); ok && r.holds(offset, 1) {
		r.users.Add(1)
		return r
	}
	return nil
}

// region returns the region in which an offset must lie, of a target whose header is mapped. The
// caller must release it. It is nil if the target has none that can be mapped.
func (e *endpoint) region(m *Mapping, offset uint64) (*region, error) {
	w, cache := e.w, &m.cache
	if e.rank == w.me {
		return w.regions.find(offset), nil
	}
	generation := m.generation.Load()
	if cache.seen.Load() != generation {
		cache.forget(w.n.Shared, generation)
	}
	if m.mappable.Load() == 0 {
		return nil, nil
	}
	cache.mu.RLock()
	r := cache.find(offset)
	if cache.mu.RUnlock(); r != nil {
		return r, nil
	}
	r, err := e.link().lookup(offset)
	if err != nil || !r.holds(offset, 1) {
		return r, err
	}
	if r.segment.ChunkSize != 0 {
		r.mem, _ = r.segment.Map(w.n.Shared, w.g.World(e.rank)) // what cannot be mapped is served
		r.stripes = w.n.Heap.Stripes(r.mem)
	}
	r.cached = true
	r.users.Add(1)
	cache.mu.Lock()
	defer cache.mu.Unlock()
	if _, other, ok := cache.regions.Floor(r.start); cache.seen.Load() == generation && (!ok || other.start != r.start) {
		r.users.Add(1)
		cache.regions.Put(r.start, r)
	}
	return r, nil
}
