package arch

import (
	"math/bits"
	"runtime"

	"golang.org/x/sys/cpu"
)

// The formats of long double.
const (
	binary64     = LongDouble64 | Exponent11 | Mantissa53
	binary128    = LongDouble128 | Exponent15 | Mantissa113
	doubleDouble = LongDouble128 | Exponent11 | Mantissa106
	x87          = Exponent15 | Mantissa64 | LongDoubleIntel
)

// Local returns the word of the running program.
func Local() Descriptor {
	d := HeaderSet | Unused | longDouble(runtime.GOARCH)
	if cpu.IsBigEndian {
		d |= BigEndian
	}
	if bits.UintSize == 64 {
		d |= Long64
	}
	return d
}

// longDouble returns the format of long double in the Linux ABI of a GOARCH. On ppc64le that is
// IBM's pair of doubles, as in Debian; some distributions build with binary128 instead.
func longDouble(goarch string) Descriptor {
	switch goarch {
	case "386":
		return LongDouble96 | x87
	case "amd64":
		return LongDouble128 | x87
	case "ppc64", "ppc64le":
		return doubleDouble
	case "arm64", "loong64", "mips64", "mips64le", "riscv64", "s390x":
		return binary128
	default: // arm, mips, mipsle
		return binary64
	}
}
