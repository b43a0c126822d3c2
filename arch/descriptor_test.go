package arch

import (
	"encoding/binary"
	"errors"
	"runtime"
	"slices"
	"strings"
	"testing"
)

// words holds the word of each of Go's Linux targets. The test under the tag clang checks them.
var words = map[string]Descriptor{
	"386":      0xff990000,
	"amd64":    0xff9a4000,
	"arm":      0xff000000,
	"arm64":    0xff5a4000,
	"loong64":  0xff5a4000,
	"mips":     0xff000008,
	"mipsle":   0xff000000,
	"mips64":   0xff5a4008,
	"mips64le": 0xff5a4000,
	"ppc64":    0xff324008,
	"ppc64le":  0xff324000,
	"riscv64":  0xff5a4000,
	"s390x":    0xff5a4008,
}

func TestLocal(t *testing.T) {
	if got, want := Local(), words[runtime.GOARCH]; got != want {
		t.Errorf("got %v, want %v", got, want)
	}
	if wire := Local().Wire(); Descriptor(binary.NativeEndian.Uint32(wire[:])) != Local() {
		t.Errorf("% x is not in this machine's byte order", wire)
	}
	for goarch, word := range words {
		if got := longDouble(goarch); got != word&^(HeaderSet|Unused|BigEndian|Long64) {
			t.Errorf("%s: long double is %#x in %v", goarch, uint32(got), word)
		}
	}
}

func TestEachFieldIsReadAlone(t *testing.T) {
	for _, c := range []struct {
		mask   Descriptor
		read   func(Descriptor) int
		values map[Descriptor]int
	}{
		{Long64, Descriptor.LongBits, map[Descriptor]int{0: 32, 0x4000: 64}},
		{LogicalMask, Descriptor.LogicalBits, map[Descriptor]int{0: 8, 0x100: 16, 0x200: 32, 0x300: 0}},
		{BoolMask, Descriptor.BoolBits, map[Descriptor]int{0: 8, 0x400: 16, 0x800: 32, 0xc00: 0}},
		{LongDoubleMask, Descriptor.LongDoubleBits, map[Descriptor]int{0: 64, 0x10000: 96, 0x20000: 128, 0x30000: 0}},
		{ExponentMask, Descriptor.ExponentBits, map[Descriptor]int{0: 11, 0x40000: 0, 0x80000: 15, 0xc0000: 0}},
		{MantissaMask, Descriptor.MantissaBits, map[Descriptor]int{
			0: 53, 0x100000: 64, 0x200000: 105, 0x300000: 106, 0x400000: 107, 0x500000: 113, 0x600000: 0, 0x700000: 0,
		}},
	} {
		for code, want := range c.values {
			if alone, among := c.read(code), c.read(code|^c.mask); alone != want || among != want {
				t.Errorf("%#x reads as %d, and as %d among other bits; want %d", uint32(code), alone, among, want)
			}
		}
	}
}

func TestHasWantsEveryBit(t *testing.T) {
	if !words["s390x"].Has(BigEndian|Long64) || words["mips"].Has(BigEndian|Long64) {
		t.Error("only s390x is both big-endian and 64-bit")
	}
}

func TestWordsSurviveTheWire(t *testing.T) {
	for goarch, word := range words {
		wire := word.Wire()
		got, err := Parse(wire)
		if err != nil || got != word || word.ByteOrder().Uint32(wire[:]) != uint32(word) {
			t.Errorf("%s: % x gave %v, %v", goarch, wire, got, err)
		}
		if big := wire[0] == 0xff; word.NeedsSwap(words["amd64"]) != big || word.NeedsSwap(words["mips"]) == big {
			t.Errorf("%s: NeedsSwap is wrong for % x", goarch, wire)
		}
	}
}

func FuzzParse(f *testing.F) {
	for _, word := range []uint32{0, 0xffffffff, 0x03000000, 0x01000000, 0x03000001, 0x00409aff, uint32(Local())} {
		f.Add(word)
	}
	f.Fuzz(func(t *testing.T, word uint32) {
		wire := [4]byte(binary.LittleEndian.AppendUint32(nil, word))
		d, err := Parse(wire)
		if first, last := wire[0]&3, wire[3]&3; first^last != 3 || first != 0 && last != 0 {
			if !errors.Is(err, ErrInvalid) || !strings.Contains(Descriptor(word).String(), "invalid") {
				t.Fatalf("% x gave %v, %v", wire, d, err)
			}
			return
		}
		reversed := wire
		slices.Reverse(reversed[:])
		if other, _ := Parse(reversed); err != nil || other != d || d.Wire() != wire && d.Wire() != reversed {
			t.Fatalf("% x gave %v, %v; reversed, %v", wire, d, err, other)
		}
		if !strings.Contains(d.String(), "-endian") {
			t.Fatalf("% x reads as %v", wire, d)
		}
	})
}
