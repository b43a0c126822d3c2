package window

import (
	"github.com/onesided/onesided/internal/datatype"
	"github.com/onesided/onesided/internal/sys"
	"github.com/onesided/onesided/internal/win"
	"github.com/onesided/onesided/rma"
)

// Put copies src to the target's elements from disp on. It is complete at the next flush, unlock,
// Fence or Complete; until then src must not change.
func (w *Window[T]) Put(src []T, target, disp int) error {
	if w != nil && len(src) == 1 {
		if m := w.v.Direct(target); m != nil {
			if e := datatype.At[T](m.Stores, disp); e != nil {
				*e = src[0]
				return nil
			}
		}
	}
	return w.view().Put(datatype.Bytes(src), len(src), target, disp)
}

// PutValue is [Window.Put] of one element.
func (w *Window[T]) PutValue(v T, target, disp int) error {
	if w != nil {
		if m := w.v.Direct(target); m != nil {
			if e := datatype.At[T](m.Stores, disp); e != nil {
				*e = v
				return nil
			}
		}
	}
	return w.putValue(v, target, disp)
}

// putValue and its like keep the address of a value out of the fast path, which has it in a register.
func (w *Window[T]) putValue(v T, target, disp int) error {
	return w.view().PutValue(datatype.One(&v), target, disp)
}

// Get copies the target's elements from disp on to dst. It is complete at the next flush, unlock,
// Fence or Complete; until then dst must not be touched.
func (w *Window[T]) Get(dst []T, target, disp int) error {
	if w != nil && len(dst) == 1 {
		if m := w.v.Direct(target); m != nil {
			if e := datatype.At[T](m.Mem, disp); e != nil {
				sys.RunDeferredFence()
				if dst[0] = *e; m.Valid() {
					return nil
				}
			}
		}
	}
	return errorOf(w.view().Get("window.Get", win.Get, datatype.Bytes(dst), len(dst), target, disp))
}

// GetValue returns one of the target's elements, and is complete on return. It is not atomic: for
// that, use [Window.FetchAndOp] with rma.NoOp.
func (w *Window[T]) GetValue(target, disp int) (T, error) {
	if w != nil {
		if m := w.v.Direct(target); m != nil {
			if e := datatype.At[T](m.Mem, disp); e != nil {
				sys.RunDeferredFence()
				if v := *e; m.Valid() {
					return v, nil
				}
			}
		}
	}
	return w.getValue(target, disp)
}

func (w *Window[T]) getValue(target, disp int) (v T, err error) {
	err = w.view().Value("window.GetValue", win.Get, nil, nil, datatype.One(&v), target, disp, 0)
	return v, err
}

// PutLayout is [Window.Put] of the elements that from picks in src, to those that to picks from disp
// on. The layout travels as a description, with the data, in one transfer.
func (w *Window[T]) PutLayout(src []T, from rma.Layout, target, disp int, to rma.Layout) error {
	return errorOf(w.view().Layout("window.PutLayout", win.Put, nil, rma.Layout{}, datatype.Bytes(src), from, target, disp, to, 0))
}

// GetLayout is [Window.Get] of the elements that from picks from disp on, to those that to picks in dst.
func (w *Window[T]) GetLayout(dst []T, to rma.Layout, target, disp int, from rma.Layout) error {
	return errorOf(w.view().Layout("window.GetLayout", win.Get, datatype.Bytes(dst), to, nil, rma.Layout{}, target, disp, from, 0))
}
