package bulk

import (
	"bytes"
	"math/rand/v2"
	"testing"

	"pgregory.net/rapid"
)

func TestCopyIsTheBuiltInCopy(t *testing.T) {
	random := make([]byte, most()+2*long)
	_, _ = rand.NewChaCha8([32]byte{}).Read(random) // never fails
	for _, c := range []struct{ dst, dstLen, src, srcLen int }{
		{0, 0, 0, 0},
		{3, 7, 20, 9},
		{0, long, long, long},
		{long + 9, long + piece + 1, 0, long + 3}, // src is the shorter
		{0, long + 1, 2 * long, 2 * long},         // dst is
		{0, 0, 1, long},
		{1, 2 * long, 0, 2 * long}, // overlapping, both ways
		{0, 2 * long, 1, 2 * long},
		{long - 1, long, 0, long},
		{5, long, 5, long},
		{0, most() + 1, long, most() + 1},
	} {
		end := max(c.dst+c.dstLen, c.src+c.srcLen) + 64
		got, want := bytes.Clone(random[:end]), bytes.Clone(random[:end])
		Copy(got[c.dst:][:c.dstLen], got[c.src:][:c.srcLen])
		copy(want[c.dst:][:c.dstLen], want[c.src:][:c.srcLen])
		if !bytes.Equal(got, want) {
			t.Errorf("%+v: memory differs", c)
		}
	}
}

func TestEveryLengthAndAlignment(t *testing.T) {
	random := make([]byte, 128<<10)
	_, _ = rand.NewChaCha8([32]byte{}).Read(random) // never fails
	rapid.Check(t, func(t *rapid.T) {
		n, from := rapid.IntRange(least-1, 40<<10).Draw(t, "n"), rapid.IntRange(0, 64<<10).Draw(t, "from")
		to := rapid.OneOf(rapid.IntRange(0, 64<<10), rapid.Just(from+48<<10)).Draw(t, "to") % (80 << 10)
		got, want := bytes.Clone(random), bytes.Clone(random)
		Copy(got[to:], got[from:][:n])
		if copy(want[to:], want[from:][:n]); !bytes.Equal(got, want) {
			t.Fatal("memory differs")
		}
	})
}
