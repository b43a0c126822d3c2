package window

import (
	"fmt"
	"math"

	"github.com/onesided/onesided/comm"
	"github.com/onesided/onesided/internal/datatype"
	"github.com/onesided/onesided/internal/heap"
	"github.com/onesided/onesided/internal/node"
	"github.com/onesided/onesided/internal/segment"
	"github.com/onesided/onesided/rma"
)

const pageSize = 4096

// AllocateShared is [Allocate] for ranks that share memory, such as those of comm.SplitShared;
// for others it is rma.ErrUnsupported. Their parts follow one another, unless rank 0 passes
// [SharedNoncontig].
func AllocateShared[T any](c *comm.Comm, n int, opts ...Option) (*Window[T], error) {
	return construct[T](c, FlavorShared, n, nil, opts)
}

// Shared returns another rank's part, for loads and stores; for comm.ProcNull, the first part that
// is not empty. It works for any rank of this host whose memory is not a plain Go slice, and is
// rma.ErrUnsupported for others; only under comm.Local does a plain slice work too. A rank of the other
// byte order is rma.ErrType.
func (w *Window[T]) Shared(rank int) ([]T, error) {
	call := w.core().group().Begin("window.Shared", rank)
	mem, err := w.view().shared(rank)
	return datatype.Slice[T](mem), call.End(0, err)
}

// SharedAll returns all parts of a window from [AllocateShared] as one slice.
func (w *Window[T]) SharedAll() ([]T, error) {
	call := w.core().group().Begin("window.SharedAll", -1)
	mem, err := w.view().sharedAll()
	return datatype.Slice[T](mem), call.End(0, err)
}

var (
	errFieldView = fmt.Errorf("%w: a view of a field is not a slice", rma.ErrType)
	errByteOrder = fmt.Errorf("%w: its memory is in the other byte order", rma.ErrType)
	errOtherHost = fmt.Errorf("%w: it shares no memory with this rank", rma.ErrUnsupported)
)

func (v *view) shared(rank int) ([]byte, error) {
	c := v.core()
	p, err := c.peer(rank)
	if err != nil {
		return nil, err
	}
	for i := 0; p == nil; i++ {
		if c.peers[i].data.Size > 0 || i == len(c.peers)-1 {
			p = &c.peers[i]
		}
	}
	switch m := p.mapping.Load(); {
	case v.field:
		return nil, errFieldView
	case c.flavor == FlavorDynamic:
		return nil, fmt.Errorf("%w: a dynamic window has no parts", rma.ErrArg)
	case m != nil:
		return m.mem, nil
	case c.n.Swapped(p.world()):
		return nil, errByteOrder
	case c.n.Link(p.world()) != node.Shm:
		return nil, errOtherHost
	}
	return p.memory()
}

func (v *view) sharedAll() ([]byte, error) {
	switch c := v.core(); {
	case c.err() != nil:
		return nil, c.err()
	case v.field:
		return nil, errFieldView
	case c.flavor != FlavorShared || c.padded:
		return nil, fmt.Errorf("%w: only the parts of AllocateShared, without SharedNoncontig, follow one another", rma.ErrArg)
	case c.checkByteOrder() != nil:
		return nil, c.checkByteOrder()
	default:
		return c.whole, nil
	}
}

func (c *core) checkByteOrder() error {
	for rank := range c.peers {
		if c.n.Swapped(c.g.World(rank)) {
			return blame(rank, errByteOrder)
		}
	}
	return nil
}

func (b *builder) checkHost() error {
	if b.anyRank(func(world int) bool { return b.n.Link(world) != node.Shm }) {
		return fmt.Errorf("%w: the ranks share no memory; use the communicator of SplitShared", rma.ErrUnsupported)
	}
	return nil
}

// shareMemory has rank 0 allocate all parts, and the others map them.
func (b *builder) shareMemory() error {
	var whole segment.Segment
	var status error
	mine := []byte{0}
	if b.me == 0 {
		if b.info.noncontig {
			mine[0] = 1
		}
		if size := b.layOut(b.info.noncontig); size > math.MaxInt/2 {
			status = fmt.Errorf("%w: the parts are more than this rank can address", rma.ErrNoMemory)
		} else {
			whole, status = b.allocateAligned(0, int(size))
		}
	}
	cards, err := b.parent.Share(whole.Card.Append(mine), status)
	if err != nil {
		return err
	}
	b.padded, b.whole = cards[0][0] == 1, whole.Mem
	card, _, _ := segment.Cut(cards[0][1:])
	if b.layOut(b.padded); b.me != 0 {
		b.whole, status = b.maps.View(b.n, b.parent.World(0), card)
	}
	if _, err := b.parent.Share(nil, status); err != nil {
		return err
	}
	for i := range b.peers {
		b.peers[i].data.Address = card.Address + uint8(b.peers[i].data.Offset)
	}
	mem, _ := b.self().memory()
	b.data = segment.Of(mem, heap.Place{})
	return nil
}

// layOut gives each part its offset, and returns the size of them all.
func (b *builder) layOut(padded bool) (size uint64) {
	for i := range b.peers {
		if padded {
			size = roundUp(size, pageSize)
		}
		b.peers[i].data.Offset = size
		size = min(size+b.peers[i].data.Size, 1<<62)
	}
	return size
}
