package window

import (
	"github.com/onesided/onesided/internal/datatype"
	"github.com/onesided/onesided/internal/sys"
	"github.com/onesided/onesided/internal/win"
	"github.com/onesided/onesided/rma"
)

// Accumulate sets each of the target's elements from disp on to itself op the element of src. It
// completes as [Window.Put] does.
//
// All accumulating calls are atomic for each element against each other, whichever window names its
// memory. Those from one origin to one element of one window take effect in order.
func (w *Window[T]) Accumulate(src []T, target, disp int, op rma.Op) error {
	if w != nil && len(src) == 1 && op != rma.NoOp {
		if m, kernel := w.v.Direct(target), w.v.Kernel(op); m != nil && kernel != nil {
			if e := datatype.At[T](m.Mem, disp); e != nil {
				s := m.Stripes.TryLock(uintptr(disp)*datatype.Size[T](), datatype.Size[T]())
				if s == nil {
					s = m.Stripes.LockElement(uintptr(disp)*datatype.Size[T](), datatype.Size[T]())
				}
				if s != nil && m.Confirm(s) {
					if op != rma.Sum || !datatype.Add64(w.v.Kind, e, &src[0]) {
						kernel(datatype.One(e), datatype.Bytes(src))
					}
					if s.Unlock(); m.Watched() {
						w.v.Alert(m, target, disp, 1)
					}
					return nil
				}
			}
		}
	}
	return errorOf(w.view().Accumulate("window.Accumulate", win.Accumulate, datatype.Bytes(src), len(src), target, disp, op))
}

// GetAccumulate is [Window.Accumulate], and also stores the elements' old values in dst, by the
// time that it is complete. dst and src have one length, and may be the same slice; with rma.NoOp,
// src is not looked at. The result comes first, unlike in MPI.
func (w *Window[T]) GetAccumulate(dst, src []T, target, disp int, op rma.Op) error {
	return errorOf(w.view().Run("window.GetAccumulate", win.Fetch, datatype.Bytes(dst), len(dst), datatype.Bytes(src), len(src), target, disp, op))
}

// AccumulateLayout is [Window.Accumulate] with the layouts of [Window.PutLayout].
func (w *Window[T]) AccumulateLayout(src []T, from rma.Layout, target, disp int, to rma.Layout, op rma.Op) error {
	return errorOf(w.view().Layout("window.AccumulateLayout", win.Accumulate, nil, rma.Layout{}, datatype.Bytes(src), from, target, disp, to, op))
}

// GetAccumulateLayout is [Window.GetAccumulate] on the elements that into picks in dst, from in src,
// and at at the target, from disp on.
func (w *Window[T]) GetAccumulateLayout(dst []T, into rma.Layout, src []T, from rma.Layout, target, disp int, at rma.Layout, op rma.Op) error {
	return errorOf(w.view().Layout("window.GetAccumulateLayout", win.Fetch, datatype.Bytes(dst), into, datatype.Bytes(src), from, target, disp, at, op))
}

// FetchAndOp sets one of the target's elements to itself op v, atomically, and returns what was
// there. It is complete at the target on return.
func (w *Window[T]) FetchAndOp(v T, target, disp int, op rma.Op) (T, error) {
	if w != nil {
		if m, kernel := w.v.Direct(target), w.v.Kernel(op); m != nil && kernel != nil {
			if e := datatype.At[T](m.Mem, disp); e != nil {
				s := m.Stripes.TryLock(uintptr(disp)*datatype.Size[T](), datatype.Size[T]())
				if s == nil {
					s = m.Stripes.LockElement(uintptr(disp)*datatype.Size[T](), datatype.Size[T]())
				}
				if s != nil && m.Confirm(s) {
					old := *e
					if op != rma.Sum || !datatype.Add64(w.v.Kind, e, &v) {
						kernel(datatype.One(e), datatype.Borrow(&v))
					}
					if s.Unlock(); m.Watched() {
						w.v.Alert(m, target, disp, 1)
					}
					if sys.DeferFence(); op == rma.NoOp {
						w.v.Polled()
					}
					return old, nil
				}
			}
		}
	}
	return w.fetchAndOp(v, target, disp, op)
}

func (w *Window[T]) fetchAndOp(v T, target, disp int, operator rma.Op) (old T, err error) {
	err = w.view().Value("window.FetchAndOp", win.Fetch, datatype.One(&v), nil, datatype.One(&old), target, disp, operator)
	return old, err
}

// FetchAndOpInto is [Window.FetchAndOp] as MPI has it: it does not wait, and *result is set by the
// next flush, unlock, Fence or Complete.
func (w *Window[T]) FetchAndOpInto(result *T, v T, target, disp int, op rma.Op) error {
	return w.view().ValueInto("window.FetchAndOpInto", win.Fetch, datatype.One(&v), nil, bytesOf(result), target, disp, op)
}

// CompareAndSwap sets one of the target's elements to new if it equals old, atomically, and returns
// what was there. It is complete at the target on return. T is an integer type or bool. The expected
// value comes first, unlike in MPI.
func (w *Window[T]) CompareAndSwap(old, new T, target, disp int) (T, error) {
	if w != nil {
		if m := w.v.Direct(target); m != nil && w.v.Kind.Comparable() {
			if e := datatype.At[T](m.Mem, disp); e != nil {
				s := m.Stripes.TryLock(uintptr(disp)*datatype.Size[T](), datatype.Size[T]())
				if s == nil {
					s = m.Stripes.LockElement(uintptr(disp)*datatype.Size[T](), datatype.Size[T]())
				}
				if s != nil && m.Confirm(s) {
					found := *e
					if datatype.Same(&found, &old) {
						*e = new
					}
					if s.Unlock(); m.Watched() {
						w.v.Alert(m, target, disp, 1)
					}
					sys.DeferFence()
					return found, nil
				}
			}
		}
	}
	return w.compareAndSwap(old, new, target, disp)
}

func (w *Window[T]) compareAndSwap(old, new T, target, disp int) (found T, err error) {
	err = w.view().Value("window.CompareAndSwap", win.Swap, datatype.One(&old), datatype.One(&new), datatype.One(&found), target, disp, 0)
	return found, err
}

// CompareAndSwapInto is [Window.CompareAndSwap] as MPI has it: it does not wait, and *result is set
// by the next flush, unlock, Fence or Complete.
func (w *Window[T]) CompareAndSwapInto(result *T, old, new T, target, disp int) error {
	return w.view().ValueInto("window.CompareAndSwapInto", win.Swap, datatype.One(&old), datatype.One(&new), bytesOf(result), target, disp, 0)
}

func bytesOf[T any](result *T) []byte {
	if result == nil {
		return nil
	}
	return datatype.One(result)
}
