package layout

import "unsafe"

// move copies count blocks of size bytes, which are dStep bytes apart at dst and sStep at src.
// Small blocks are moved as byte arrays, which need no alignment and no call.
func move(dst unsafe.Pointer, dStep int, src unsafe.Pointer, sStep, size, count int) {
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
	default:
		for i := range count {
			moveBytes(unsafe.Add(dst, i*dStep), unsafe.Add(src, i*sStep), size)
		}
	}
}

func moveAs[B any](dst unsafe.Pointer, dStep int, src unsafe.Pointer, sStep, count int) {
	for d, s := 0, 0; count > 0; count-- {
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

func moveBytes(dst, src unsafe.Pointer, size int) {
	copy(unsafe.Slice((*byte)(dst), size), unsafe.Slice((*byte)(src), size))
}
