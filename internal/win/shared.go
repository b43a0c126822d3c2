package win

import (
	"fmt"
	"math"

	"github.com/onesided/onesided/internal/group"
	"github.com/onesided/onesided/internal/memory"
	"github.com/onesided/onesided/internal/node"
	"github.com/onesided/onesided/rma"
)

const pageSize = 4096

var (
	errFieldView = fmt.Errorf("%w: a view of a field is not a slice", rma.ErrType)
	errByteOrder = fmt.Errorf("%w: its memory is in the other byte order", rma.ErrType)
	errOtherHost = fmt.Errorf("%w: it shares no memory with this rank", rma.ErrUnsupported)
)

// Shared is window.Window.Shared.
func (v *View) Shared(rank int) (mem []byte, err error) {
	err = v.Window().guarded("window.Shared", rank, func() (err error) {
		mem, err = v.shared(rank)
		return err
	})
	return mem, err
}

func (v *View) shared(rank int) ([]byte, error) {
	w := v.w
	e, err := w.endpoint(rank)
	if err != nil {
		return nil, err
	}
	for i := 0; e == nil; i++ {
		if w.endpoints[i].data.Size > 0 || i == len(w.endpoints)-1 {
			e = &w.endpoints[i]
		}
	}
	switch m := e.mapping.Load(); {
	case v.field:
		return nil, errFieldView
	case w.flavor == FlavorDynamic:
		return nil, fmt.Errorf("%w: a dynamic window has no parts", rma.ErrArg)
	case m != nil:
		return m.Mem, nil
	case w.g.Peer(e.rank).Swapped:
		return nil, errByteOrder
	case !w.g.Peer(e.rank).Shared:
		return nil, errOtherHost
	}
	return e.memory()
}

// SharedAll is window.Window.SharedAll.
func (v *View) SharedAll() (mem []byte, err error) {
	err = v.Window().guarded("window.SharedAll", -1, func() (err error) {
		switch w := v.w; {
		case v.field:
			err = errFieldView
		case w.flavor != FlavorShared || w.padded:
			err = fmt.Errorf("%w: only the parts of AllocateShared, without SharedNoncontig, follow one another", rma.ErrArg)
		default:
			if err = w.checkByteOrder(); err == nil {
				mem = w.whole.Mem
			}
		}
		return err
	})
	return mem, err
}

func (w *Window) checkByteOrder() error {
	for rank := range w.endpoints {
		if w.g.Peer(rank).Swapped {
			return group.Blame(rank, errByteOrder)
		}
	}
	return nil
}

func (b *builder) checkHost() error {
	if b.anyOther(func(e *node.Peer) bool { return !e.Shared }) {
		return fmt.Errorf("%w: the ranks share no memory; use the communicator of SplitShared", rma.ErrUnsupported)
	}
	return nil
}

// shareMemory has rank 0 allocate all parts, and the others map them. Each rank takes the pages of its own.
func (b *builder) shareMemory() error {
	var status error
	mine := []byte{0}
	if b.me == 0 {
		if b.info.noncontig {
			mine[0] = 1
		}
		if size := b.layOut(b.info.noncontig); size > math.MaxInt/2 {
			status = fmt.Errorf("%w: the parts are more than this rank can address", rma.ErrNoMemory)
		} else {
			b.whole, status = b.allocateAligned(b.n.Heap.AllocateSparse, 0, int(size))
		}
	}
	records, err := b.parent.Team().Share(b.whole.Append(mine), status)
	if err != nil {
		return err
	}
	b.padded = records[0][0] == 1
	if b.layOut(b.padded); b.me != 0 {
		b.whole.Descriptor, _, _ = memory.Decode(records[0][1:])
		b.whole.Mem, status = b.whole.Map(b.n.Shared, b.parent.Group().World(0))
	}
	if status == nil {
		b.data.Mem, _ = b.self().memory()
		status = b.n.Shared.Reserve(b.data.Mem)
	}
	if _, err := b.parent.Team().Share(nil, status); err != nil {
		return err
	}
	for i := range b.endpoints {
		b.endpoints[i].data.Address = b.whole.Address + b.endpoints[i].data.Offset
	}
	return nil
}

// layOut gives each part its offset, and returns the size of them all.
func (b *builder) layOut(padded bool) (size uint64) {
	for i := range b.endpoints {
		if padded {
			size = roundUp(size, pageSize)
		}
		b.endpoints[i].data.Offset = size
		size = min(size+b.endpoints[i].data.Size, 1<<62)
	}
	return size
}
