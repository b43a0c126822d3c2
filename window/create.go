package window

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"slices"

	"github.com/onesided/onesided/comm"
	"github.com/onesided/onesided/internal/datatype"
	"github.com/onesided/onesided/internal/datatype/layout"
	"github.com/onesided/onesided/internal/group"
	"github.com/onesided/onesided/internal/heap"
	"github.com/onesided/onesided/internal/node"
	"github.com/onesided/onesided/internal/segment"
	"github.com/onesided/onesided/rma"
)

// Allocate makes a window of n zeroed elements on this rank; n may differ by rank, and be 0. Ranks
// of one host reach it by plain loads and stores.
//
// Every constructor is collective, and fails on all ranks if it fails on one. Ranks compare the
// kinds, sizes and offsets of T's fields; a difference is rma.ErrMismatch. The window works on its
// own duplicate of c, and is revoked with c.
func Allocate[T any](c *comm.Comm, n int, opts ...Option) (*Window[T], error) {
	return construct[T](c, FlavorAllocate, n, nil, opts)
}

// Create makes a window of any slice of the caller's, which it keeps alive until Free. Other ranks
// of the host reach memory from [AllocMem] by loads and stores, and any other by messages. See
// [Allocate] for what all constructors share.
func Create[T any](c *comm.Comm, mem []T, opts ...Option) (*Window[T], error) {
	return construct[T](c, FlavorCreate, len(mem), datatype.Bytes(mem), opts)
}

// CreateDynamic makes a window with no memory, to which each rank may [Window.Attach] its own. See
// [Allocate] for what all constructors share.
func CreateDynamic[T any](c *comm.Comm, opts ...Option) (*Window[T], error) {
	return construct[T](c, FlavorDynamic, 0, nil, opts)
}

func construct[T any](in *comm.Comm, flavor Flavor, n int, mem []byte, opts []Option) (*Window[T], error) {
	parent := (*group.Group)(in)
	call := parent.Begin("window."+flavor.String(), -1)
	if err := parent.Err(); err != nil {
		return nil, call.End(0, err)
	}
	typ, status := datatype.Of[T]()
	c := &core{
		n: parent.Node, me: parent.Me, holder: uint32(parent.Node.Rank + 1),
		flavor: flavor, typ: typ, peers: make([]peer, parent.Size()),
	}
	b := builder{core: c, parent: parent}
	if status == nil {
		status = b.prepare(n, mem, opts)
	}
	if err := b.join(status); err != nil {
		c.release()
		return nil, call.End(0, err)
	}
	return &Window[T]{v: c.viewAs(typ)}, call.End(len(b.data.Mem), nil)
}

func (c *core) viewAs(typ *datatype.Type) view {
	v := view{peers: c.peers, c: c, typ: typ, unit: layout.Unit{Size: typ.Size, Stride: typ.Size}}
	if c.flavor != FlavorDynamic {
		v.fast = c.peers
	}
	for op := rma.Sum; op < kernelCount && typ.Size <= maxElement; op++ {
		v.kernels[op] = datatype.KernelOf(typ.Kind, op)
	}
	return v
}

// A builder is a window that is being made.
type builder struct {
	*core
	parent     *group.Group
	head, data segment.Segment
}

// A card is what a rank tells the others of its part. The cards of its two segments follow.
type card struct {
	Flavor   Flavor
	SameSize bool
	Hash     uint32
	Slots    uint32
}

// prepare does all that a rank can do alone.
func (b *builder) prepare(n int, mem []byte, opts []Option) error {
	cfg, err := configure(opts)
	if err != nil {
		return err
	}
	b.slots, b.info = cfg.slots, cfg.info
	size, err := segment.Bytes(n, b.typ.Size)
	if err != nil {
		return err
	}
	if b.anyRank(b.n.OtherWordSize) {
		if err := b.typ.CheckPortable(); err != nil {
			return err
		}
	}
	switch b.flavor {
	case FlavorAllocate:
		err = b.allocate(size)
	case FlavorShared:
		err = cmp.Or(b.checkHost(), b.allocate(0))
		b.data.Card.Size = uint64(size)
	default:
		err = b.allocate(0)
		b.data = b.keep(segment.Expose(b.n, mem))
	}
	// A disguised rank serves its peers, as its memory is not in the order that they would write.
	if err == nil && !b.n.Disguised && b.anyRank(func(world int) bool { return b.n.Link(world) == node.IB }) {
		registered := segment.Of(b.data.Mem, heap.Place{})
		err = registered.Register(b.n)
		b.data.Card.RDMA = b.keep(registered).Card.RDMA
	}
	return err
}

func (b *builder) anyRank(is func(world int) bool) bool {
	for rank := range b.peers {
		if is(b.parent.World(rank)) {
			return true
		}
	}
	return false
}

func (b *builder) keep(s segment.Segment) segment.Segment {
	b.segments = append(b.segments, s)
	return s
}

// allocate makes the header and size bytes of data, as one mapping.
func (b *builder) allocate(size int) error {
	s, err := b.allocateAligned(b.headerSize(), size)
	if err == nil {
		b.head, b.data = part(b.segments[len(b.segments)-1], 0, b.headerSize()), s
	}
	return err
}

// allocateAligned returns size aligned bytes, which follow at least skip others in a new segment.
func (b *builder) allocateAligned(skip, size int) (segment.Segment, error) {
	align := max(b.info.alignment, cacheLine)
	if size >= 16*pageSize || b.flavor == FlavorShared && b.info.noncontig {
		align = pageSize
	}
	s, err := segment.Allocate(b.n, skip+align-cacheLine+size)
	if err != nil {
		return segment.Segment{}, err
	}
	for b.keep(s); size > 0 && !datatype.Aligned(s.Mem[skip:], align); {
		skip += cacheLine
	}
	return part(s, skip, size), nil
}

func part(s segment.Segment, offset, size int) segment.Segment {
	if size == 0 {
		return segment.Segment{}
	}
	return segment.Of(s.Mem[offset:][:size:size], heap.Place{Key: s.Card.Key, Size: len(s.Mem), Offset: offset})
}

// join is the collective part.
func (b *builder) join(status error) error {
	var mine []byte
	if status == nil {
		mine, _ = binary.Append(nil, binary.LittleEndian, card{b.flavor, b.info.sameSize, b.typ.Hash, uint32(b.slots)})
		mine = b.data.Card.Append(b.head.Card.Append(mine))
	}
	theirs, err := b.parent.Share(mine, status)
	if err != nil {
		return err
	}
	cards := make([]card, len(theirs))
	for rank := range cards {
		p := &b.peers[rank]
		p.c, p.rank = b.core, rank
		if !p.decode(&cards[rank], theirs[rank]) || cards[rank].Flavor != b.flavor {
			return blame(rank, fmt.Errorf("%w: it is in another constructor", rma.ErrMismatch))
		}
	}
	if err := b.compare(cards); err != nil {
		return err
	}
	if b.flavor == FlavorShared {
		if err := b.shareMemory(); err != nil {
			return err
		}
	}
	c := b.core
	c.head = c.headerAt(b.head.Mem, c.self())
	c.server.open(c)
	c.self().mapping.Store(&mapping{mem: b.data.Mem, header: c.head})
	_, err = b.parent.Fork(func(child *group.Group) group.Service {
		c.g = child
		return (*service)(c)
	})
	if err == nil {
		c.self().adopt(c.self().mapping.Load())
	}
	return err
}

func (p *peer) decode(c *card, b []byte) (ok bool) {
	n, err := binary.Decode(b, binary.LittleEndian, c)
	if err != nil {
		return false
	}
	if p.head, b, ok = segment.Cut(b[n:]); ok {
		p.data, b, ok = segment.Cut(b)
	}
	return ok && len(b) == 0
}

// compare gives the same verdict on all ranks.
func (b *builder) compare(cards []card) error {
	if odd := slices.IndexFunc(cards, func(c card) bool { return c.Hash != cards[0].Hash }); odd >= 0 {
		types, err := b.parent.Share([]byte(b.typ.Describe()), nil)
		if err != nil {
			return err
		}
		return blame(odd, fmt.Errorf("%w: its element is %s, and that of rank 0 is %s", rma.ErrMismatch, types[odd], types[0]))
	}
	sameSize := slices.ContainsFunc(cards, func(c card) bool { return c.SameSize })
	for rank, c := range cards {
		if c.Slots != cards[0].Slots {
			return blame(rank, fmt.Errorf("%w: it has %d slots, and rank 0 has %d", rma.ErrMismatch, c.Slots, cards[0].Slots))
		}
		if its, first := b.peers[rank].data.Size, b.peers[0].data.Size; sameSize && its != first {
			return blame(rank, fmt.Errorf("%w: under same_size it has %d bytes, and rank 0 has %d", rma.ErrMismatch, its, first))
		}
	}
	return nil
}
