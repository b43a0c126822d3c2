package win

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"

	"github.com/onesided/onesided/internal/communicator"
	"github.com/onesided/onesided/internal/datatype"
	"github.com/onesided/onesided/internal/group"
	"github.com/onesided/onesided/internal/memory"
	"github.com/onesided/onesided/internal/node"
	"github.com/onesided/onesided/rma"
)

// New is collective, and makes a window of n elements on this rank: those of mem for FlavorCreate.
func New(parent *communicator.Comm, cfg *Config, n int, mem []byte) (View, error) {
	g := parent.Group()
	call := g.Begin(cfg.op, -1)
	if err := g.Err(); err != nil {
		return View{}, call.End(0, err)
	}
	w := &Window{
		n: g.Node, me: g.Me, flavor: cfg.flavor, typ: cfg.typ, slots: cfg.Slots, info: cfg.info, owner: cfg.owner,
		endpoints: make([]endpoint, g.Size()),
	}
	w.Locks.Config, w.server.w = cfg.locks, w
	b, status := builder{Window: w, parent: parent}, cfg.err
	if status == nil {
		status = b.prepare(n, mem)
	}
	if err := b.join(status); err != nil {
		w.release()
		return View{}, call.End(0, err)
	}
	return w.viewAs(cfg.typ), call.End(len(b.data.Mem), nil)
}

// A builder is a window that is being made.
type builder struct {
	*Window
	parent     *communicator.Comm
	head, data memory.Segment
}

// A part is what a rank tells the others. The descriptors of its header and its data follow.
type part struct {
	Flavor                Flavor
	Mutex, Readers, Keyed bool
	SameSize              bool
	ByRDMA                bool
	Hash, Slots           uint32
	Clock                 uint64
	Permits               int64
}

// prepare does all that a rank can do alone.
func (b *builder) prepare(n int, mem []byte) error {
	if b.slots < 0 || b.slots > maxSlots {
		return fmt.Errorf("%w: %d slots; a window has 0 to %d", rma.ErrArg, b.slots, maxSlots)
	}
	size, err := memory.Bytes(n, b.typ.Size)
	if err == nil && b.parent.Group().Mixed {
		err = b.typ.CheckPortable()
	}
	if err != nil {
		return err
	}
	switch b.flavor {
	case FlavorAllocate:
		err = b.allocate(size)
	case FlavorShared:
		err = cmp.Or(b.checkHost(), b.allocate(0))
		b.data.Size = uint64(size)
	default:
		err = b.allocate(0)
		b.data = b.keep(b.n.Heap.Expose(mem))
	}
	register := b.anyOther(func(e *node.Peer) bool { return e.RDMA })
	if b.Locks.Mutex {
		// A word that some rank's CPU updates must not be updated by a network card too. With a quantum, a
		// lock.Cache needs fewer round trips.
		register = register && !b.Locks.Readers && b.Locks.Quantum == 0 && !b.anyOther(func(e *node.Peer) bool { return !e.RDMA || e.Swapped })
		b.Locks.ByRDMA = register
	}
	if err == nil && register {
		registered := memory.Segment{Mem: b.data.Mem}
		err = registered.Register(b.n.RDMA)
		if b.data.RDMA = b.keep(registered).RDMA; err != nil && !errors.Is(err, rma.ErrNoMemory) { // such as a mapped file: messages serve it
			err, b.Locks.ByRDMA = nil, false
		}
	}
	return err
}

func (b *builder) anyOther(is func(*node.Peer) bool) bool {
	for rank := range b.endpoints {
		if rank != b.me && is(b.parent.Group().Peer(rank)) {
			return true
		}
	}
	return false
}

func (b *builder) keep(s memory.Segment) memory.Segment {
	b.segments = append(b.segments, s)
	return s
}

// allocate makes the header and size bytes of data, as one block.
func (b *builder) allocate(size int) (err error) {
	if b.data, err = b.allocateAligned(b.n.Heap.Allocate, b.headerSize(), size); err == nil {
		b.head = b.segments[len(b.segments)-1].Part(0, b.headerSize())
	}
	return err
}

// allocateAligned returns size aligned bytes, which follow at least skip others in a new segment.
func (b *builder) allocateAligned(by func(int) (memory.Segment, error), skip, size int) (memory.Segment, error) {
	align := max(b.info.alignment, cacheLine)
	if size >= 16*pageSize || b.flavor == FlavorShared && b.info.noncontig {
		align = pageSize
	}
	s, err := by(roundUp(skip+align-cacheLine+max(size, 1), cacheLine))
	if err != nil {
		return memory.Segment{}, err
	}
	for b.keep(s); size > 0 && !datatype.Aligned(s.Mem[skip:], align); {
		skip += cacheLine
	}
	return s.Part(skip, size), nil
}

// join is the collective part.
func (b *builder) join(status error) error {
	var mine []byte
	if status == nil {
		locks := b.Locks.Config
		mine, _ = binary.Append(nil, binary.LittleEndian, part{b.flavor, locks.Mutex, locks.Readers, locks.Keyed, b.info.sameSize, locks.ByRDMA, b.typ.Hash, uint32(b.slots), b.n.Clock.Now(), locks.Permits})
		mine = b.data.Append(b.head.Append(mine))
	}
	return b.parent.Fork(mine, status, func(child *communicator.Comm, theirs [][]byte) (group.Resource, error) {
		err := b.meet(theirs)
		if err == nil {
			b.comm, b.g = child, child.Group()
		}
		return (*resource)(b.Window), err
	})
}

// meet takes in every rank's part.
func (b *builder) meet(theirs [][]byte) error {
	parts, latest := make([]part, len(theirs)), uint64(0)
	for rank := range parts {
		e, its := &b.endpoints[rank], &parts[rank]
		e.w, e.rank = b.Window, rank
		if !e.decode(its, theirs[rank]) || its.Flavor != b.flavor || its.Mutex != b.Locks.Mutex || its.Readers != b.Locks.Readers ||
			its.Keyed != b.Locks.Keyed || (its.Permits > 0) != (b.Locks.Permits > 0) {
			return group.Blame(rank, fmt.Errorf("%w: it is in another constructor", rma.ErrMismatch))
		}
		b.Locks.ByRDMA, latest = b.Locks.ByRDMA && its.ByRDMA, max(latest, its.Clock)
	}
	b.n.Clock.Observe(latest)
	if err := b.compare(parts); err != nil {
		return err
	}
	if b.flavor == FlavorShared {
		if err := b.shareMemory(); err != nil {
			return err
		}
	}
	w, own := b.Window, b.self().newMapping(b.head.Mem, b.data.Mem)
	w.head = own.header
	w.self().mapping.Store(own)
	return nil
}

func (e *endpoint) decode(its *part, b []byte) (ok bool) {
	n, err := binary.Decode(b, binary.LittleEndian, its)
	if err != nil {
		return false
	}
	if e.head, b, ok = memory.Decode(b[n:]); ok {
		e.data, b, ok = memory.Decode(b)
	}
	return ok && len(b) == 0
}

// compare gives the same verdict on all ranks.
func (b *builder) compare(parts []part) error {
	if odd := slices.IndexFunc(parts, func(its part) bool { return its.Hash != parts[0].Hash }); odd >= 0 {
		types, err := b.parent.Team().Share([]byte(b.typ.Describe()), nil)
		if err != nil {
			return err
		}
		return group.Blame(odd, fmt.Errorf("%w: its element is %s, and that of rank 0 is %s", rma.ErrMismatch, types[odd], types[0]))
	}
	sameSize, empty := slices.ContainsFunc(parts, func(its part) bool { return its.SameSize }), true
	for rank, its := range parts {
		if its.Slots != parts[0].Slots {
			return group.Blame(rank, fmt.Errorf("%w: it has %d slots, and rank 0 has %d", rma.ErrMismatch, its.Slots, parts[0].Slots))
		}
		if its.Permits != parts[0].Permits {
			return group.Blame(rank, fmt.Errorf("%w: it has %d permits, and rank 0 has %d", rma.ErrMismatch, its.Permits, parts[0].Permits))
		}
		if size, first := b.PartSize(rank), b.PartSize(0); sameSize && size != first {
			return group.Blame(rank, fmt.Errorf("%w: under same_size it has %d bytes, and rank 0 has %d", rma.ErrMismatch, size, first))
		}
		empty = empty && b.PartSize(rank) == 0
	}
	if empty && b.Locks.Mutex && !b.Locks.Keyed && b.Locks.Permits == 0 {
		return fmt.Errorf("%w: no rank hosts a mutex", rma.ErrArg)
	}
	return nil
}
