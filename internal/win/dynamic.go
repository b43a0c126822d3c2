package win

import (
	"fmt"
	"math"
	"sync"

	"github.com/onesided/onesided/arch"
	"github.com/onesided/onesided/internal/datatype"
	"github.com/onesided/onesided/internal/sorted"
	"github.com/onesided/onesided/rma"
)

// Attach is window.Window.Attach. The capacity of mem is that of the program's slice.
func (v *View) Attach(mem []byte) (disp int, err error) {
	err = v.Window().guarded("window.Attach", -1, func() (err error) {
		if err = v.checkDynamic(); err == nil {
			disp, err = v.w.attach(mem, uint64(v.unit.Size))
		}
		return err
	})
	return disp, err
}

// Detach is window.Window.Detach.
func (v *View) Detach(mem []byte) error {
	return v.Window().guarded("window.Detach", -1, func() error {
		if err := v.checkDynamic(); err != nil {
			return err
		}
		return v.w.detach(mem)
	})
}

func (v *View) checkDynamic() error {
	switch {
	case v.w.flavor != FlavorDynamic:
		return fmt.Errorf("%w: the window is from %v, not CreateDynamic", rma.ErrArg, v.w.flavor)
	case v.field:
		return errFieldView
	}
	return nil
}

// regions is the memory that this rank has attached.
type regions struct {
	mu        sync.RWMutex
	byOffset  sorted.Map[*region]
	byAddress sorted.Map[*region]
	next      uint64            // offsets rise, so that a stale one finds nothing for as long as can be
	arrays    map[uint64]*array // by the address of their end
	lastDisp  uint64            // the highest that every rank can count
}

// An array is memory of which parts are attached. Their offsets lie as their addresses do, so that one operation can
// span neighbours. Parts are known by the end of their capacity.
type array struct {
	shift uint64 // from an address to its offset
	parts int
}

func endOf(mem []byte) uint64 { return datatype.Address(mem) + uint64(cap(mem)) }

// span returns a region, with its memory extended over the neighbouring parts of its array up to an offset.
func (t *regions) span(offset, end uint64) (first *region, mem []byte) {
	first = t.find(offset)
	for mem = first.mem; mem != nil && first.start+uint64(len(mem)) < end; {
		next := t.find(first.start + uint64(len(mem)))
		if next.start != first.start+uint64(len(mem)) || endOf(next.mem) != endOf(mem) || datatype.Address(next.mem) != datatype.Address(mem)+uint64(len(mem)) {
			break
		}
		mem = mem[:len(mem)+len(next.mem)]
	}
	return first, mem
}

// find returns the last region that starts at or before an offset. It may be empty, but is not nil.
func (t *regions) find(offset uint64) *region {
	t.mu.RLock()
	defer t.mu.RUnlock()
	if _, r, ok := t.byOffset.Floor(offset); ok {
		return r
	}
	return &nowhere
}

func (w *Window) attach(mem []byte, size uint64) (disp int, err error) {
	t := &w.regions
	t.mu.Lock()
	defer t.mu.Unlock()
	r, address := &region{mem: mem, size: uint64(len(mem))}, datatype.Address(mem)
	if at, other, ok := t.byAddress.Floor(address + r.size - 1); ok && r.size > 0 && at+other.size > address {
		return 0, fmt.Errorf("%w: the memory overlaps the region attached at offset %d", rma.ErrRange, other.start/size)
	}
	// A multiple of every element size in sight, and of those that As is likely to bring.
	grain := cacheLine * size
	if own := uint64(w.typ.Size); grain%own != 0 {
		grain *= own
	}
	limit := min(maxOffset/size, w.lastDisp()) * size
	whole := t.arrays[endOf(mem)]
	if whole != nil && t.isFree(address+whole.shift, r.size, limit) && (address+whole.shift)%size == 0 {
		r.start = address + whole.shift
	} else if r.start = t.reserve(r.size, uint64(cap(mem)), grain, limit); r.start == 0 {
		return 0, fmt.Errorf("%w: no displacements are left for %d more bytes", rma.ErrNoMemory, r.size)
	}
	if r.size > 0 {
		if whole == nil {
			if whole = (&array{shift: r.start - address}); t.arrays == nil {
				t.arrays = map[uint64]*array{}
			}
			t.arrays[endOf(mem)] = whole
		}
		whole.parts++
		r.segment, r.stripes = w.n.Heap.Expose(mem), w.n.Heap.Stripes(mem)
		t.byOffset.Put(r.start, r)
		t.byAddress.Put(address, r)
	}
	if r.segment.ChunkSize != 0 {
		w.head.mappable.Add(1)
	}
	return int(r.start / size), nil
}

// lastDisp is for a caller who holds the regions' lock.
func (w *Window) lastDisp() uint64 {
	t := &w.regions
	if t.lastDisp == 0 {
		t.lastDisp = math.MaxInt
		for rank := range w.endpoints {
			if !w.g.Peer(rank).Arch.Has(arch.Long64) {
				t.lastDisp = math.MaxInt32
			}
		}
	}
	return t.lastDisp
}

func (t *regions) isFree(start, size, limit uint64) bool {
	_, r, ok := t.byOffset.Floor(start + size - 1)
	return size > 0 && start > 0 && start <= limit && size <= limit-start && (!ok || r.start+r.size <= start)
}

// reserve returns new offsets for size bytes, or 0. As far as it can, it leaves room for the rest of their array: up to
// its capacity, and for 4 GiB before.
func (t *regions) reserve(size, capacity, grain, limit uint64) (start uint64) {
	before := min(1<<32, limit>>16)
	for _, try := range [][2]uint64{{t.next + before, capacity}, {before, capacity}, {t.next, size}, {0, size}} {
		if start = t.freeRange(try[0], try[1], grain, limit); start != 0 {
			t.next = start + try[1]
			break
		}
	}
	return start
}

// freeRange returns the first offset beyond after where size bytes touch no region, or 0.
func (t *regions) freeRange(after, size, grain, limit uint64) uint64 {
	for {
		start := roundUp(after+1, grain)
		if start+size > limit {
			return 0
		}
		_, r, ok := t.byOffset.Floor(start + size)
		if !ok || r.start+r.size < start {
			return start
		}
		after = r.start + r.size
	}
}

func (w *Window) detach(mem []byte) error {
	t := &w.regions
	t.mu.Lock()
	defer t.mu.Unlock()
	at, r, ok := t.byAddress.Floor(datatype.Address(mem))
	switch {
	case len(mem) == 0:
		return nil
	case !ok || at != datatype.Address(mem):
		return fmt.Errorf("%w: no attached region begins at that memory", rma.ErrRange)
	}
	t.byAddress.Delete(at)
	if whole := t.arrays[endOf(r.mem)]; whole.parts > 1 {
		whole.parts--
	} else {
		delete(t.arrays, endOf(r.mem))
	}
	t.byOffset.Delete(r.start)
	if w.head.generation.Add(1); r.segment.ChunkSize != 0 {
		w.head.mappable.Add(^uint32(0))
	}
	r.segment.Close()
	return nil
}

func (t *regions) close() {
	t.mu.Lock()
	defer t.mu.Unlock()
	for r := range t.byOffset.Values() {
		r.segment.Close()
	}
	t.byOffset, t.byAddress = sorted.Map[*region]{}, sorted.Map[*region]{}
}
