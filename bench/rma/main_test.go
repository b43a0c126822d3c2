package main

import (
	"errors"
	"math"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"gonum.org/v1/gonum/floats"

	"github.com/onesided/onesided/bench/internal/harness"
	"github.com/onesided/onesided/bench/internal/harness/harnesstest"
	"github.com/onesided/onesided/comm"
)

func TestMain(m *testing.M) { harnesstest.Main(m, main) }

func TestBadFlags(t *testing.T) {
	harnesstest.Refuses(t, run, map[string]string{
		"-win dynamic": "allocate, create, allocmem",
		"-run (":       "missing closing )",
		"-run Nothing": "matches no workload",
		"-time 0s":     "-time",
		"-count 0":     "-count",
	})
}

func TestWorkloadsAreThePeers(t *testing.T) {
	source, err := os.ReadFile("../peers/peer.c")
	if err != nil {
		t.Fatal(err)
	}
	var theirs, ours []string
	for _, m := range regexp.MustCompile(`(?:FLUSHED|MEASURE|report)\("(\w+)`).FindAllSubmatch(source, -1) {
		theirs = append(theirs, string(m[1]))
	}
	for _, w := range workloads {
		ours = append(ours, w.name)
	}
	if !slices.Equal(ours, theirs) {
		t.Errorf("ours are %v, the peer's %v", ours, theirs)
	}
}

func TestWorkloadsChangeWhatTheyShould(t *testing.T) {
	const rounds = 3
	// The sum of the target's elements after the rounds.
	sums := map[string]float64{
		"Put8B": 1, "Put64x8B": 64, "Put1MiB": elements, "PutColumn1024": 1024, "Acc8B": rounds, "Acc64KiB": 8192 * rounds,
		"FetchAdd": math.Float64frombits(rounds), "CompareSwap": math.Float64frombits(1), "LockPutUnlock": 1,
	}
	for _, w := range workloads {
		want, writes := sums[w.name]
		if !writes {
			continue
		}
		err := comm.Local(2, func(world *comm.Comm) error {
			p, err := open(world, create)
			if err != nil {
				return err
			}
			if world.Rank() == 0 && w.mode == lockedAll {
				err = errors.Join(p.win.LockAll(), w.repeat(p, rounds), p.win.UnlockAll())
			} else if world.Rank() == 0 {
				err = w.repeat(p, rounds)
			}
			if err := errors.Join(err, world.Barrier()); err != nil {
				return err
			}
			if got := floats.Sum(p.win.Local()); world.Rank() == 1 && got != want {
				t.Errorf("%s left a sum of %v, want %v", w.name, got, want)
			}
			return p.close()
		})
		if err != nil {
			t.Errorf("%s: %v", w.name, err)
		}
	}
}

func TestEveryListedWorkloadRuns(t *testing.T) {
	for _, line := range []string{"-transport shm", "-transport tcp -win create", "-sweep -win allocmem", "-run ^put8b/ -win allocate"} {
		args := strings.Fields(line)
		names, _ := harnesstest.Run(t, run, append(args, "-list")...)
		out, _ := harnesstest.Run(t, run, append(args, "-time", "100us")...)
		for _, l := range harnesstest.Lines(t, out, strings.Fields(names)...) {
			if _, ok := l.Get("allocs/op"); !ok {
				t.Errorf("no allocations in %v", l)
			}
		}
	}
}

func TestNeedsTwoRanks(t *testing.T) {
	if _, err := (harness.Job{Ranks: 3}).Output(t.Context()); err == nil || !strings.Contains(err.Error(), "need 2 ranks") {
		t.Errorf("got %v", err)
	}
}
