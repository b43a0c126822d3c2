package transport

import (
	"encoding/binary"
	"unsafe"
)

// HeaderSize is the size of an encoded [Header].
const HeaderSize = 32

// Header holds the arguments of an active message. A transport carries it and reads no field.
type Header struct {
	Kind, Flags uint8
	Code        uint16
	Object      uint32
	A, B        uint32
	X, Y        uint64
}

var _ [HeaderSize]byte = [unsafe.Sizeof(Header{})]byte{}

// Packed is a Header as four words, which a call passes in registers.
type Packed struct{ a, b, x, y uint64 }

// Pack returns h as words.
func (h *Header) Pack() Packed {
	return Packed{uint64(h.Kind) | uint64(h.Flags)<<8 | uint64(h.Code)<<16 | uint64(h.Object)<<32, uint64(h.A) | uint64(h.B)<<32, h.X, h.Y}
}

// Encode writes the header in little-endian order, whatever this rank's own is.
func (p Packed) Encode(b *[HeaderSize]byte) {
	binary.LittleEndian.PutUint64(b[0:], p.a)
	binary.LittleEndian.PutUint64(b[8:], p.b)
	binary.LittleEndian.PutUint64(b[16:], p.x)
	binary.LittleEndian.PutUint64(b[24:], p.y)
}

// Encode is that of Packed.
func (h *Header) Encode(b *[HeaderSize]byte) { h.Pack().Encode(b) }

// Decode reads what Encode wrote.
func (h *Header) Decode(b *[HeaderSize]byte) {
	h.Kind, h.Flags = b[0], b[1]
	h.Code = binary.LittleEndian.Uint16(b[2:])
	h.Object = binary.LittleEndian.Uint32(b[4:])
	h.A = binary.LittleEndian.Uint32(b[8:])
	h.B = binary.LittleEndian.Uint32(b[12:])
	h.X = binary.LittleEndian.Uint64(b[16:])
	h.Y = binary.LittleEndian.Uint64(b[24:])
}
