package window

import (
	"encoding/binary"
	"sync"

	"github.com/onesided/onesided/internal/datatype/layout"
	"github.com/onesided/onesided/internal/memory/sorted"
	"github.com/onesided/onesided/internal/segment"
)

// A region is attached memory: this rank's, or what it has learnt of a peer's.
type region struct {
	start, size uint64
	mem         []byte // nil if it is not mapped
	segment     segment.Segment
}

// regionSize is the room for a region on the wire: its start, and its segment's card.
const regionSize = 48

var (
	nowhere  region // holds nothing
	unmapped region // stands for whatever a peer has, if none of it can be mapped
)

func (r *region) holds(offset, n uint64) bool {
	return offset >= r.start && n <= r.size && offset-r.start <= r.size-n
}

func (r *region) append(b []byte) []byte {
	return r.segment.Card.Append(binary.LittleEndian.AppendUint64(b, r.start))
}

// lookup asks the peer for its last region that starts at or before an offset.
func (l *link) lookup(offset uint64) (region, error) {
	b := getBuffer(0)
	defer b.release()
	all := layout.Contiguous(regionSize)
	o := operation{name: "window", action: actLookup, dst: b.bytes[:regionSize], into: all, at: all, offset: offset, awaited: b}
	number, err := l.issue(&byteView, &o, false)
	if err == nil {
		err = l.await(number)
	}
	if err == nil {
		err = b.err
	}
	if err != nil {
		return region{}, err
	}
	card, _, _ := segment.Cut(o.dst[8:]) // a malformed one holds nothing
	return region{start: binary.LittleEndian.Uint64(o.dst), size: card.Size, segment: segment.Segment{Card: card}}, nil
}

var byteView = view{typ: byteType, unit: layout.Unit{Size: 1, Stride: 1}}

// A regionCache holds the regions of a peer that were looked up since its last Detach.
type regionCache struct {
	mu      sync.RWMutex
	seen    uint32 // the peer's generation
	regions sorted.Map[*region]
}

// region returns the region in which an offset must lie, of a peer whose header is mapped.
func (p *peer) region(m *mapping, offset uint64) (*region, error) {
	c, cache := p.c, &m.cache
	switch {
	case p.rank == c.me:
		return c.regions.find(offset), nil
	case m.mappable.Load() == 0:
		return &unmapped, nil
	}
	generation := m.generation.Load()
	cache.mu.RLock()
	_, known, ok := cache.regions.Floor(offset)
	ok = ok && cache.seen == generation
	if cache.mu.RUnlock(); ok && known.holds(offset, 1) {
		return known, nil
	}
	found, err := p.link().lookup(offset)
	if err != nil || !found.holds(offset, 1) {
		return &nowhere, err
	}
	r := found
	if r.segment.Card.Mapping != 0 {
		r.mem, _ = c.maps.View(c.n, p.world(), r.segment.Card) // what cannot be mapped is served
	}
	cache.mu.Lock()
	defer cache.mu.Unlock()
	if cache.seen != generation {
		cache.seen, cache.regions = generation, sorted.Map[*region]{}
	}
	cache.regions.Put(r.start, &r)
	return &r, nil
}
