package arch

import (
	"encoding/binary"
	"math/bits"
)

// Swap16 copies the whole 2-byte units of src to dst and reverses the bytes of each.
//
// dst may be src; they must not overlap otherwise. Neither needs any alignment. Bytes after the
// last whole unit are not copied. Swap16 panics if dst is too short.
func Swap16(dst, src []byte) {
	dst, src = whole(dst, src, 2)
	done := swapVector(dst, src, 2)
	swap16(dst[done:], src[done:])
}

// Swap32 is [Swap16] for units of 4 bytes.
func Swap32(dst, src []byte) {
	dst, src = whole(dst, src, 4)
	done := swapVector(dst, src, 4)
	swap32(dst[done:], src[done:])
}

// Swap64 is [Swap16] for units of 8 bytes.
func Swap64(dst, src []byte) {
	dst, src = whole(dst, src, 8)
	done := swapVector(dst, src, 8)
	swap64(dst[done:], src[done:])
}

// whole cuts both slices to the whole units of src.
func whole(dst, src []byte, unit int) ([]byte, []byte) {
	n := len(src) &^ (unit - 1)
	return dst[:len(dst):len(dst)][:n], src[:n]
}

func swap16(dst, src []byte) {
	for i := 0; i+2 <= len(src); i += 2 {
		binary.NativeEndian.PutUint16(dst[i:i+2], bits.ReverseBytes16(binary.NativeEndian.Uint16(src[i:i+2])))
	}
}

func swap32(dst, src []byte) {
	for i := 0; i+4 <= len(src); i += 4 {
		binary.NativeEndian.PutUint32(dst[i:i+4], bits.ReverseBytes32(binary.NativeEndian.Uint32(src[i:i+4])))
	}
}

func swap64(dst, src []byte) {
	for i := 0; i+8 <= len(src); i += 8 {
		binary.NativeEndian.PutUint64(dst[i:i+8], bits.ReverseBytes64(binary.NativeEndian.Uint64(src[i:i+8])))
	}
}
