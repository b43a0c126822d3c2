package layout

import (
	"unsafe"

	"github.com/onesided/onesided/internal/datatype/bulk"
	"github.com/onesided/onesided/internal/sys"
)

// move copies count blocks of size bytes, which are dStep bytes apart at dst and sStep at src.
// Small blocks are moved as byte arrays, which need no alignment and no call.
func move(dst unsafe.Pointer, dStep int, src unsafe.Pointer, sStep, size, count int) {
	// A core waits for few stores at a time, and does not foresee those that lie far apart. So their
	// lines are asked for a little earlier, unless they are few enough to be in the cache anyway.
	const far, wide, ahead = 256, 512 << 10, 16
	if dStep >= far && size <= 64 && count*dStep >= wide {
		for ; count >= 2*ahead; count -= ahead {
			next := unsafe.Add(dst, ahead*dStep)
			sys.PrefetchForWrite(next, dStep, ahead)
			moveBlocks(dst, dStep, src, sStep, size, ahead)
			dst, src = next, unsafe.Add(src, ahead*sStep)
		}
	}
	moveBlocks(dst, dStep, src, sStep, size, count)
}

func moveBlocks(dst unsafe.Pointer, dStep int, src unsafe.Pointer, sStep, size, count int) {
	switch size {
	case 1:
		moveAs[[1]byte](dst, dStep, src, sStep, count)
	case 2:
		moveAs[[2]byte](dst, dStep, src, sStep, count)
	case 4:
		moveAs[[4]byte](dst, dStep, src, sStep, count)
	case 8:
		moveAs[[8]byte](dst, dStep, src, sStep, count)
	case 16:
		moveAs[[16]byte](dst, dStep, src, sStep, count)
	case 24:
		moveAs[[24]byte](dst, dStep, src, sStep, count)
	case 32:
		moveAs[[32]byte](dst, dStep, src, sStep, count)
	default:
		for i := range count {
			moveBytes(unsafe.Add(dst, i*dStep), unsafe.Add(src, i*sStep), size)
		}
	}
}

func moveAs[B any](dst unsafe.Pointer, dStep int, src unsafe.Pointer, sStep, count int) {
	d, s := 0, 0
	for ; count >= 4; count -= 4 {
		to, from := unsafe.Add(dst, d), unsafe.Add(src, s)
		*(*B)(to) = *(*B)(from)
		*(*B)(unsafe.Add(to, dStep)) = *(*B)(unsafe.Add(from, sStep))
		*(*B)(unsafe.Add(to, 2*dStep)) = *(*B)(unsafe.Add(from, 2*sStep))
		*(*B)(unsafe.Add(to, 3*dStep)) = *(*B)(unsafe.Add(from, 3*sStep))
		d += 4 * dStep
		s += 4 * sStep
	}
	for ; count > 0; count-- {
		*(*B)(unsafe.Add(dst, d)) = *(*B)(unsafe.Add(src, s))
		d += dStep
		s += sStep
	}
}

// moveOne copies one block of size bytes.
func moveOne(dst, src unsafe.Pointer, size int) {
	if size == 8 {
		*(*[8]byte)(dst) = *(*[8]byte)(src)
	} else {
		moveBytes(dst, src, size)
	}
}

// moveShort copies 8 to 24 bytes with no branch, which runs of varying lengths would mispredict.
func moveShort(dst, src unsafe.Pointer, size int) {
	middle, last := size>>1-4, size-8
	*(*[8]byte)(dst) = *(*[8]byte)(src)
	*(*[8]byte)(unsafe.Add(dst, middle)) = *(*[8]byte)(unsafe.Add(src, middle))
	*(*[8]byte)(unsafe.Add(dst, last)) = *(*[8]byte)(unsafe.Add(src, last))
}

func moveBytes(dst, src unsafe.Pointer, size int) {
	bulk.Copy(unsafe.Slice((*byte)(dst), size), unsafe.Slice((*byte)(src), size))
}

// scatter copies consecutive elements of size bytes from src into the runs of dst.
func scatter(dst unsafe.Pointer, runs []run, src unsafe.Pointer, size int) {
	first := runs[0].first
	for _, r := range runs {
		d, s := unsafe.Add(dst, r.start*size), unsafe.Add(src, (r.first-first)*size)
		if n := r.n * size; uint(n-8) <= 16 {
			moveShort(d, s, n)
		} else {
			moveBytes(d, s, n)
		}
	}
}

// gather is the reverse of scatter.
func gather(dst, src unsafe.Pointer, runs []run, size int) {
	first := runs[0].first
	for _, r := range runs {
		d, s := unsafe.Add(dst, (r.first-first)*size), unsafe.Add(src, r.start*size)
		if n := r.n * size; uint(n-8) <= 16 {
			moveShort(d, s, n)
		} else {
			moveBytes(d, s, n)
		}
	}
}
