package window

import (
	"github.com/onesided/onesided/internal/datatype"
	"github.com/onesided/onesided/internal/sys"
	"github.com/onesided/onesided/internal/win"
	"github.com/onesided/onesided/rma"
)

// RPut is [Window.Put] with a request, which is done when the operation is complete locally. A
// request may outlive its epoch, and works in any kind of epoch.
func (w *Window[T]) RPut(src []T, target, disp int) (*rma.Request, error) {
	return w.view().RPut(datatype.Bytes(src), len(src), target, disp)
}

// RGet is [Window.Get] with a request, which is done when dst holds the data.
func (w *Window[T]) RGet(dst []T, target, disp int) (*rma.Request, error) {
	if w != nil && len(dst) == 1 {
		if m := w.v.Direct(target); m != nil {
			if e := datatype.At[T](m.Mem, disp); e != nil {
				sys.RunDeferredFence()
				if dst[0] = *e; m.Valid() {
					return win.Finished, nil
				}
			}
		}
	}
	return w.view().Get("window.RGet", win.Get|win.Request, datatype.Bytes(dst), len(dst), target, disp)
}

// RAccumulate is [Window.Accumulate] with a request, which is done when src may change.
func (w *Window[T]) RAccumulate(src []T, target, disp int, op rma.Op) (*rma.Request, error) {
	return w.view().Accumulate("window.RAccumulate", win.Accumulate|win.Request, datatype.Bytes(src), len(src), target, disp, op)
}

// RGetAccumulate is [Window.GetAccumulate] with a request, which is done when dst holds the old values.
func (w *Window[T]) RGetAccumulate(dst, src []T, target, disp int, op rma.Op) (*rma.Request, error) {
	return w.view().Run("window.RGetAccumulate", win.Fetch|win.Request, datatype.Bytes(dst), len(dst), datatype.Bytes(src), len(src), target, disp, op)
}

// RPutLayout is [Window.PutLayout] with the request of [Window.RPut].
func (w *Window[T]) RPutLayout(src []T, from rma.Layout, target, disp int, to rma.Layout) (*rma.Request, error) {
	return w.view().Layout("window.RPutLayout", win.Put|win.Request, nil, rma.Layout{}, datatype.Bytes(src), from, target, disp, to, 0)
}

// RGetLayout is [Window.GetLayout] with the request of [Window.RGet].
func (w *Window[T]) RGetLayout(dst []T, to rma.Layout, target, disp int, from rma.Layout) (*rma.Request, error) {
	return w.view().Layout("window.RGetLayout", win.Get|win.Request, datatype.Bytes(dst), to, nil, rma.Layout{}, target, disp, from, 0)
}

// RAccumulateLayout is [Window.AccumulateLayout] with the request of [Window.RAccumulate].
func (w *Window[T]) RAccumulateLayout(src []T, from rma.Layout, target, disp int, to rma.Layout, op rma.Op) (*rma.Request, error) {
	return w.view().Layout("window.RAccumulateLayout", win.Accumulate|win.Request, nil, rma.Layout{}, datatype.Bytes(src), from, target, disp, to, op)
}

// RGetAccumulateLayout is [Window.GetAccumulateLayout] with the request of [Window.RGetAccumulate].
func (w *Window[T]) RGetAccumulateLayout(dst []T, into rma.Layout, src []T, from rma.Layout, target, disp int, at rma.Layout, op rma.Op) (*rma.Request, error) {
	return w.view().Layout("window.RGetAccumulateLayout", win.Fetch|win.Request, datatype.Bytes(dst), into, datatype.Bytes(src), from, target, disp, at, op)
}

func errorOf(_ *rma.Request, err error) error { return err }

// RFlush is [Window.Flush] with a request, so that its wait can have a deadline. The flush goes on after that,
// and the errors that it finds are the request's alone.
func (w *Window[T]) RFlush(target int) (*rma.Request, error) { return w.view().RFlush(target) }
