package window

import (
	"github.com/onesided/onesided/internal/datatype"
	"github.com/onesided/onesided/internal/datatype/layout"
	"github.com/onesided/onesided/rma"
)

// finished is the request of a call that is complete on return. It is not nil, which rma.WaitAny
// would skip.
var finished = new(rma.Request)

func (v *view) track(o *operation) (*rma.Request, error) {
	o.tracked = true
	switch err := v.start(o); {
	case err != nil:
		return nil, err
	case o.request == nil:
		return finished, nil
	}
	return (*rma.Request)(o.request), nil
}

// RPut is [Window.Put] with a request, which is done when the operation is complete locally. A
// request may outlive its epoch, and works in any kind of epoch.
func (w *Window[T]) RPut(src []T, target, disp int) (*rma.Request, error) {
	return w.view().track(&operation{
		name: "window.RPut", action: actPut, src: datatype.Bytes(src), from: run(src), target: target, disp: disp, at: run(src),
	})
}

// RGet is [Window.Get] with a request, which is done when dst holds the data.
func (w *Window[T]) RGet(dst []T, target, disp int) (*rma.Request, error) {
	return w.view().track(&operation{
		name: "window.RGet", action: actGet, dst: datatype.Bytes(dst), into: run(dst), target: target, disp: disp, at: run(dst),
	})
}

// RAccumulate is [Window.Accumulate] with a request, which is done when src may change.
func (w *Window[T]) RAccumulate(src []T, target, disp int, op rma.Op) (*rma.Request, error) {
	return w.view().track(&operation{
		name: "window.RAccumulate", action: actAccumulate, operator: op, src: datatype.Bytes(src), from: run(src),
		target: target, disp: disp, at: run(src),
	})
}

// RGetAccumulate is [Window.GetAccumulate] with a request, which is done when dst holds the old values.
func (w *Window[T]) RGetAccumulate(dst, src []T, target, disp int, op rma.Op) (*rma.Request, error) {
	return w.view().track(&operation{
		name: "window.RGetAccumulate", action: actFetch, operator: op, dst: datatype.Bytes(dst), into: run(dst),
		src: datatype.Bytes(src), from: run(src), target: target, disp: disp, at: run(dst),
	})
}

// RPutLayout is [Window.PutLayout] with the request of [Window.RPut].
func (w *Window[T]) RPutLayout(src []T, from rma.Layout, target, disp int, to rma.Layout) (*rma.Request, error) {
	return w.view().track(&operation{
		name: "window.RPutLayout", action: actPut, src: datatype.Bytes(src), from: layout.Layout(from),
		target: target, disp: disp, at: layout.Layout(to),
	})
}

// RGetLayout is [Window.GetLayout] with the request of [Window.RGet].
func (w *Window[T]) RGetLayout(dst []T, to rma.Layout, target, disp int, from rma.Layout) (*rma.Request, error) {
	return w.view().track(&operation{
		name: "window.RGetLayout", action: actGet, dst: datatype.Bytes(dst), into: layout.Layout(to),
		target: target, disp: disp, at: layout.Layout(from),
	})
}

// RAccumulateLayout is [Window.AccumulateLayout] with the request of [Window.RAccumulate].
func (w *Window[T]) RAccumulateLayout(src []T, from rma.Layout, target, disp int, to rma.Layout, op rma.Op) (*rma.Request, error) {
	return w.view().track(&operation{
		name: "window.RAccumulateLayout", action: actAccumulate, operator: op, src: datatype.Bytes(src), from: layout.Layout(from),
		target: target, disp: disp, at: layout.Layout(to),
	})
}

// RGetAccumulateLayout is [Window.GetAccumulateLayout] with the request of [Window.RGetAccumulate].
func (w *Window[T]) RGetAccumulateLayout(dst []T, into rma.Layout, src []T, from rma.Layout, target, disp int, at rma.Layout, op rma.Op) (*rma.Request, error) {
	return w.view().track(&operation{
		name: "window.RGetAccumulateLayout", action: actFetch, operator: op, dst: datatype.Bytes(dst), into: layout.Layout(into),
		src: datatype.Bytes(src), from: layout.Layout(from), target: target, disp: disp, at: layout.Layout(at),
	})
}
