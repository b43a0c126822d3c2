package arch

import (
	"encoding/binary"
	"errors"
	"fmt"
)

// Descriptor is the architecture word of Open MPI's main branch, bit for bit. Open MPI 4.1 codes
// the long and long double fields differently.
type Descriptor uint32

// The bits that frame a word. They sit at opposite ends, so a reader can tell a swapped word.
const (
	HeaderClear Descriptor = 0x00000003 // always clear
	HeaderSet   Descriptor = 0x03000000 // always set
	Unused      Descriptor = 0xfc000000 // set, and not checked by Parse
)

// The fields of one bit, for [Descriptor.Has].
const (
	BigEndian       Descriptor = 0x00000008 // the most significant byte comes first
	Long64          Descriptor = 0x00004000 // a C long, and Go's int, has 64 bits, not 32
	LongDoubleIntel Descriptor = 0x00800000 // a long double stores its leading mantissa bit
)

// The size of a Fortran logical. Go has none, so [Local] leaves the field zero.
const (
	LogicalMask Descriptor = 0x00000300
	Logical8    Descriptor = 0x00000000
	Logical16   Descriptor = 0x00000100
	Logical32   Descriptor = 0x00000200
)

// The size of a C bool.
const (
	BoolMask Descriptor = 0x00000c00
	Bool8    Descriptor = 0x00000000
	Bool16   Descriptor = 0x00000400
	Bool32   Descriptor = 0x00000800
)

// The size of a C long double in memory.
const (
	LongDoubleMask Descriptor = 0x00030000
	LongDouble64   Descriptor = 0x00000000
	LongDouble96   Descriptor = 0x00010000
	LongDouble128  Descriptor = 0x00020000
)

// The width of a long double's exponent.
const (
	ExponentMask Descriptor = 0x000c0000
	Exponent11   Descriptor = 0x00000000
	Exponent15   Descriptor = 0x00080000
)

// The precision of a long double's mantissa.
const (
	MantissaMask Descriptor = 0x00700000
	Mantissa53   Descriptor = 0x00000000
	Mantissa64   Descriptor = 0x00100000
	Mantissa105  Descriptor = 0x00200000
	Mantissa106  Descriptor = 0x00300000
	Mantissa107  Descriptor = 0x00400000
	Mantissa113  Descriptor = 0x00500000
)

// ErrInvalid is the cause of every error from [Parse].
var ErrInvalid = errors.New("arch: not an architecture word")

// Parse reads a word that was written in either byte order. It refuses one whose header bits are
// wrong both ways round, and keeps all other bits as they are.
func Parse(wire [4]byte) (Descriptor, error) {
	if d := Descriptor(binary.LittleEndian.Uint32(wire[:])); d.framed() {
		return d, nil
	}
	if d := Descriptor(binary.BigEndian.Uint32(wire[:])); d.framed() {
		return d, nil
	}
	return 0, fmt.Errorf("%w: % x has the wrong header bits", ErrInvalid, wire)
}

func (d Descriptor) framed() bool { return d&(HeaderSet|HeaderClear) == HeaderSet }

// Wire returns the word in d's own byte order.
func (d Descriptor) Wire() [4]byte {
	var wire [4]byte
	if d.Has(BigEndian) {
		binary.BigEndian.PutUint32(wire[:], uint32(d))
	} else {
		binary.LittleEndian.PutUint32(wire[:], uint32(d))
	}
	return wire
}

// ByteOrder returns [binary.BigEndian] or [binary.LittleEndian].
func (d Descriptor) ByteOrder() binary.ByteOrder {
	if d.Has(BigEndian) {
		return binary.BigEndian
	}
	return binary.LittleEndian
}

// Has reports whether every bit of mask is set in d. To test a field of several bits, use its
// accessor, or compare as in d&MantissaMask == Mantissa64.
func (d Descriptor) Has(mask Descriptor) bool { return d&mask == mask }

// NeedsSwap reports whether d and other differ in byte order.
func (d Descriptor) NeedsSwap(other Descriptor) bool { return (d ^ other).Has(BigEndian) }

// LongBits returns the size of a C long, which on Linux is that of Go's int: 32 or 64.
func (d Descriptor) LongBits() int {
	if d.Has(Long64) {
		return 64
	}
	return 32
}

// LogicalBits returns the size of a Fortran logical: 8, 16 or 32, or 0 for an undefined code.
func (d Descriptor) LogicalBits() int { return [4]int{8, 16, 32}[d&LogicalMask>>8] }

// BoolBits returns the size of a C bool: 8, 16 or 32, or 0 for an undefined code.
func (d Descriptor) BoolBits() int { return [4]int{8, 16, 32}[d&BoolMask>>10] }

// LongDoubleBits returns the size of a C long double: 64, 96 or 128, or 0 for an undefined code.
func (d Descriptor) LongDoubleBits() int { return [4]int{64, 96, 128}[d&LongDoubleMask>>16] }

// ExponentBits returns the width of a long double's exponent: 11 or 15, or 0 for an undefined code.
func (d Descriptor) ExponentBits() int { return [4]int{11, 0, 15}[d&ExponentMask>>18] }

// MantissaBits returns the precision of a long double, C's LDBL_MANT_DIG, or 0 for an undefined code.
func (d Descriptor) MantissaBits() int {
	return [8]int{53, 64, 105, 106, 107, 113}[d&MantissaMask>>20]
}

// String returns the word in hexadecimal, and then its fields with their sizes in bits.
func (d Descriptor) String() string {
	if !d.framed() {
		return fmt.Sprintf("0x%08x (invalid)", uint32(d))
	}
	order, intel := "little", ""
	if d.Has(BigEndian) {
		order = "big"
	}
	if d.Has(LongDoubleIntel) {
		intel = ", Intel"
	}
	return fmt.Sprintf("0x%08x (%s-endian, long %d, bool %d, logical %d, long double %d: exponent %d, mantissa %d%s)",
		uint32(d), order, d.LongBits(), d.BoolBits(), d.LogicalBits(),
		d.LongDoubleBits(), d.ExponentBits(), d.MantissaBits(), intel)
}
