//go:build qemu

package arch

import (
	"maps"
	"slices"
	"strings"
	"testing"
)

// TestUnits runs the tests of the packages that know of bytes, words or assembly.
func TestUnits(t *testing.T) {
	targets := []string{"s390x", "mips", "386", "arm64"}
	if !testing.Short() {
		targets = append(targets, "arm", "ppc64", "ppc64le", "riscv64")
	}
	for _, goarch := range targets {
		t.Run(goarch, func(t *testing.T) {
			goTool(t, goarch, "test", "-short", "-count=1", "-vet=off", "-exec="+strings.Join(emulators[goarch], " "),
				"./arch", "./internal/datatype", "./internal/datatype/layout")
		})
	}
}

func TestWordsAgreeWithClang(t *testing.T) {
	goTool(t, "amd64", "test", "-count=1", "-tags=clang", "-run=Clang", "./arch")
}

// TestVet leaves out the packages that draw plots or need gonum, which are slow to compile. The short
// form takes only the packages with assembly.
func TestVet(t *testing.T) {
	targets := slices.Sorted(maps.Keys(emulators))
	packages := []string{"./arch", "./cmd/...", "./comm", "./ib", "./internal/...", "./mutex", "./rma", "./window", "./test/conformance/..."}
	if testing.Short() {
		targets, packages = []string{"s390x", "mips", "386", "arm64"}, []string{"./arch", "./internal/datatype", "./internal/sys"}
	}
	for _, goarch := range targets {
		t.Run(goarch, func(t *testing.T) { goTool(t, goarch, append([]string{"vet"}, packages...)...) })
	}
}
