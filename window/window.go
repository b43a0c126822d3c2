package window

import (
	"github.com/onesided/onesided/comm"
	"github.com/onesided/onesided/internal/datatype"
	"github.com/onesided/onesided/internal/win"
)

// Window is the memory that the ranks of a communicator expose to each other, as elements of T.
type Window[T any] struct {
	_ [0]*T // so that no conversion turns it into a window of another type
	v win.View
}

func (w *Window[T]) view() *win.View {
	if w == nil {
		return nil
	}
	return &w.v
}

func (w *Window[T]) core() *win.Window { return w.view().Window() }
func (w *Window[T]) comm() *comm.Comm  { return (*comm.Comm)(w.core().Comm()) }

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
func (f Flavor) String() string { return win.Flavor(f).String() }

// Flavor returns which constructor made the window; 0 for a nil window.
func (w *Window[T]) Flavor() Flavor {
	return Flavor(w.core().Flavor())
}

// Rank returns the caller's rank, which is that in the window's communicator; -1 for a nil window.
func (w *Window[T]) Rank() int { return w.comm().Rank() }

// Size returns the number of ranks; 0 for a nil window.
func (w *Window[T]) Size() int { return w.comm().Size() }

// Translate returns the number in to of one of the window's ranks, if it is in both.
func (w *Window[T]) Translate(rank int, to *comm.Comm) (int, bool) {
	return w.comm().Translate(rank, to)
}

// Local returns this rank's part of the window. It is nil for a dynamic window, for a [Field], and
// after Free.
func (w *Window[T]) Local() []T {
	return datatype.Slice[T](w.view().Local())
}

// Len returns the number of elements that a rank exposes. It is 0 for a dynamic window, and if
// there is no such rank. Of a part that is longer than this rank can count, it is math.MaxInt.
func (w *Window[T]) Len(rank int) int {
	return w.view().Len(rank)
}
