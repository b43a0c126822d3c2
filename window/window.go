package window

import (
	"math"

	"github.com/onesided/onesided/comm"
	"github.com/onesided/onesided/internal/datatype"
	"github.com/onesided/onesided/internal/datatype/layout"
)

// Window is the memory that the ranks of a communicator expose to each other, as elements of T.
type Window[T any] struct {
	_ [0]*T // so that no conversion turns it into a window of another type
	v view
}

// A view is a window without its type parameter. The views of one window share its core.
type view struct {
	fast    []peer // the peers, if a displacement indexes their memory as a slice; else nil
	peers   []peer
	c       *core
	typ     *datatype.Type
	kernels [kernelCount]datatype.Kernel // by operator; nil where the type cannot be accumulated so
	unit    layout.Unit
	offset  int  // of the field in the window's element
	field   bool // made by Field
	derived bool // made by As or Field
}

func (w *Window[T]) view() *view {
	if w == nil {
		return nil
	}
	return &w.v
}

func (w *Window[T]) core() *core { return w.view().core() }

func (v *view) core() *core {
	if v == nil {
		return nil
	}
	return v.c
}

// Flavor says which constructor made a window.
type Flavor uint8

// The flavors.
const (
	FlavorCreate Flavor = iota + 1
	FlavorAllocate
	FlavorDynamic
	FlavorShared
)

// String returns the name of the constructor.
func (f Flavor) String() string {
	if f < FlavorCreate || f > FlavorShared {
		return "no window"
	}
	return [...]string{"Create", "Allocate", "CreateDynamic", "AllocateShared"}[f-FlavorCreate]
}

// Flavor returns which constructor made the window; 0 for a nil window.
func (w *Window[T]) Flavor() Flavor {
	if w.core() == nil {
		return 0
	}
	return w.v.c.flavor
}

// Rank returns the caller's rank, which is that in the window's communicator; -1 for a nil window.
func (w *Window[T]) Rank() int { return w.core().comm().Rank() }

// Size returns the number of ranks; 0 for a nil window.
func (w *Window[T]) Size() int { return w.core().comm().Size() }

// Translate returns the number in to of one of the window's ranks, if it is in both.
func (w *Window[T]) Translate(rank int, to *comm.Comm) (int, bool) {
	return w.core().comm().Translate(rank, to)
}

// Local returns this rank's part of the window. It is nil for a dynamic window, for a [Field], and
// after Free.
func (w *Window[T]) Local() []T {
	if c := w.core(); c != nil && !w.v.field {
		if m := c.self().mapping.Load(); m != nil {
			return datatype.Slice[T](m.mem)
		}
	}
	return nil
}

// Len returns the number of elements that a rank exposes. It is 0 for a dynamic window, and if
// there is no such rank. Of a part that is longer than this rank can count, it is math.MaxInt.
func (w *Window[T]) Len(rank int) int {
	if w == nil || uint(rank) >= uint(len(w.v.peers)) {
		return 0
	}
	return int(min(w.v.peers[rank].data.Size/uint64(w.v.unit.Stride), math.MaxInt))
}
