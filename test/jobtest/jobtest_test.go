package jobtest_test

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/onesided/onesided/test/jobtest"
)

func TestMain(m *testing.M) {
	jobtest.Main(m, map[string]func(){
		"echo": func() { fmt.Printf("%s/%s/%s\n", os.Getenv("PMI_RANK"), os.Args[1], os.Getenv("WORD")) },
		"fail": func() { os.Exit(7) },
	})
}

var echo = jobtest.Job{Program: "echo", Ranks: 2, Args: []string{"a"}, Env: []string{"WORD=b"}}

func TestRanksGetArgumentsAndEnvironment(t *testing.T) {
	lines := slices.Sorted(strings.FieldsSeq(echo.Succeed(t).Stdout))
	if want := []string{"0/a/b", "1/a/b"}; !slices.Equal(lines, want) {
		t.Errorf("got %q, want %q", lines, want)
	}
}

func TestCommandHasNoLauncher(t *testing.T) {
	if out, err := echo.Command(t).Output(); err != nil || string(out) != "/a/b\n" {
		t.Errorf("got %q, %v", out, err)
	}
}

func TestStatus(t *testing.T) {
	for program, want := range map[string]int{"fail": 7, "unknown": 2} {
		if got := (jobtest.Job{Program: program, Ranks: 1}).Run(t); got.Status != want {
			t.Errorf("%s: got %+v, want status %d", program, got, want)
		}
	}
}
