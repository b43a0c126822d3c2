package win

import (
	"fmt"
	"math/bits"

	"github.com/onesided/onesided/internal/datatype/layout"
	"github.com/onesided/onesided/rma"
)

// check returns what is wrong with an operation, or else sets its offset.
func (v *View) check(o *operation, e *endpoint) error {
	if o.action >= Accumulate {
		if err := v.checkOperator(o); err != nil {
			return err
		}
	}
	if err := checkLayout("target's", &o.at, o.sends()); err != nil {
		return err
	}
	if o.sends() {
		if err := v.checkBuffer("source", o.src, &o.from, o.at.Count(), false); err != nil {
			return err
		}
	}
	if o.action.fetches() {
		if err := v.checkBuffer("result", o.dst, &o.into, o.at.Count(), true); err != nil {
			return err
		}
	}
	if o.notifies {
		if err := v.w.checkSlot(o.slot); err != nil {
			return err
		}
	}
	return v.checkRange(o, e)
}

func (v *View) checkOperator(o *operation) error {
	switch {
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

func checkLayout(whose string, l *layout.Layout, written bool) error {
	if _, ok := l.Run(); ok {
		return nil
	}
	if err := l.Err(); err != nil {
		return fmt.Errorf("%w: the %s %w", rma.ErrRange, whose, err)
	}
	if written && l.Overlaps() {
		return fmt.Errorf("%w: the %s layout would write an element twice", rma.ErrRange, whose)
	}
	return nil
}

func (v *View) checkBuffer(what string, buf []byte, l *layout.Layout, count int, written bool) error {
	switch err := checkLayout(what, l, written); {
	case err != nil:
		return err
	case l.Count() != count:
		return fmt.Errorf("%w: the %s has %d elements, and the target's side %d", rma.ErrRange, what, l.Count(), count)
	case !fits(uint64(l.Span()), v.unit.Size, uint64(len(buf))):
		return fmt.Errorf("%w: the %s layout spans %d elements of a slice of %d", rma.ErrRange, what, l.Span(), len(buf)/v.unit.Size)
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
	switch {
	case o.disp >= 0 && fits(uint64(o.disp)+uint64(o.at.Span()), v.unit.Stride, size):
		o.offset = uint64(o.disp)*uint64(v.unit.Stride) + uint64(v.offset)
		return nil
	case dynamic:
		return o.unattached()
	}
	return fmt.Errorf("%w: %d elements at offset %d of a window of %d", rma.ErrRange, o.at.Span(), o.disp, size/uint64(v.unit.Stride))
}

func (o *operation) unattached() error {
	return fmt.Errorf("%w: %d elements at offset %d are not within one attached region", rma.ErrRange, o.at.Span(), o.disp)
}
