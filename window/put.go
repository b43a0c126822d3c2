package window

import (
	"github.com/onesided/onesided/internal/datatype"
	"github.com/onesided/onesided/internal/datatype/bulk"
	"github.com/onesided/onesided/internal/datatype/layout"
	"github.com/onesided/onesided/internal/sys"
	"github.com/onesided/onesided/rma"
)

// reach returns n of a target's elements, if an operation may simply load and store them. It may
// wait for the target's Post. Where it returns nil, the general path has more to do, or to say.
func (w *Window[T]) reach(target, disp, n int) []T {
	if w == nil || uint(target) >= uint(len(w.v.fast)) {
		return nil
	}
	p := &w.v.fast[target]
	if m := p.ready.Load(); m != nil {
		mem := datatype.Slice[T](m.mem)
		if uint(disp) <= uint(len(mem)) && n <= len(mem)-disp && (p.access()&gateOpen != 0 || w.v.c.admit(p) == nil) {
			return mem[disp:][:n]
		}
	}
	return nil
}

// Put copies src to the target's elements from disp on. It is complete at the next flush, unlock,
// Fence or Complete; until then src must not change.
func (w *Window[T]) Put(src []T, target, disp int) error {
	if w != nil && len(src) == 1 {
		if m := w.v.direct(target); m != nil {
			if e := datatype.At[T](m.mem, disp); e != nil {
				*e = src[0]
				return nil
			}
		}
	}
	return w.put(src, target, disp)
}

func (w *Window[T]) put(src []T, target, disp int) error {
	if mem := w.reach(target, disp, len(src)); mem != nil {
		bulk.Copy(datatype.Bytes(mem), datatype.Bytes(src))
		return nil
	}
	if w.view().append(datatype.Bytes(src), target, disp) {
		return nil
	}
	return w.view().start(&operation{
		name: "window.Put", action: actPut, src: datatype.Bytes(src), from: run(src), target: target, disp: disp, at: run(src),
	})
}

// PutValue is [Window.Put] of one element.
func (w *Window[T]) PutValue(v T, target, disp int) error {
	if w != nil {
		if m := w.v.direct(target); m != nil {
			if e := datatype.At[T](m.mem, disp); e != nil {
				*e = v
				return nil
			}
		}
	}
	return w.putValue(v, target, disp)
}

func (w *Window[T]) putValue(v T, target, disp int) error {
	if mem := w.reach(target, disp, 1); mem != nil {
		mem[0] = v
		return nil
	}
	if w.view().append(datatype.One(&v), target, disp) {
		return nil
	}
	o := operation{name: "window.PutValue", action: actPut, target: target, disp: disp}
	return w.view().startValue(&o, datatype.One(&v), nil, nil)
}

// Get copies the target's elements from disp on to dst. It is complete at the next flush, unlock,
// Fence or Complete; until then dst must not be touched.
func (w *Window[T]) Get(dst []T, target, disp int) error {
	if w != nil && len(dst) == 1 {
		if m := w.v.direct(target); m != nil {
			if e := datatype.At[T](m.mem, disp); e != nil {
				sys.RunDeferredFence()
				dst[0] = *e
				return nil
			}
		}
	}
	return w.get(dst, target, disp)
}

func (w *Window[T]) get(dst []T, target, disp int) error {
	if mem := w.reach(target, disp, len(dst)); mem != nil {
		sys.RunDeferredFence()
		bulk.Copy(datatype.Bytes(dst), datatype.Bytes(mem))
		return nil
	}
	return w.view().start(&operation{
		name: "window.Get", action: actGet, dst: datatype.Bytes(dst), into: run(dst), target: target, disp: disp, at: run(dst),
	})
}

// GetValue returns one of the target's elements, and is complete on return. It is not atomic: for
// that, use [Window.FetchAndOp] with rma.NoOp.
func (w *Window[T]) GetValue(target, disp int) (T, error) {
	if w != nil {
		if m := w.v.direct(target); m != nil {
			if e := datatype.At[T](m.mem, disp); e != nil {
				sys.RunDeferredFence()
				return *e, nil
			}
		}
	}
	return w.getValue(target, disp)
}

func (w *Window[T]) getValue(target, disp int) (v T, err error) {
	o := operation{name: "window.GetValue", action: actGet, target: target, disp: disp}
	err = w.view().startValue(&o, nil, nil, datatype.One(&v))
	return v, err
}

// PutLayout is [Window.Put] of the elements that from picks in src, to those that to picks from disp
// on. The layout travels as a description, with the data, in one transfer.
func (w *Window[T]) PutLayout(src []T, from rma.Layout, target, disp int, to rma.Layout) error {
	return w.view().start(&operation{
		name: "window.PutLayout", action: actPut, src: datatype.Bytes(src), from: layout.Layout(from),
		target: target, disp: disp, at: layout.Layout(to),
	})
}

// GetLayout is [Window.Get] of the elements that from picks from disp on, to those that to picks in dst.
func (w *Window[T]) GetLayout(dst []T, to rma.Layout, target, disp int, from rma.Layout) error {
	return w.view().start(&operation{
		name: "window.GetLayout", action: actGet, dst: datatype.Bytes(dst), into: layout.Layout(to),
		target: target, disp: disp, at: layout.Layout(from),
	})
}
