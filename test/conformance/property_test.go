//go:build linux

package conformance_test

import (
	"encoding/json"
	"errors"
	"flag"
	"os"
	"path/filepath"
	"testing"

	"pgregory.net/rapid"

	"github.com/onesided/onesided/comm"
	"github.com/onesided/onesided/test/conformance"
	"github.com/onesided/onesided/test/jobtest"
)

var programs = rapid.Custom(func(t *rapid.T) conformance.Program {
	return conformance.NewProgram(func(n int) int { return rapid.IntRange(0, n-1).Draw(t, "choice") })
})

// seeded makes rapid repeatable, unless the command line has given it a seed.
func seeded(t *testing.T) {
	if flag.Lookup("rapid.seed").Value.String() == "0" {
		if err := flag.Set("rapid.seed", "1"); err != nil {
			t.Fatal(err)
		}
	}
}

func TestProgramsMatchTheModelUnderLocal(t *testing.T) {
	seeded(t)
	for _, transport := range transports {
		t.Run(transport, rapid.MakeCheck(func(t *rapid.T) {
			ranks, p := rapid.IntRange(1, 5).Draw(t, "ranks"), programs.Draw(t, "program")
			if err := comm.Local(ranks, p.Run, comm.WithTransport(transport)); err != nil {
				t.Fatal(err)
			}
		}))
	}
}

func TestNonBlockingCollectivesMatchTheModel(t *testing.T) {
	seeded(t)
	rapid.Check(t, func(t *rapid.T) {
		ranks, choices := rapid.IntRange(1, 9).Draw(t, "ranks"), rapid.SliceOfN(rapid.IntRange(0, 1<<20), 1, 8).Draw(t, "choices")
		transport := comm.WithTransport(rapid.SampledFrom(transports).Draw(t, "transport"))
		if err := comm.Local(ranks, func(c *comm.Comm) error { return conformance.RunOverlap(c, choices) }, transport); err != nil {
			t.Fatal(err)
		}
	})
}

func TestProgramsMatchTheModelAsProcesses(t *testing.T) {
	seeded(t)
	file := filepath.Join(t.TempDir(), "program.json")
	rapid.Check(t, func(t *rapid.T) {
		job := jobtest.Job{
			Program: "program",
			Ranks:   rapid.IntRange(1, 5).Draw(t, "ranks"),
			Env:     over(rapid.SampledFrom(transports).Draw(t, "transport")),
			Args:    []string{file},
		}
		text, err := json.Marshal(programs.Draw(t, "program"))
		if err := errors.Join(err, os.WriteFile(file, text, 0o600)); err != nil {
			t.Fatal(err)
		}
		if result, err := job.RunContext(t.Context()); err != nil || result.Status != 0 {
			t.Fatalf("%v, status %d\n%s", err, result.Status, result.Stderr)
		}
	})
}

func replayProgram(world *comm.Comm) error {
	var p conformance.Program
	text, err := os.ReadFile(os.Args[1])
	if err := errors.Join(err, json.Unmarshal(text, &p)); err != nil {
		return err
	}
	return p.Run(world)
}
