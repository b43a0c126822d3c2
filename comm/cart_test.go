package comm_test

import (
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/onesided/onesided/comm"
)

func TestDimsAreTheClosestFactors(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		ranks, fixed := rapid.IntRange(1, 400).Draw(t, "ranks"), rapid.IntRange(1, 5).Draw(t, "fixed")
		var want []int
		for a := 1; want == nil; a++ {
			for b := 1; b <= a && want == nil; b++ {
				if c := ranks / (a * b); a*b*c == ranks && c <= b {
					want = []int{a, fixed, b, c}
				}
			}
		}
		if dims := []int{0, fixed, 0, 0}; comm.Dims(ranks*fixed, dims) != nil || !slices.Equal(dims, want) {
			t.Fatalf("got %v, want %v", dims, want)
		}
	})
}
