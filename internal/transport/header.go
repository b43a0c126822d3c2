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

// Encode writes h in little-endian order, whatever this rank's own is.
func (h *Header) Encode(b *[HeaderSize]byte) {
	b[0], b[1] = h.Kind, h.Flags
	binary.LittleEndian.PutUint16(b[2:], h.Code)
	binary.LittleEndian.PutUint32(b[4:], h.Object)
	binary.LittleEndian.PutUint32(b[8:], h.A)
	binary.LittleEndian.PutUint32(b[12:], h.B)
	binary.LittleEndian.PutUint64(b[16:], h.X)
	binary.LittleEndian.PutUint64(b[24:], h.Y)
}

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
