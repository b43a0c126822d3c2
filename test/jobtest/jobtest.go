// Package jobtest runs a test binary again as the ranks of a job.
//
// A test package names its programs in TestMain, and its tests start them:
//
//	func TestMain(m *testing.M) {
//		jobtest.Main(m, map[string]func(){"barrier": func() { comm.Main((*comm.Comm).Barrier) }})
//	}
//
//	func TestBarrier(t *testing.T) {
//		jobtest.Job{Program: "barrier", Ranks: 4}.Succeed(t)
//	}
package jobtest

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/onesided/onesided/internal/bootstrap/launch"
)

// variable holds the name of the program that a child process is to run.
const variable = "JOBTEST_PROGRAM"

// Main runs the tests, or, in a process that a Job started, one of programs. It does not return.
// A program finds Job.Args in os.Args[1:], and ends with status 0 if it returns.
func Main(m *testing.M, programs map[string]func()) {
	name, child := os.LookupEnv(variable)
	if !child {
		os.Exit(m.Run())
	}
	program, ok := programs[name]
	if !ok {
		fmt.Fprintf(os.Stderr, "jobtest: TestMain names no program %q\n", name)
		os.Exit(2)
	}
	program()
	os.Exit(0)
}

// A Job is a number of processes that run one of the programs given to Main.
type Job struct {
	Program   string
	Ranks     int
	Args      []string
	Env       []string // KEY=value, added to the test's environment
	KeepGoing bool     // as rmarun -keep-going
}

// Result is how a job ended.
type Result struct {
	Status         int
	Stdout, Stderr string
}

// Group returns the job's ranks, for a caller that needs a launch.Job of its own.
func (j Job) Group() (launch.Group, error) {
	self, err := os.Executable()
	// A program built with -race sleeps for a second at exit unless told not to.
	ours := []string{variable + "=" + j.Program, "GORACE=atexit_sleep_ms=0 " + os.Getenv("GORACE")}
	return launch.Group{N: j.Ranks, Argv: append([]string{self}, j.Args...), Env: slices.Concat(ours, j.Env)}, err
}

// Run runs the job to its end. The ranks never outlive the test binary.
func (j Job) Run(t testing.TB) Result {
	t.Helper()
	result, err := j.RunContext(t.Context())
	if err != nil {
		t.Fatalf("%s: %v\n%s%s", j.Program, err, result.Stdout, result.Stderr)
	}
	return result
}

// RunContext is Run for a caller with no testing.TB. Cancelling ctx kills the ranks.
func (j Job) RunContext(ctx context.Context) (Result, error) {
	group, err := j.Group()
	if err != nil {
		return Result{}, err
	}
	var stdout, stderr strings.Builder
	job := launch.Job{Groups: []launch.Group{group}, KeepGoing: j.KeepGoing, Stdout: &stdout, Stderr: &stderr}
	status, err := job.Run(ctx)
	return Result{status, stdout.String(), stderr.String()}, err
}

// Succeed is Run, and fails the test with the job's output unless its status is 0.
func (j Job) Succeed(t testing.TB) Result {
	t.Helper()
	result := j.Run(t)
	if result.Status != 0 {
		t.Fatalf("%s on %d ranks: status %d\n%s%s", j.Program, j.Ranks, result.Status, result.Stdout, result.Stderr)
	}
	return result
}

// Command returns the program as one process with no launcher. It is killed when the test ends.
func (j Job) Command(t testing.TB) *exec.Cmd {
	t.Helper()
	group, err := j.Group()
	if err != nil {
		t.Fatal(err)
	}
	cmd := exec.CommandContext(t.Context(), group.Argv[0], group.Argv[1:]...)
	cmd.Env = append(os.Environ(), group.Env...)
	return cmd
}
