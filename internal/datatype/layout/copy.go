package layout

import "unsafe"

// Unit places the elements of a buffer: element i is bytes [i*Stride, i*Stride+Size). A Stride
// greater than Size picks one field of an array of structs. Size is positive.
type Unit struct{ Size, Stride int }

// Pack copies len(dst)/u.Size picked elements of buf, from number skip on, into dst with no gaps.
// It panics, touching nothing, unless l has that many and buf holds l.Span() elements.
func (l Layout) Pack(dst, buf []byte, u Unit, skip int) {
	n := len(dst) / u.Size
	var to, from side
	transfer(to.open(dst, Contiguous(n), Unit{u.Size, u.Size}, 0), &to, from.open(buf, l, u, skip), &from, n)
}

// Unpack is the reverse of [Layout.Pack]: it copies src into the picked elements of buf.
func (l Layout) Unpack(buf, src []byte, u Unit, skip int) {
	n := len(src) / u.Size
	var to, from side
	transfer(to.open(buf, l, u, skip), &to, from.open(src, Contiguous(n), Unit{u.Size, u.Size}, 0), &from, n)
}

// Copy copies the elements that from picks in src to those that to picks in dst. It panics, touching
// nothing, unless the counts and the sizes are equal and each buffer holds its layout's span. Where
// the two selections share memory, the values that land there are unspecified.
func Copy(dst []byte, to Layout, du Unit, src []byte, from Layout, su Unit) {
	if to.count != from.count || du.Size != su.Size {
		panic("layout: counts or sizes differ")
	}
	var d, s side
	transfer(d.open(dst, to, du, 0), &d, s.open(src, from, su, 0), &s, to.count)
}

// side is one end of a transfer. It does not hold its buffer, which would then escape to the heap.
type side struct {
	Cursor
	Unit
}

// open positions s, checks that every element it can reach is inside buf, and returns buf's address.
func (s *side) open(buf []byte, l Layout, u Unit, skip int) unsafe.Pointer {
	if u.Size <= 0 || u.Stride < u.Size {
		panic("layout: bad unit")
	}
	if span := l.Span(); span > 0 {
		if end, ok := mulAdd(span-1, u.Stride, u.Size); !ok || end > len(buf) {
			panic("layout: buffer is shorter than the span")
		}
	}
	s.seek(l, skip)
	s.Unit = u
	return unsafe.Pointer(unsafe.SliceData(buf))
}

// transfer copies total elements. Each iteration takes as many equal runs as are evenly spaced on both sides.
func transfer(dst unsafe.Pointer, to *side, src unsafe.Pointer, from *side, total int) {
	if total > to.left || total > from.left {
		panic("layout: too few elements")
	}
	size := to.Size
	dense := to.Stride == size && from.Stride == size
	for total > 0 {
		d, s := unsafe.Add(dst, to.index*to.Stride), unsafe.Add(src, from.index*from.Stride)
		n := min(to.rest, from.rest, total)
		if dense && n < total {
			if runs := to.wholeRuns(min(from.rest, total)); len(runs) > 1 {
				total -= to.advanceRuns(runs, &from.Cursor)
				scatter(dst, runs, s, size)
				continue
			}
			if runs := from.wholeRuns(min(to.rest, total)); len(runs) > 1 {
				total -= from.advanceRuns(runs, &to.Cursor)
				gather(d, src, runs, size)
				continue
			}
		}
		if !to.repeats(n) || !from.repeats(n) {
			if dense {
				moveOne(d, s, n*size)
			} else {
				move(d, to.Stride, s, from.Stride, size, n)
			}
			to.advance(n)
			from.advance(n)
			total -= n
			continue
		}
		toRuns, fromRuns := to.series(n), from.series(n)
		count := min(toRuns.count, fromRuns.count, total/n)
		dStep, sStep := toRuns.stride*to.Stride, fromRuns.stride*from.Stride
		switch {
		case (dense || n == 1) && startsTile(dStep, n*size, count, total/n):
			total -= moveTile(dst, to, src, from, n, count)
			continue
		case dense || n == 1:
			move(d, dStep, s, sStep, n*size, count)
		default:
			for i := range count {
				move(unsafe.Add(d, i*dStep), to.Stride, unsafe.Add(s, i*sStep), from.Stride, size, n)
			}
		}
		to.advanceSeries(n, count)
		from.advanceSeries(n, count)
		total -= n * count
	}
}
