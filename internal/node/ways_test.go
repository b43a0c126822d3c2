package node

import (
	"testing"
	"time"
)

func TestTheChoiceFollowsTheCheapestWay(t *testing.T) {
	var timings Timings
	const size, rounds = 1 << 20, 4000
	for _, cheapest := range []Way{Streamed, Halved, Across, Streamed} {
		taken := 0
		for range rounds {
			way, took := timings.For(size).Choose(Halved), 200*time.Microsecond
			if way == cheapest {
				taken, took = taken+1, took/2
			}
			timings.For(size).Record(way, size, took)
		}
		if taken < rounds*3/4 {
			t.Errorf("way %d was taken %d times of %d", cheapest, taken, rounds)
		}
	}
}
