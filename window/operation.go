package window

import (
	"github.com/onesided/onesided/internal/datatype"
	"github.com/onesided/onesided/internal/datatype/layout"
	"github.com/onesided/onesided/internal/progress/request"
	"github.com/onesided/onesided/internal/sys"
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
	call := c.group().Begin(o.name, o.target)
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

func (v *view) kernel(op rma.Op) datatype.Kernel {
	if op < kernelCount {
		return v.kernels[op]
	}
	return nil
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
	if o.action >= actAccumulate && !datatype.Aligned(mem, v.typ.Align) {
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
		sys.RunDeferredFence()
		layout.Copy(o.dst, o.into, packed, s.mem, s.at, s.unit)
	case o.action == actSwap:
		s.swap(o.src, o.dst)
	case o.action == actAccumulate && isRun:
		s.update(0, v.kernels[o.operator], o.src[first*packed.Size:][:o.at.Count()*packed.Size], nil)
	default:
		o.stage(s, v.kernels[o.operator], packed)
	}
	if o.awaited != nil { // it is complete on return
		sys.DeferFence()
	}
}

// stage accumulates by way of a buffer, which also lets the result be the source.
func (o *operation) stage(s *spot, kernel datatype.Kernel, packed layout.Unit) {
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
