package main

import (
	"strings"
	"testing"

	"github.com/onesided/onesided/bench/internal/harness"
	"github.com/onesided/onesided/bench/internal/harness/harnesstest"
)

func TestMain(m *testing.M) { harnesstest.Main(m, main) }

func TestBadFlags(t *testing.T) {
	harnesstest.Refuses(t, run, map[string]string{
		"-parts all": "ranks, mutexes, windows, bytes, idle, observe", "-ranks 10000": "from 1 to 1024", "-mutexes 0": "-mutexes", "-wait 2": "with a unit",
	})
}

func TestEveryPartRuns(t *testing.T) {
	out, _ := harnesstest.Run(t, run, "-ranks", "3", "-mutexes", "10", "-windows", "2,3", "-mib", "1", "-time", "1ms", "-wait", "5ms")
	lines := harnesstest.Lines(t, out,
		"StartAndEnd/ranks=3", "Barrier/ranks=3", "AllocateAndFree/ranks=3", "Footprint/ranks=3",
		"Create/mutexes=10/ranks=4", "CreateAndLockEach/mutexes=10/ranks=4",
		"Allocate/windows=2/ranks=4", "Allocate/windows=3/ranks=4", "Allocate/MiB=1/ranks=4",
		"Idle/in=Lock", "Idle/in=Recv", "Idle/in=Barrier", "Put8B/RMA_STATS=0", "Put8B/RMA_STATS=1")
	for _, m := range lines[3].Metrics {
		if m.Value <= 0 {
			t.Errorf("a rank holds %v %s", m.Value, m.Unit)
		}
	}
}

func TestRefusesALauncher(t *testing.T) {
	if _, err := (harness.Job{Ranks: 2}).Output(t.Context()); err == nil || !strings.Contains(err.Error(), "without a launcher") {
		t.Errorf("got %v", err)
	}
}
