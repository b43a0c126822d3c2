package main

import (
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/onesided/onesided/bench/internal/harness/harnesstest"
	"github.com/onesided/onesided/bench/internal/result"
)

func TestBadFlags(t *testing.T) {
	harnesstest.Refuses(t, run, map[string]string{
		"-rows [": "missing closing ]", "-rows nothing": "matches no row", "-runs 0": "-runs", "-time 1us": "from 1ms", "-peers lam": "system-mpich",
	})
}

func TestList(t *testing.T) {
	out, _ := harnesstest.Run(t, run, "-list", "-rows", "put64")
	const want = "shm/allocate/Put64x8B target 3 shm/allocmem/Put64x8B target 2 shm/create/Put64x8B target 5 tcp/create/Put64x8B target 10"
	if got := strings.Join(strings.Fields(out), " "); got != want {
		t.Errorf("got %s", got)
	}
}

func TestTCPRowsNeverUseAllocatedWindows(t *testing.T) {
	for _, r := range allRows() {
		if r.theirs.link == "tcp" && r.theirs.variant == "allocate" {
			t.Errorf("%s would let Open MPI use shared memory", r.id)
		}
	}
}

// A stage makes contenders with scripted results, and records whose turns came.
type stage struct{ turns []string }

// contender takes the times in turn, one for each job. A time of 0 is a failed job.
func (s *stage) contender(name, library string, share float64, times ...float64) *contender {
	jobs := 0
	return &contender{name: name, library: library, run: func(_ context.Context, j job, names []string) (lines []result.Line, err error) {
		s.turns = append(s.turns, name)
		ns := times[jobs%len(times)]
		jobs++
		if ns == 0 {
			return nil, errors.New("crashed\nwith a long story")
		}
		for _, name := range names {
			line := result.Line{Name: name, N: 1}.With(ns, result.Time)
			if mutexWorkloads[j.program] != "" {
				line = line.With(share, result.Share).With(ns, result.P99)
			}
			lines = append(lines, line)
		}
		return lines, nil
	}}
}

func compared(t *testing.T, pattern string, runs int, us *contender, peers ...*contender) *comparison {
	t.Helper()
	rows := slices.DeleteFunc(allRows(), func(r row) bool { return !regexp.MustCompile(pattern).MatchString(r.id) })
	c := newComparison(rows, us, peers)
	if err := c.measure(t.Context(), runs, true, io.Discard); err != nil {
		t.Fatal(err)
	}
	return c
}

func wantText(t *testing.T, table string, wants ...string) {
	t.Helper()
	for _, want := range wants {
		if !strings.Contains(strings.Join(strings.Fields(table), " "), want) {
			t.Errorf("no %q in\n%s", want, table)
		}
	}
}

func TestTurnsMediansAndRatio(t *testing.T) {
	var s stage
	c := compared(t, "allocate/Put8B", 3, s.contender("us", onesided, 1, 12, 10, 8),
		s.contender("lucky", openMPI, 1, 15, 40, 40), s.contender("slow", mpich, 1, 500), s.contender("steady", mpich, 1, 25))
	if got := strings.Join(s.turns, " "); got != "us lucky slow steady us lucky steady us lucky steady" {
		t.Errorf("turns: %s", got)
	}
	wantText(t, c.table(3, false), "| `shm/allocate/Put8B` | 10 ns ±20% | | 25 ns ±0% | steady | 2.50 | 2 | reached |", "reached: 1 of 1.")
	if err := c.broken(); err != nil {
		t.Error(err)
	}
}

func TestNearMissReadsAsAMiss(t *testing.T) {
	var s stage
	c := compared(t, "allocate/Put8B", 1, s.contender("us", onesided, 1, 1000), s.contender("peer", mpich, 1, 1999))
	wantText(t, c.table(1, false), "| 1.99 | 2 | **missed** |", "reached: 0 of 1.")
}

func TestMutexNeedsAFairShare(t *testing.T) {
	var s stage
	c := compared(t, "shm/mutex/default/ranks=4", 2, s.contender("us", onesided, 0.79, 10),
		s.contender("greedy", mpich, 0.1, 5), s.contender("fair", openMPI, 0.8, 100))
	wantText(t, c.table(2, false), "| fair | 10.0 | 1 | **unfair** |", "greedy was faster but does not count")
}

func TestRowsShareAPeersJob(t *testing.T) {
	var s stage
	compared(t, "shm/(allocmem|create)/Put", 1, s.contender("us", onesided, 1, 1), s.contender("peer", mpich, 1, 1))
	if got := strings.Join(s.turns, " "); got != "us peer us" {
		t.Errorf("turns: %s", got)
	}
}

func TestFailuresAreReported(t *testing.T) {
	var s stage
	c := compared(t, "allocate/Put8B", 2, s.contender("us", onesided, 1, 10, 0), s.contender("peer", mpich, 1, 0))
	wantText(t, c.table(2, false), "10 ns (1 of 2 runs)", "not measured", "- peer failed on shm rma allocate, ranks=2: crashed -",
		"peer has no result for `shm/allocate/Put8B`.")
	if err := c.broken(); err == nil || !strings.Contains(err.Error(), "us failed") || !strings.Contains(err.Error(), "peer gave no result") {
		t.Errorf("got %v", err)
	}
}

func TestRowWithNoPeerAndNoTargetIsLeftOut(t *testing.T) {
	var s stage
	c := compared(t, "shm/(etcd|mutex/default)/ranks=2", 1, s.contender("us", onesided, 1, 1), s.contender("peer", mpich, 1, 2))
	if len(c.matches) != 1 || c.matches[0].id != "shm/mutex/default/ranks=2" {
		t.Errorf("got\n%s", c.table(1, false))
	}
}

func TestTranscriptNoticesTheLastResult(t *testing.T) {
	calls := 0
	out := &transcript{names: []string{"A", "B"}, whenComplete: func() { calls++ }}
	for _, step := range []struct {
		text  string
		calls int
	}{{"BenchmarkA 1 2 ns/op\nnoise\nBenchmarkB 1", 0}, {" 3 ns/op\n", 1}, {"more\n", 1}} {
		if _, err := io.WriteString(out, step.text); err != nil || calls != step.calls {
			t.Fatalf("after %q: %d calls, %v", step.text, calls, err)
		}
	}
}

func TestMissingPeerIsAnError(t *testing.T) {
	if _, err := choose([]*contender{{name: "mpich"}}, []string{"mpich", "etcd"}); err == nil || !strings.Contains(err.Error(), "etcd is not installed") {
		t.Errorf("got %v", err)
	}
}

func TestWholeComparisonWritesItsFiles(t *testing.T) {
	var s stage
	c := compared(t, ".", 2, s.contender("us", onesided, 1, 1), s.contender("a", openMPI, 1, 2000), s.contender("b", etcd, 1, 1e6))
	dir, table := t.TempDir(), c.table(2, false)
	wantText(t, table, "reached: 211 of 211.", "geometric mean", "etcd's lock is replicated", "go through shared memory")
	if err := c.save(dir, table); err != nil {
		t.Fatal(err)
	}
	for _, name := range []string{"table.md", "latency.png", "bandwidth.png", "mutex.png", "ratios.png", "us.shm.txt", "a.tcp.txt"} {
		if info, err := os.Stat(filepath.Join(dir, name)); err != nil || info.Size() == 0 {
			t.Errorf("%s: %v", name, err)
		}
	}
}
