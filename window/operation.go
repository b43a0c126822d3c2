package window

import (
	"fmt"
	"math/bits"

	"github.com/onesided/onesided/internal/elem"
	"github.com/onesided/onesided/internal/host"
	"github.com/onesided/onesided/internal/layout"
	"github.com/onesided/onesided/internal/request"
	"github.com/onesided/onesided/rma"
)

const kernelCount = rma.NoOp + 1

// An operation is any call that reads or writes a window, off the fast path.
type operation struct {
	name     string
	action   action
	operator rma.Op
	src, dst []byte
	from     layout.Layout // picks from src
	into     layout.Layout // picks from dst
	at       layout.Layout // picks at the target, from disp on
	target   int
	disp     int
	offset   uint64 // of disp, in bytes

	notifies bool
	slot     int
	borrowed bool           // src is the caller's again on return
	awaited  *buffer        // if not nil it holds dst, and the call returns only with the result
	tracked  bool           // the caller wants a request
	request  *request.State // nil unless the operation is tracked and pending
}

func run[T any](s []T) layout.Layout { return layout.Contiguous(len(s)) }

// start makes the call that o describes.
func (v *view) start(o *operation) error {
	c := v.core()
	call := c.begin(o.name, o.target)
	p, err := c.peer(o.target)
	if p == nil {
		return call.End(0, err)
	}
	if err = v.check(o, p); err == nil {
		err = c.g.Gone(p.rank)
	}
	if err == nil && p.access()&gateOpen == 0 {
		err = c.admit(p)
	}
	if err == nil {
		err = v.route(o, p)
	}
	return call.End(o.at.Count()*v.unit.Size, err)
}

func (o *operation) sends() bool { return o.action.sends(o.operator) }

func (v *view) check(o *operation, p *peer) error {
	if o.action >= actAccumulate {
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
		if err := v.c.checkSlot(o.slot); err != nil {
			return err
		}
	}
	return v.checkRange(o, p)
}

func (v *view) checkOperator(o *operation) error {
	switch {
	case o.action == actSwap && !v.typ.Kind.Comparable():
		return fmt.Errorf("%w: compare-and-swap takes integers and bools, not %v", rma.ErrType, v.typ)
	case o.action == actSwap:
		return nil
	case o.action == actAccumulate && o.operator == rma.NoOp:
		return fmt.Errorf("%w: NoOp is only for the calls that fetch", rma.ErrArg)
	case v.kernel(o.operator) != nil:
		return nil
	}
	if _, err := v.typ.Kernel(o.operator); err != nil {
		return err
	}
	return v.tooLarge("accumulated")
}

func (v *view) tooLarge(how string) error {
	return fmt.Errorf("%w: %v has %d bytes, and an element of more than %d cannot be %s",
		rma.ErrUnsupported, v.typ, v.typ.Size, maxElement, how)
}

func (v *view) kernel(op rma.Op) elem.Kernel {
	if op < kernelCount {
		return v.kernels[op]
	}
	return nil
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

func (v *view) checkBuffer(what string, buf []byte, l *layout.Layout, count int, written bool) error {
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

func (v *view) checkRange(o *operation, p *peer) error {
	size, dynamic := p.data.Size, v.c.flavor == FlavorDynamic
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

// extent returns the bytes from the start of the first of span > 0 elements to the end of the last.
func extent(span int, u layout.Unit) uint64 { return uint64(span-1)*uint64(u.Stride) + uint64(u.Size) }

// route performs a valid operation in mapped memory, or else starts it on the link.
func (v *view) route(o *operation, p *peer) error {
	m, err := p.mapped()
	if err != nil {
		return err
	}
	if m == nil {
		return p.link().start(v, o)
	}
	if o.at.Count() > 0 {
		mem, err := v.locate(o, p, m)
		if err != nil {
			return err
		}
		if mem == nil {
			return p.link().start(v, o)
		}
		v.perform(o, &spot{v.c, m.control, mem, o.offset, o.at, v.unit})
	}
	if !o.notifies {
		return nil
	}
	if l := p.line.Load(); l != nil { // notifications keep their order, whichever way they go
		err = l.flush(remotely)
	}
	v.c.raise(&m.header, p.rank, o.slot)
	return err
}

// locate returns the memory that o begins with, or nil if it is not mapped.
func (v *view) locate(o *operation, p *peer, m *mapping) ([]byte, error) {
	if v.c.flavor != FlavorDynamic {
		return m.mem[o.offset:], nil
	}
	r, err := p.region(m, o.offset)
	switch {
	case err != nil || r == &unmapped:
		return nil, err
	case !r.holds(o.offset, extent(o.at.Span(), v.unit)):
		return nil, o.unattached()
	case r.mem == nil:
		return nil, nil
	}
	mem := r.mem[o.offset-r.start:]
	if o.action >= actAccumulate && !elem.Aligned(mem, v.typ.Align) {
		return nil, newFault(faultAlignment, o.offset).err(v.c)
	}
	return mem, nil
}

// perform does an operation by loads and stores.
func (v *view) perform(o *operation, s *spot) {
	packed := layout.Unit{Size: v.unit.Size, Stride: v.unit.Size}
	first, isRun := o.from.Run()
	switch {
	case o.action == actPut:
		layout.Copy(s.mem, s.at, s.unit, o.src, o.from, packed)
	case o.action == actGet:
		host.PayFence()
		layout.Copy(o.dst, o.into, packed, s.mem, s.at, s.unit)
	case o.action == actSwap:
		s.swap(o.src, o.dst)
	case o.action == actAccumulate && isRun:
		s.update(0, v.kernels[o.operator], o.src[first*packed.Size:][:o.at.Count()*packed.Size], nil)
	default:
		o.stage(s, v.kernels[o.operator], packed)
	}
	if o.awaited != nil { // it is complete on return
		host.OweFence()
	}
}

// stage accumulates by way of a buffer, which also lets the result be the source.
func (o *operation) stage(s *spot, kernel elem.Kernel, packed layout.Unit) {
	const half = bufferSize / 2
	b := getBuffer(0)
	defer b.release()
	for skip, count := 0, o.at.Count(); skip < count; {
		n := min(count-skip, half/packed.Size)
		var src, old []byte
		if o.sends() {
			src = b.bytes[:n*packed.Size]
			o.from.Pack(src, o.src, packed, skip)
		}
		if o.action.fetches() {
			old = b.bytes[half:][:n*packed.Size]
		}
		if s.update(skip, kernel, src, old); old != nil {
			o.into.Unpack(o.dst, old, packed, skip)
		}
		skip += n
	}
}

// eachRun calls visit for the pieces of a put or get that are contiguous on both sides.
func (o *operation) eachRun(u layout.Unit, visit func(local, n int, remote uint64) error) error {
	here, there := o.from.Cursor(0), o.at.Cursor(0)
	if o.action == actGet {
		here = o.into.Cursor(0)
	}
	most := o.at.Count()
	if u.Stride != u.Size {
		most = 1
	}
	for i, n := here.Next(most); n > 0; i, n = here.Next(most) {
		for n > 0 {
			j, k := there.Next(n)
			if err := visit(i*u.Size, k*u.Size, o.offset+uint64(j)*uint64(u.Stride)); err != nil {
				return err
			}
			i, n = i+k, n-k
		}
	}
	return nil
}
