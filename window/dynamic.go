package window

import "github.com/onesided/onesided/internal/datatype"

// Attach exposes mem in a dynamic window, and returns the displacement of its first element, which
// is positive and is no address. It is local. The window keeps mem alive until Detach or Free.
//
// All that an operation picks must be attached; a layout may pick from several regions. Parts of one array, such
// as a[:4] and a[4:], get displacements that lie as the parts do, so an operation can span neighbours. They are
// known by the end of their capacity, so do not clip that. Memory that is attached already is rma.ErrRange.
func (w *Window[T]) Attach(mem []T) (disp int, err error) {
	return w.view().Attach(datatype.Bytes(mem[:cap(mem)])[:len(datatype.Bytes(mem))])
}

// Detach undoes the Attach of the slice that began where mem does. Operations on it must be
// complete; later ones are rma.ErrRange, which may come from their flush.
func (w *Window[T]) Detach(mem []T) error { return w.view().Detach(datatype.Bytes(mem)) }
