package layout

import "unsafe"

// A transpose writes columns, so each store goes to another cache line, and lines that lie a power of two
// apart displace each other. Several neighbouring columns are therefore written together, row by row.
const tileColumns = 8

// startsTile reports whether a series of count blocks may be a column, with enough blocks left for a tile.
func startsTile(dStep, size, count, left int) bool {
	return dStep >= 256 && (size == 4 || size == 8 || size == 16) && count >= 8 && left/tileColumns >= count
}

// moveTile moves the next series of count runs of n, and as many like it as are its neighbours at dst, up to
// a tile. It returns the elements that it has moved.
func moveTile(dst unsafe.Pointer, to *side, src unsafe.Pointer, from *side, n, count int) int {
	toRuns, fromRuns := to.series(n), from.series(n)
	first, size := to.index, n*to.Size
	var starts [tileColumns]unsafe.Pointer
	columns := 0
	for {
		starts[columns] = unsafe.Add(src, from.index*from.Stride)
		to.advanceSeries(n, count)
		from.advanceSeries(n, count)
		if columns++; columns == tileColumns || (to.index-first)*to.Stride != columns*size ||
			!to.continues(n, count, toRuns.stride) || !from.continues(n, count, fromRuns.stride) {
			break
		}
	}
	d, dStep, sStep := unsafe.Add(dst, first*to.Stride), toRuns.stride*to.Stride, fromRuns.stride*from.Stride
	switch {
	case columns < tileColumns:
		for k := range columns {
			move(unsafe.Add(d, k*size), dStep, starts[k], sStep, size, count)
		}
	case size == 4:
		moveTileAs[[4]byte](d, dStep, &starts, sStep, count)
	case size == 8:
		moveTileAs[[8]byte](d, dStep, &starts, sStep, count)
	default:
		moveTileAs[[16]byte](d, dStep, &starts, sStep, count)
	}
	return columns * count * n
}

// continues reports whether count runs of n come next, stride apart.
func (c *Cursor) continues(n, count, stride int) bool {
	if n > c.rest || !c.repeats(n) {
		return false
	}
	runs := c.series(n)
	return runs.count >= count && runs.stride == stride
}

func moveTileAs[B any](dst unsafe.Pointer, dStep int, src *[tileColumns]unsafe.Pointer, sStep, count int) {
	s0, s1, s2, s3, s4, s5, s6, s7 := src[0], src[1], src[2], src[3], src[4], src[5], src[6], src[7]
	for i := range count {
		row, at := (*[tileColumns]B)(unsafe.Add(dst, i*dStep)), i*sStep
		row[0] = *(*B)(unsafe.Add(s0, at))
		row[1] = *(*B)(unsafe.Add(s1, at))
		row[2] = *(*B)(unsafe.Add(s2, at))
		row[3] = *(*B)(unsafe.Add(s3, at))
		row[4] = *(*B)(unsafe.Add(s4, at))
		row[5] = *(*B)(unsafe.Add(s5, at))
		row[6] = *(*B)(unsafe.Add(s6, at))
		row[7] = *(*B)(unsafe.Add(s7, at))
	}
}
