package window

import (
	"github.com/onesided/onesided/internal/datatype"
	"github.com/onesided/onesided/internal/datatype/layout"
	"github.com/onesided/onesided/internal/sys"
	"github.com/onesided/onesided/rma"
)

// Accumulate sets each of the target's elements from disp on to itself op the element of src. It
// completes as [Window.Put] does.
//
// All accumulating calls are atomic for each element against each other, and those from one origin
// to one element take effect in order.
func (w *Window[T]) Accumulate(src []T, target, disp int, op rma.Op) error {
	if w != nil && len(src) == 1 && op != rma.NoOp {
		if m, kernel := w.v.direct(target), w.v.kernel(op); m != nil && kernel != nil {
			if e := datatype.At[T](m.mem, disp); e != nil {
				if s := m.seize(uintptr(disp)*datatype.Size[T](), datatype.Size[T](), w.v.c.holder); s != nil {
					if op != rma.Sum || !datatype.Add64(w.v.typ.Kind, e, &src[0]) {
						kernel(datatype.One(e), datatype.Bytes(src))
					}
					s.release()
					return nil
				}
			}
		}
	}
	return w.accumulate(src, target, disp, op)
}

func (w *Window[T]) accumulate(src []T, target, disp int, operator rma.Op) error {
	return w.view().start(&operation{
		name: "window.Accumulate", action: actAccumulate, operator: operator, src: datatype.Bytes(src), from: run(src),
		target: target, disp: disp, at: run(src),
	})
}

// GetAccumulate is [Window.Accumulate], and also stores the elements' old values in dst, by the
// time that it is complete. dst and src have one length, and may be the same slice; with rma.NoOp,
// src is not looked at. The result comes first, unlike in MPI.
func (w *Window[T]) GetAccumulate(dst, src []T, target, disp int, op rma.Op) error {
	return w.view().start(&operation{
		name: "window.GetAccumulate", action: actFetch, operator: op, dst: datatype.Bytes(dst), into: run(dst),
		src: datatype.Bytes(src), from: run(src), target: target, disp: disp, at: run(dst),
	})
}

// AccumulateLayout is [Window.Accumulate] with the layouts of [Window.PutLayout].
func (w *Window[T]) AccumulateLayout(src []T, from rma.Layout, target, disp int, to rma.Layout, op rma.Op) error {
	return w.view().start(&operation{
		name: "window.AccumulateLayout", action: actAccumulate, operator: op, src: datatype.Bytes(src), from: layout.Layout(from),
		target: target, disp: disp, at: layout.Layout(to),
	})
}

// GetAccumulateLayout is [Window.GetAccumulate] on the elements that into picks in dst, from in src,
// and at at the target, from disp on.
func (w *Window[T]) GetAccumulateLayout(dst []T, into rma.Layout, src []T, from rma.Layout, target, disp int, at rma.Layout, op rma.Op) error {
	return w.view().start(&operation{
		name: "window.GetAccumulateLayout", action: actFetch, operator: op, dst: datatype.Bytes(dst), into: layout.Layout(into),
		src: datatype.Bytes(src), from: layout.Layout(from), target: target, disp: disp, at: layout.Layout(at),
	})
}

// FetchAndOp sets one of the target's elements to itself op v, atomically, and returns what was
// there. It is complete at the target on return.
func (w *Window[T]) FetchAndOp(v T, target, disp int, op rma.Op) (T, error) {
	if w != nil {
		if m, kernel := w.v.direct(target), w.v.kernel(op); m != nil && kernel != nil {
			if e := datatype.At[T](m.mem, disp); e != nil {
				if s := m.seize(uintptr(disp)*datatype.Size[T](), datatype.Size[T](), w.v.c.holder); s != nil {
					old := *e
					if op != rma.Sum || !datatype.Add64(w.v.typ.Kind, e, &v) {
						kernel(datatype.One(e), datatype.Borrow(&v))
					}
					s.release()
					sys.DeferFence()
					return old, nil
				}
			}
		}
	}
	return w.fetchAndOp(v, target, disp, op)
}

func (w *Window[T]) fetchAndOp(v T, target, disp int, operator rma.Op) (old T, err error) {
	o := operation{name: "window.FetchAndOp", action: actFetch, operator: operator, target: target, disp: disp}
	err = w.view().startValue(&o, datatype.One(&v), nil, datatype.One(&old))
	return old, err
}

// FetchAndOpInto is [Window.FetchAndOp] as MPI has it: it does not wait, and *result is set by the
// next flush, unlock, Fence or Complete.
func (w *Window[T]) FetchAndOpInto(result *T, v T, target, disp int, op rma.Op) error {
	o := operation{name: "window.FetchAndOpInto", action: actFetch, operator: op, target: target, disp: disp}
	return startInto(w, &o, result, datatype.One(&v), nil)
}

// CompareAndSwap sets one of the target's elements to new if it equals old, atomically, and returns
// what was there. It is complete at the target on return. T is an integer type or bool. The expected
// value comes first, unlike in MPI.
func (w *Window[T]) CompareAndSwap(old, new T, target, disp int) (T, error) {
	if w != nil {
		if m := w.v.direct(target); m != nil && w.v.typ.Kind.Comparable() {
			if e := datatype.At[T](m.mem, disp); e != nil {
				if s := m.seize(uintptr(disp)*datatype.Size[T](), datatype.Size[T](), w.v.c.holder); s != nil {
					found := *e
					if datatype.Same(&found, &old) {
						*e = new
					}
					s.release()
					sys.DeferFence()
					return found, nil
				}
			}
		}
	}
	return w.compareAndSwap(old, new, target, disp)
}

func (w *Window[T]) compareAndSwap(old, new T, target, disp int) (found T, err error) {
	o := operation{name: "window.CompareAndSwap", action: actSwap, target: target, disp: disp}
	err = w.view().startValue(&o, datatype.One(&old), datatype.One(&new), datatype.One(&found))
	return found, err
}

// CompareAndSwapInto is [Window.CompareAndSwap] as MPI has it: it does not wait, and *result is set
// by the next flush, unlock, Fence or Complete.
func (w *Window[T]) CompareAndSwapInto(result *T, old, new T, target, disp int) error {
	o := operation{name: "window.CompareAndSwapInto", action: actSwap, target: target, disp: disp}
	return startInto(w, &o, result, datatype.One(&old), datatype.One(&new))
}
