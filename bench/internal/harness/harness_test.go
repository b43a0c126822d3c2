package harness

import (
	"errors"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/onesided/onesided/bench/internal/result"
	"github.com/onesided/onesided/comm"
)

func TestParsersForgiveCaseAndSpaces(t *testing.T) {
	if got, err := List(OneOf("shm", "tcp"))("TCP , Shm,tcp"); err != nil || !slices.Equal(got, []string{"tcp", "shm"}) {
		t.Errorf("list: %v, %v", got, err)
	}
	if got, err := Duration(0)("1.5 MS"); err != nil || got != 1500*time.Microsecond {
		t.Errorf("duration: %v, %v", got, err)
	}
	if got, err := Pattern("put8b"); err != nil || !got.MatchString("Put8B") {
		t.Errorf("pattern: %v, %v", got, err)
	}
}

func TestBatchesGrowWithinBounds(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		n := rapid.IntRange(1, maxBatch-1).Draw(t, "n")
		goal := rapid.Int64Range(1, int64(time.Hour)).Draw(t, "goal")
		took := rapid.Int64Range(0, goal-1).Draw(t, "took")
		if next := grow(n, time.Duration(took), time.Duration(goal)); next <= n || int64(next) > 8*int64(n)+1 {
			t.Fatalf("%d grew to %d", n, next)
		}
	})
}

func TestRanksMeasureTheSameBatches(t *testing.T) {
	var counts [2][]int
	err := comm.Local(2, func(c *comm.Comm) error {
		mine := &counts[c.Rank()]
		line, err := Measure("X", time.Millisecond, c, func(n int) (err error) {
			*mine = append(*mine, n)
			for i := 0; i < n && err == nil; i++ {
				err = c.Barrier()
			}
			return err
		})
		if _, ok := line.Get(result.Allocs); err == nil && (!ok || line.N != int64((*mine)[len(*mine)-1])) {
			t.Errorf("%v after batches of %v", line, *mine)
		}
		return err
	})
	if err != nil || !slices.Equal(counts[0], counts[1]) {
		t.Errorf("%v, with batches %v", err, counts)
	}
}

func TestMeasureStopsAtAnError(t *testing.T) {
	broken := errors.New("broken")
	if _, err := Measure("X", time.Hour, nil, func(int) error { return broken }); !errors.Is(err, broken) {
		t.Errorf("got %v", err)
	}
}
