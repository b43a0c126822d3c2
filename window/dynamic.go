package window

import (
	"fmt"
	"math"
	"sync"

	"github.com/onesided/onesided/arch"
	"github.com/onesided/onesided/internal/datatype"
	"github.com/onesided/onesided/internal/memory/sorted"
	"github.com/onesided/onesided/internal/segment"
	"github.com/onesided/onesided/rma"
)

// Attach exposes mem in a dynamic window, and returns the displacement of its first element, which
// is positive and is no address. It is local. The window keeps mem alive until Detach or Free.
//
// An operation must stay within one attached region. Memory that is attached already is rma.ErrRange.
func (w *Window[T]) Attach(mem []T) (disp int, err error) {
	call := w.core().group().Begin("window.Attach", -1)
	if err = w.view().checkDynamic(); err == nil {
		disp, err = w.v.c.attach(datatype.Bytes(mem), uint64(w.v.unit.Size))
	}
	return disp, call.End(0, err)
}

// Detach undoes the Attach of the slice that began where mem does. Operations on it must be
// complete; later ones are rma.ErrRange, which may come from their flush.
func (w *Window[T]) Detach(mem []T) error {
	call := w.core().group().Begin("window.Detach", -1)
	err := w.view().checkDynamic()
	if err == nil {
		err = w.v.c.detach(datatype.Bytes(mem))
	}
	return call.End(0, err)
}

func (v *view) checkDynamic() error {
	switch err := v.core().err(); {
	case err != nil:
		return err
	case v.c.flavor != FlavorDynamic:
		return fmt.Errorf("%w: the window is from %v, not CreateDynamic", rma.ErrArg, v.c.flavor)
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
	next      uint64 // offsets rise, so that a stale one finds nothing for as long as can be
	lastDisp  uint64 // the highest that every rank can count
	closed    bool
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

func (c *core) attach(mem []byte, size uint64) (disp int, err error) {
	t := &c.regions
	t.mu.Lock()
	defer t.mu.Unlock()
	r, address := &region{mem: mem, size: uint64(len(mem))}, datatype.Address(mem)
	if t.closed {
		return 0, errFreed
	}
	if at, other, ok := t.byAddress.Floor(address + r.size - 1); ok && r.size > 0 && at+other.size > address {
		return 0, fmt.Errorf("%w: the memory overlaps the region attached at offset %d", rma.ErrRange, other.start/size)
	}
	// A multiple of every element size in sight, and of those that As is likely to bring.
	grain := cacheLine * size
	if own := uint64(c.typ.Size); grain%own != 0 {
		grain *= own
	}
	limit := min(maxOffset/size, c.lastDisp()) * size
	if r.start = t.vacancy(t.next, r.size, grain, limit); r.start == 0 {
		r.start = t.vacancy(0, r.size, grain, limit)
	}
	if r.start == 0 {
		return 0, fmt.Errorf("%w: no displacements are left for %d more bytes", rma.ErrNoMemory, r.size)
	}
	if t.next = r.start + r.size; r.size > 0 {
		r.segment = segment.Expose(c.n, mem)
		t.byOffset.Put(r.start, r)
		t.byAddress.Put(address, r)
	}
	if r.segment.Card.Mapping != 0 {
		c.head.mappable.Add(1)
	}
	return int(r.start / size), nil
}

// lastDisp is for a caller who holds the regions' lock.
func (c *core) lastDisp() uint64 {
	t := &c.regions
	if t.lastDisp == 0 {
		t.lastDisp = math.MaxInt
		for rank := range c.peers {
			if !c.n.Arch(c.g.World(rank)).Has(arch.Long64) {
				t.lastDisp = math.MaxInt32
			}
		}
	}
	return t.lastDisp
}

// vacancy returns the first offset beyond after where size bytes touch no region, or 0.
func (t *regions) vacancy(after, size, grain, limit uint64) uint64 {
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

func (c *core) detach(mem []byte) error {
	t := &c.regions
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
	t.byOffset.Delete(r.start)
	if c.head.generation.Add(1); r.segment.Card.Mapping != 0 {
		c.head.mappable.Add(^uint32(0))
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
	t.byOffset, t.byAddress, t.closed = sorted.Map[*region]{}, sorted.Map[*region]{}, true
}
