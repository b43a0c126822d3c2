package win

import (
	"fmt"
	"math/bits"

	"github.com/onesided/onesided/internal/datatype/layout"
	"github.com/onesided/onesided/rma"
)

// check returns what is wrong with an operation, or else sets its offset. It cuts a layout that has more room
// than its data needs down to that; but a Fetch still reads all that it picks at the target.
func (v *View) check(o *operation, e *endpoint) error {
	if o.action >= Accumulate {
		if err := v.checkOperator(o); err != nil {
			return err
		}
	}
	if _, isRun := o.at.Run(); !isRun && (o.at.Err() != nil || o.sends() && o.at.Overlaps()) {
		return fmt.Errorf("%w: the target's %w", rma.ErrRange, o.at.Check(0, true))
	}
	if o.sends() {
		if err := v.checkBuffer("source", o.src, &o.from, false); err != nil {
			return err
		}
		if o.from.Count() > o.at.Count() {
			return o.unequal("source", &o.from)
		}
	}
	if o.action.fetches() {
		if err := v.checkBuffer("result", o.dst, &o.into, true); err != nil {
			return err
		}
		if o.into.Count() < o.at.Count() {
			return o.unequal("result", &o.into)
		} else if o.into.Count() > o.at.Count() {
			o.into = o.into.Prefix(o.at.Count())
		}
	}
	if o.notifies {
		if err := v.w.checkSlot(o.slot); err != nil {
			return err
		}
	}
	err := v.checkRange(o, e)
	if !o.action.fetches() && o.from.Count() < o.at.Count() {
		o.at = o.at.Prefix(o.from.Count())
	}
	return err
}

func (o *operation) unequal(what string, l *layout.Layout) error {
	return fmt.Errorf("%w: the %s has %d elements, and the target's side %d", rma.ErrRange, what, l.Count(), o.at.Count())
}

func (v *View) checkOperator(o *operation) error {
	switch {
	case v.parts != nil && o.action != Swap:
		for i := range v.parts {
			if err := v.parts[i].checkOperator(o); err != nil {
				return err
			}
		}
		return nil
	case o.action == Swap && !v.typ.Kind.Comparable():
		return fmt.Errorf("%w: compare-and-swap takes integers and bools, not %v", rma.ErrType, v.typ)
	case o.action == Swap:
		return nil
	case o.action == Accumulate && o.operator == rma.NoOp:
		return fmt.Errorf("%w: NoOp is only for the calls that fetch", rma.ErrArg)
	case v.Kernel(o.operator) != nil:
		return nil
	}
	if _, err := v.typ.Kernel(o.operator); err != nil {
		return err
	}
	return v.tooLarge("accumulated")
}

func (v *View) tooLarge(how string) error {
	return fmt.Errorf("%w: %v has %d bytes, and an element of more than %d cannot be %s",
		rma.ErrUnsupported, v.typ, v.typ.Size, maxElement, how)
}

func (v *View) checkBuffer(what string, buf []byte, l *layout.Layout, written bool) error {
	if _, isRun := l.Run(); isRun && fits(uint64(l.Span()), v.unit.Size, uint64(len(buf))) {
		return nil
	}
	if err := l.Check(len(buf)/v.unit.Size, written); err != nil {
		return fmt.Errorf("%w: the %s %w", rma.ErrRange, what, err)
	}
	return nil
}

// fits reports whether n*size <= limit.
func fits(n uint64, size int, limit uint64) bool {
	hi, lo := bits.Mul64(n, uint64(size))
	return hi == 0 && lo <= limit
}

func (v *View) checkRange(o *operation, e *endpoint) error {
	size, dynamic := e.data.Size, v.w.flavor == FlavorDynamic
	if dynamic {
		size = maxOffset
	}
	lowest := o.disp + o.at.Shift()
	switch {
	case o.disp >= 0 && lowest >= 0 && fits(uint64(lowest)+uint64(o.at.Span()), v.unit.Stride, size):
		o.offset = uint64(lowest)*uint64(v.unit.Stride) + uint64(v.offset)
		return nil
	case dynamic:
		return o.unattached()
	}
	return fmt.Errorf("%w: %d elements at offset %d of a window of %d", rma.ErrRange, o.at.Span(), lowest, size/uint64(v.unit.Stride))
}

func (o *operation) unattached() error {
	return fmt.Errorf("%w: %d elements at offset %d are not all attached", rma.ErrRange, o.at.Span(), o.disp+o.at.Shift())
}
