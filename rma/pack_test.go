package rma_test

import (
	"errors"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/onesided/onesided/rma"
)

func TestPackAndUnpackMatchAListOfIndexes(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		indexes := rapid.SliceOfDistinct(rapid.IntRange(0, 39), rapid.ID).Draw(t, "indexes")
		l, src := rma.Indexed(slices.Repeat([]int{1}, len(indexes)), indexes), rapid.SliceOfN(rapid.Int16(), 40, 40).Draw(t, "src")
		packed, spread := make([]int16, len(indexes)), make([]int16, 40)
		if err := errors.Join(rma.Pack(packed, src, l), rma.Unpack(spread, l, packed)); err != nil {
			t.Fatal(err)
		}
		for i, v := range spread {
			if at := slices.Index(indexes, i); at < 0 && v != 0 || at >= 0 && (v != src[i] || packed[at] != v) {
				t.Fatalf("element %d: packed %v, spread %v", i, packed, spread)
			}
		}
		if len(packed) > 0 && !errors.Is(rma.Pack(packed[1:], src, l), rma.ErrRange) {
			t.Fatal("a short dst is not ErrRange")
		}
	})
}
