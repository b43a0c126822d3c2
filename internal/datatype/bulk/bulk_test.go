package bulk

import (
	"bytes"
	"math/rand/v2"
	"testing"
)

func TestCopyIsTheBuiltInCopy(t *testing.T) {
	random := make([]byte, most()+2*least)
	_, _ = rand.NewChaCha8([32]byte{}).Read(random) // never fails
	for _, c := range []struct{ dst, dstLen, src, srcLen int }{
		{0, 0, 0, 0},
		{3, 7, 20, 9},
		{0, least, least, least},
		{least + 9, least + piece + 1, 0, least + 3}, // src is the shorter
		{0, least + 1, 2 * least, 2 * least},         // dst is
		{0, 0, 1, least},
		{1, 2 * least, 0, 2 * least}, // overlapping, both ways
		{0, 2 * least, 1, 2 * least},
		{least - 1, least, 0, least},
		{5, least, 5, least},
		{0, most() + 1, least, most() + 1},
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
