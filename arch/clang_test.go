//go:build clang

package arch

import (
	"os/exec"
	"strconv"
	"strings"
	"testing"
)

// triples names the targets for clang. loong64 is left out: it needs clang 16.
var triples = map[string]string{
	"386":      "i686-linux-gnu",
	"amd64":    "x86_64-linux-gnu",
	"arm":      "arm-linux-gnueabihf",
	"arm64":    "aarch64-linux-gnu",
	"mips":     "mips-linux-gnu",
	"mipsle":   "mipsel-linux-gnu",
	"mips64":   "mips64-linux-gnuabi64",
	"mips64le": "mips64el-linux-gnuabi64",
	"ppc64":    "powerpc64-linux-gnu",
	"ppc64le":  "powerpc64le-linux-gnu",
	"riscv64":  "riscv64-linux-gnu",
	"s390x":    "s390x-linux-gnu",
}

func TestWordsAgreeWithClang(t *testing.T) {
	for goarch, triple := range triples {
		t.Run(goarch, func(t *testing.T) {
			d := words[goarch]
			order := 1234
			if d.Has(BigEndian) {
				order = 4321
			}
			intel := 0
			if d.Has(LongDoubleIntel) {
				intel = 1
			}
			var source strings.Builder
			for expression, want := range map[string]int{
				"__BYTE_ORDER__":             order,
				"8 * __SIZEOF_LONG__":        d.LongBits(),
				"8 * sizeof(_Bool)":          d.BoolBits(),
				"8 * __SIZEOF_LONG_DOUBLE__": d.LongDoubleBits(),
				"__LDBL_MAX_EXP__":           1 << (d.ExponentBits() - 1),
				"__LDBL_MANT_DIG__":          d.MantissaBits(),
				"__LDBL_MANT_DIG__ == 64":    intel, // only the x87 format has that precision
			} {
				claim := "(" + expression + ") == " + strconv.Itoa(want)
				source.WriteString("_Static_assert(" + claim + ", " + strconv.Quote(claim) + ");\n")
			}
			clang := exec.CommandContext(t.Context(), "clang", "--target="+triple, "-fsyntax-only", "-x", "c", "-")
			clang.Stdin = strings.NewReader(source.String())
			if out, err := clang.CombinedOutput(); err != nil {
				t.Errorf("%v: %v\n%s", d, err, out)
			}
		})
	}
}
