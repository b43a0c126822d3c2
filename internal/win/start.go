package win

import (
	"fmt"

	"github.com/onesided/onesided/internal/datatype"
	"github.com/onesided/onesided/internal/datatype/bulk"
	"github.com/onesided/onesided/internal/datatype/layout"
	"github.com/onesided/onesided/internal/sys"
	"github.com/onesided/onesided/rma"
)

// The entry points of the operations. The typed layer has tried the fast path for one element.

// longestUnguarded is the longest copy that need not enter the group; see Mapping.
const longestUnguarded = 64 << 10

// reach returns n of a target's elements, if an operation may simply load and store them.
// Where it returns nil, the general path has more to do, or to say.
func (v *View) reach(target, disp, n int) (*Mapping, []byte) {
	if v == nil || uint(target) >= uint(len(v.fast)) {
		return nil, nil
	}
	e, size := &v.fast[target], v.unit.Size
	if m := e.ready.Load(); m != nil && disp >= 0 && fits(uint64(disp)+uint64(n), size, uint64(len(m.Mem))) &&
		(e.access()&epochOpen != 0 || v.w.opens(e)) {
		return m, m.Mem[disp*size:][:n*size]
	}
	return nil, nil
}

// putDirect is the short way for a put. It reports false, having done nothing, if there is none.
func (v *View) putDirect(src []byte, n, target, disp int) bool {
	m, mem := v.reach(target, disp, n)
	switch {
	case m == nil:
		return v.append(src, target, disp)
	case m.Stores != nil && len(src) <= longestUnguarded:
		bulk.Copy(mem, src)
	case v.w.g.Enter() != nil:
		return false
	default:
		bulk.Copy(mem, src)
		v.w.g.Exit()
	}
	return true
}

// Put is window.Window.Put of n elements.
func (v *View) Put(src []byte, n, target, disp int) error {
	if v.putDirect(src, n, target, disp) {
		return nil
	}
	_, err := v.Run("window.Put", Put, nil, 0, src, n, target, disp, 0)
	return err
}

// PutValue is window.Window.PutValue.
func (v *View) PutValue(src []byte, target, disp int) error {
	if v.putDirect(src, 1, target, disp) {
		return nil
	}
	return v.Value("window.PutValue", Put, src, nil, nil, target, disp, 0)
}

// PutNotify is window.Window.PutNotify of n elements.
func (v *View) PutNotify(src []byte, n, target, disp, slot int) error {
	all := layout.Contiguous(n)
	return v.start(&operation{
		name: "window.PutNotify", action: Put, src: src, from: all, target: target, disp: disp, at: all, notifies: true, slot: slot,
	})
}

// Get is window.Window.Get of n elements; or RGet, with that name and Request in the action.
func (v *View) Get(name string, a Action, dst []byte, n, target, disp int) (*rma.Request, error) {
	if m, mem := v.reach(target, disp, n); m != nil {
		sys.RunDeferredFence()
		if bulk.Copy(dst, mem); m.Valid() {
			return Finished, nil
		}
	} else if r, ok := v.appendOther(name, a, 0, dst, target, disp); ok {
		return (*rma.Request)(r), nil
	}
	return v.Run(name, a, dst, n, nil, 0, target, disp, 0)
}

// RPut is window.Window.RPut of n elements.
func (v *View) RPut(src []byte, n, target, disp int) (*rma.Request, error) {
	if v.putDirect(src, n, target, disp) {
		return Finished, nil
	}
	return v.Run("window.RPut", Put|Request, nil, 0, src, n, target, disp, 0)
}

// Accumulate is window.Window.Accumulate of n elements; or RAccumulate, as for Get.
func (v *View) Accumulate(name string, a Action, src []byte, n, target, disp int, op rma.Op) (*rma.Request, error) {
	if v != nil && op != rma.NoOp && v.Kernel(op) != nil {
		if m, mem := v.reach(target, disp, n); m == nil {
			if _, ok := v.appendOther(name, a, op, src, target, disp); ok {
				return Finished, nil
			}
		} else if at := disp * v.unit.Size; n > 0 && len(src) <= longestHold && !datatype.Overlap(src, mem) {
			m.Stripes.Lock(at, len(src))
			valid := m.Valid() // as in Mapping.Confirm
			if valid {
				v.kernels[op](mem, src)
			}
			if m.Stripes.Unlock(at, len(src)); valid {
				if m.Watched() {
					v.Alert(m, target, disp, n)
				}
				return Finished, nil
			}
		}
	}
	return v.Run(name, a, nil, 0, src, n, target, disp, op)
}

// Run makes the call op on consecutive elements. dst and src have so many of them.
func (v *View) Run(op string, a Action, dst []byte, into int, src []byte, from, target, disp int, operator rma.Op) (*rma.Request, error) {
	o := operation{
		name: op, action: a &^ Request, tracked: a&Request != 0, operator: operator, target: target, disp: disp,
		dst: dst, into: layout.Contiguous(into), src: src, from: layout.Contiguous(from),
	}
	if o.at = o.from; o.action.fetches() && (into < from || !o.sends()) {
		o.at = o.into
	} else if o.action.fetches() && into > from { // without layouts, that is a mistake
		o.from, o.at = o.into, o.into
	}
	return v.track(&o)
}

// Layout makes the call op on the elements that layouts pick.
func (v *View) Layout(op string, a Action, dst []byte, into rma.Layout, src []byte, from rma.Layout, target, disp int, at rma.Layout, operator rma.Op) (*rma.Request, error) {
	return v.track(&operation{
		name: op, action: a &^ Request, tracked: a&Request != 0, operator: operator, target: target, disp: disp,
		dst: dst, into: layout.Layout(into), src: src, from: layout.Layout(from), at: layout.Layout(at),
	})
}

// Finished is the request of a call that is complete on return. It is not nil, which rma.WaitAny
// would skip.
var Finished = new(rma.Request)

func (v *View) track(o *operation) (*rma.Request, error) {
	switch err := v.start(o); {
	case err != nil:
		return nil, err
	case o.request == nil:
		return Finished, nil
	}
	return (*rma.Request)(o.request), nil
}

// Value makes the call op on one element. It waits for what that fetches, and copies it to result.
func (v *View) Value(op string, a Action, first, second, result []byte, target, disp int, operator rma.Op) error {
	return v.startValue(&operation{name: op, action: a, operator: operator, target: target, disp: disp}, first, second, result)
}

// ValueInto is Value for a result that arrives by the next flush.
func (v *View) ValueInto(op string, a Action, first, second, result []byte, target, disp int, operator rma.Op) error {
	if result == nil {
		return v.Window().group().Begin(op, target).End(0, fmt.Errorf("%w: nil result", rma.ErrArg))
	}
	return v.startValue(&operation{name: op, action: a, operator: operator, dst: result, target: target, disp: disp}, first, second, nil)
}

// startValue passes the operands and the result through a buffer, so that they never escape to the heap.
func (v *View) startValue(o *operation, first, second, result []byte) error {
	at := roundUp(len(first)+len(second), 8)
	b := getBuffer(at + len(result))
	one := layout.Contiguous(1)
	o.from, o.into, o.at, o.borrowed = one, one, one, true
	o.src = append(append(b.bytes[:0], first...), second...)
	if result != nil {
		o.dst, o.awaited = b.bytes[at:][:len(result)], b
		clear(o.dst) // what ProcNull gives
	}
	err := v.start(o)
	if err == nil {
		copy(result, o.dst)
	}
	b.release()
	return err
}
