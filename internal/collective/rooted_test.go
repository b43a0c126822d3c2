package collective

import (
	"slices"
	"testing"
)

func TestTreesReachEveryRankOnce(t *testing.T) {
	for size := 1; size < 40; size++ {
		for root := range size {
			reached := make([]int, size)
			place := func(rank int) tree { return newTree(rank, size, root) }
			for rank := range size {
				for d := place(rank).farthest(); d > 0; d /= 2 {
					child := place(rank).child(d)
					if reached[child]++; place(child).parent != rank {
						t.Fatalf("size %d, root %d: rank %d disowns its parent %d", size, root, child, rank)
					}
				}
			}
			if reached[root]++; slices.Min(reached) != 1 || slices.Max(reached) != 1 {
				t.Fatalf("size %d, root %d: %v", size, root, reached)
			}
		}
	}
}
