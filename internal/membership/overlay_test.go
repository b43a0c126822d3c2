package membership

import (
	"math/rand/v2"
	"slices"
	"testing"
)

// News reaches every survivor, over few links and in few hops, however many ranks are gone.
func TestNeighboursJoinTheSurvivors(t *testing.T) {
	const size, doublings = 256, 8
	r := rand.New(rand.NewPCG(1, 1))
	for deaths := range size {
		order, hops := r.Perm(size), map[int]int{}
		dead, start := order[:deaths], order[deaths]
		hops[start] = 0
		for queue := []int{start}; len(queue) > 0; queue = queue[1:] {
			from := queue[0]
			next := slices.Collect(Neighbours(from, size, func(rank int) bool { return slices.Contains(dead, rank) }))
			if len(next) > doublings+1 || slices.Contains(next, from) || hops[from] > doublings {
				t.Fatalf("%d deaths: rank %d, after %d hops, has neighbours %v", deaths, from, hops[from], next)
			}
			for _, to := range next {
				if _, seen := hops[to]; !seen {
					hops[to], queue = hops[from]+1, append(queue, to)
				}
			}
		}
		if len(hops) != size-deaths {
			t.Fatalf("%d deaths: %d ranks are reached", deaths, len(hops))
		}
	}
}
