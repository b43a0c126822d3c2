package win

import (
	"bytes"

	"github.com/onesided/onesided/internal/datatype"
	"github.com/onesided/onesided/internal/datatype/layout"
	"github.com/onesided/onesided/internal/progress/request"
	"github.com/onesided/onesided/internal/sys"
	"github.com/onesided/onesided/rma"
)

// An operation is any call that reads or writes a window, off the fast path.
type operation struct {
	name     string
	action   Action
	operator rma.Op
	src, dst []byte
	from     layout.Layout // picks from src
	into     layout.Layout // picks from dst
	at       layout.Layout // picks at the target, from disp on
	target   int
	disp     int
	offset   uint64 // of disp, in bytes

	notifies     bool
	slot         int
	borrowed     bool           // src is the caller's again on return
	awaited      *buffer        // if not nil it holds dst, and the call returns only with the result
	spansRegions bool           // it is not within one attached region
	copied       bool           // copyAcross has moved the data
	timed        bool           // copyAcross wants to know how long messages take
	tracked      bool           // the caller wants a request
	request      *request.State // nil unless the operation is tracked and pending
}

// start makes the call that o describes.
func (v *View) start(o *operation) error {
	w := v.Window()
	call := w.group().Begin(o.name, o.target)
	if err := w.err(); err != nil {
		return call.End(0, err)
	}
	e, err := w.endpoint(o.target)
	if e == nil {
		return call.End(0, err)
	}
	if err = v.check(o, e); err == nil {
		err = w.g.Gone(e.rank)
	}
	switch {
	case err != nil:
	case e.access()&epochOpen != 0 || w.opens(e):
		err = v.route(o, e)
	default:
		err = v.beforePost(o, e)
	}
	return call.End(o.at.Count()*v.unit.Size, err)
}

func (o *operation) sends() bool { return o.action.sends(o.operator) }

// extent returns the bytes from the start of the first of span > 0 elements to the end of the last.
func extent(span int, u layout.Unit) uint64 { return uint64(span-1)*uint64(u.Stride) + uint64(u.Size) }

// route performs a valid operation in mapped memory, or else starts it on the link.
func (v *View) route(o *operation, e *endpoint) (err error) {
	if v.parts != nil {
		return v.routeParts(o, e)
	} else if o.action == Fetch && o.sends() && o.from.Count() < o.at.Count() {
		return v.routeShortSource(o, e)
	}
	m, done := e.mapped(), true
	if m == nil {
		return e.link().start(v, o)
	}
	if err := v.w.g.Enter(); err != nil {
		return err
	}
	defer v.w.g.Exit()
	switch {
	case o.at.Count() == 0:
	case v.w.flavor != FlavorDynamic:
		err = v.perform(o, &spot{m.Mem, &m.Stripes, int(o.offset), o.at, v.unit})
	default:
		done, err = v.performInRegion(o, e, m)
	}
	switch {
	case err != nil:
		return err
	case !done:
		return e.link().start(v, o)
	case o.action >= Accumulate && o.at.Count() > 0 && m.Watched():
		v.w.alert(&m.header, e.rank, o.offset, extent(o.at.Span(), v.unit))
		return nil
	case !o.notifies:
		return nil
	}
	if l := e.opened.Load(); l != nil { // notifications keep their order, whichever way they go
		err = l.flush(remotely)
	}
	v.w.raise(&m.header, e.rank, o.slot)
	return err
}

// routeShortSource routes a Fetch whose source covers only the first of its elements: it reads them all, and then
// does those again.
func (v *View) routeShortSource(o *operation, e *endpoint) error {
	n, read := o.from.Count(), *o
	if datatype.Overlap(o.src, o.dst) {
		o.src = bytes.Clone(o.src)
	}
	read.operator, read.tracked = rma.NoOp, o.tracked && n == 0
	err := v.route(&read, e)
	if o.request = read.request; err != nil || n == 0 {
		return err
	}
	o.at, o.into = o.at.Prefix(n), o.into.Prefix(n)
	return v.route(o, e)
}

// performInRegion is perform in a dynamic window. It reports false if the region is not mapped.
func (v *View) performInRegion(o *operation, e *endpoint, m *Mapping) (done bool, err error) {
	r, err := e.region(m, o.offset)
	if r == nil {
		return false, err
	}
	defer r.release(v.w.n.Shared)
	switch {
	case !r.holds(o.offset, extent(o.at.Span(), v.unit)):
		o.spansRegions = true // or else it is out of range; the target can tell
		return false, nil
	case r.mem == nil:
		return false, nil
	case o.action >= Accumulate && !datatype.Aligned(r.mem[o.offset-r.start:], v.typ.Align):
		return false, newFault(faultAlignment, o.offset).err(v.w)
	}
	return true, v.perform(o, &spot{r.mem, &r.stripes, int(o.offset - r.start), o.at, v.unit})
}

// perform does an operation by loads and stores.
func (v *View) perform(o *operation, s *spot) (err error) {
	packed := layout.Unit{Size: v.unit.Size, Stride: v.unit.Size}
	switch o.action {
	case Put:
		layout.Copy(s.bytes(), s.at, s.unit, o.src, o.from, packed)
	case Get:
		sys.RunDeferredFence()
		layout.Copy(o.dst, o.into, packed, s.bytes(), s.at, s.unit)
	case Swap:
		s.atomic(Swap, 0, nil, o.src, o.dst)
	default:
		err = v.accumulate(o, s, packed)
	}
	if o.awaited != nil { // it is complete on return
		sys.DeferFence()
	}
	return err
}

// accumulate works in pieces, and gives up between two if the window is closed or revoked. Unless
// it only reads one run of the source, the pieces pass through a buffer, which packs them and lets
// the result be the source.
func (v *View) accumulate(o *operation, s *spot, packed layout.Unit) error {
	source := o.src
	if datatype.Overlap(source, s.bytes()[:extent(s.at.Span(), s.unit)]) { // it would change while it is read
		source = append(datatype.NewBytes(len(source))[:0], source...)
	}
	const half, longPiece = bufferSize / 2, 1 << 20
	first, isRun := o.from.Run()
	var b *buffer
	most := longPiece
	if !isRun || o.action.fetches() {
		b, most = getBuffer(0), half
		defer b.release()
	}
	for skip, count := 0, o.at.Count(); ; {
		n := count - skip
		if n*packed.Size > most {
			n = most / packed.Size
		}
		var src, old []byte
		if b == nil {
			src = source[(first+skip)*packed.Size:][:n*packed.Size]
		} else if o.sends() {
			src = b.bytes[:n*packed.Size]
			o.from.Pack(src, source, packed, skip)
		}
		if o.action.fetches() {
			old = b.bytes[half:][:n*packed.Size]
		}
		if s.atomic(o.action, skip, v.kernels[o.operator], src, old); old != nil {
			o.into.Unpack(o.dst, old, packed, skip)
		}
		if skip += n; skip == count {
			return nil
		}
		if err := v.w.g.Err(); err != nil {
			return err
		}
	}
}

// eachRun calls visit for the pieces of a put or get that are contiguous on both sides.
func (o *operation) eachRun(u layout.Unit, visit func(local, n int, remote uint64) error) error {
	here, there := o.from.Cursor(0), o.at.Cursor(0)
	if o.action == Get {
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
