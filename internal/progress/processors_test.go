package progress

import (
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
)

func TestSparesAreAddedTwiceAtMost(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	s := spares{samples: processors.samples}
	for _, step := range []struct{ servers, want int }{{0, 2}, {1, 2}, {2, 3}, {2, 3}, {1, 3}} {
		if s.spare(step.servers); runtime.GOMAXPROCS(0) != step.want {
			t.Fatalf("%d processors for %d servers", runtime.GOMAXPROCS(0), step.servers)
		}
	}
	var done atomic.Bool
	var workers sync.WaitGroup
	defer workers.Wait()
	defer done.Store(true)
	for range 6 {
		workers.Go(func() {
			for !done.Load() {
			}
		})
	}
	for runtime.GOMAXPROCS(0) == 3 {
		s.check()
	}
	s.looked = 0
	if s.check(); runtime.GOMAXPROCS(0) != 5 {
		t.Errorf("%d processors for a program that takes all", runtime.GOMAXPROCS(0))
	}
}

func TestTheLastRankRestoresTheProcessors(t *testing.T) {
	defer runtime.SetDefaultGOMAXPROCS()
	t.Setenv("GOMAXPROCS", "")
	for _, automatic := range []bool{true, false} {
		if runtime.SetDefaultGOMAXPROCS(); !automatic {
			runtime.GOMAXPROCS(runtime.GOMAXPROCS(0) + 1)
		}
		var s spares
		before := runtime.GOMAXPROCS(0)
		s.spare(1)
		s.spare(2)
		if s.restore(); runtime.GOMAXPROCS(0) != before+2 || s.automatic != automatic {
			t.Errorf("with a rank left: %d processors, automatic %t", runtime.GOMAXPROCS(0), s.automatic)
		}
		if s.restore(); runtime.GOMAXPROCS(0) != before {
			t.Errorf("%d processors, want %d", runtime.GOMAXPROCS(0), before)
		}
	}
}
