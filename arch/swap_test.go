package arch

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
)

var swaps = []struct {
	unit       int
	swap, twin func(dst, src []byte)
}{{2, Swap16, swap16}, {4, Swap32, swap32}, {8, Swap64, swap64}}

func TestSwapAtEveryLengthAndAlignment(t *testing.T) {
	const long = 1<<20 + 171 // more than one call to assembly takes
	noise := make([]byte, long+256)
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise) // never fails
	for _, s := range swaps {
		compare := func(to, from, n int) {
			src, whole := bytes.Clone(noise[:from+n])[from:], n-n%s.unit
			old := noise[100:][:to+n+64]
			got, twin, want := bytes.Clone(old), bytes.Clone(old), bytes.Clone(old)
			copy(want[to:], src[:whole])
			for unit := range slices.Chunk(want[to:][:whole], s.unit) {
				slices.Reverse(unit)
			}
			s.swap(got[to:], src)
			s.twin(twin[to:], src)
			if !bytes.Equal(got, want) || !bytes.Equal(twin, want) || !bytes.Equal(src, noise[from:][:n]) {
				t.Fatalf("unit %d: %d bytes from offset %d to %d differ", s.unit, n, from, to)
			}
			if s.swap(got[to:], got[to:][:n]); !bytes.Equal(got[to:][:whole], src[:whole]) {
				t.Fatalf("unit %d: %d bytes in place at offset %d differ", s.unit, n, to)
			}
		}
		for n := range 420 {
			compare(n%33, n%37, n)
		}
		compare(1, 3, long)
	}
}

func TestSwapRefusesAShortDestination(t *testing.T) {
	for _, s := range swaps {
		t.Run(fmt.Sprint(s.unit), func(t *testing.T) {
			memory := make([]byte, 256)
			defer func() {
				if r := recover(); r == nil || bytes.Contains(memory, []byte{1}) {
					t.Errorf("panic %v, memory %v", r, memory)
				}
			}()
			s.swap(memory[:255], bytes.Repeat([]byte{1}, 256))
		})
	}
}

func BenchmarkSwap1MiB(b *testing.B) {
	dst, src := bytes.Repeat([]byte{1}, 1<<20), bytes.Repeat([]byte{2}, 1<<20)
	run := func(name string, f func(dst, src []byte)) {
		b.Run(name, func(b *testing.B) {
			b.SetBytes(1 << 20)
			for b.Loop() {
				f(dst, src)
			}
		})
	}
	run("copy", func(dst, src []byte) { copy(dst, src) })
	for _, s := range swaps {
		run(fmt.Sprint("Swap", 8*s.unit), s.swap)
	}
}
