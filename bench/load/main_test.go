package main

import (
	"errors"
	"io"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/onesided/onesided/bench/internal/harness"
	"github.com/onesided/onesided/bench/internal/harness/harnesstest"
	"github.com/onesided/onesided/bench/internal/result"
)

func TestMain(m *testing.M) { harnesstest.Main(m, main) }

func TestWorkloadsAreThePeers(t *testing.T) {
	source, err := os.ReadFile("../peers/load.h")
	if err != nil {
		t.Fatal(err)
	}
	var ours, theirs []string
	for _, w := range workloads {
		ours = append(ours, w.name)
	}
	for _, m := range regexp.MustCompile(`LOAD\("(\w+)"`).FindAllSubmatch(source, -1) {
		theirs = append(theirs, string(m[1]))
	}
	if !slices.Equal(ours, theirs) || !slices.Equal(ours, result.Loads) {
		t.Errorf("ours are %v, the peer's %v, and the comparison's %v", ours, theirs, result.Loads)
	}
}

func TestEveryWorkloadRuns(t *testing.T) {
	for _, args := range []string{"-ranks 4", "-win create -transport tcp"} {
		var out, errs strings.Builder
		err := run(t.Context(), strings.Fields(args+" -time 1ms"), &out, &errs)
		if lines := result.Parse(out.String()); err != nil || len(lines) != len(workloads) {
			t.Errorf("%s: %v\n%s%s", args, err, &out, &errs)
		}
	}
}

func TestBadFlags(t *testing.T) {
	for _, args := range []string{"-ranks 3", "-ranks 1", "-run nothing", "-win shared"} {
		if err := run(t.Context(), strings.Fields(args), io.Discard, io.Discard); !errors.Is(err, harness.ErrUsage) {
			t.Errorf("%s: %v", args, err)
		}
	}
}
