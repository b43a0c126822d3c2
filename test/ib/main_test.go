//go:build ib && rmadebug

package ib_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/onesided/onesided/comm"
	"github.com/onesided/onesided/internal/bootstrap/launch"
	"github.com/onesided/onesided/test/jobtest"
)

func TestMain(m *testing.M) {
	jobtest.Main(m, map[string]func(){
		"suite":     suite,
		"links":     links,
		"limit":     rank(reachTheLimit),
		"stopped":   rank(useAStoppedRank),
		"counts":    rank(count),
		"dead":      rank(loseAHolder),
		"bystander": rank(loseAWaiterAndTheHome),
		"returning": returning,
	})
}

// rank makes a program of a body that ends the process on a failure.
func rank(body func(*comm.Comm)) func() {
	return func() { comm.Main(func(world *comm.Comm) error { body(world); return nil }) }
}

const forced = "RMA_TRANSPORT=ib"

var forever = context.Background()

// ranks is a number of ranks whose command line begins with a wrapper.
type ranks struct {
	n       int
	wrapper []string
}

// elsewhere makes ranks count as being on another host: those of two users share no memory.
func elsewhere(n int, wrapper ...string) ranks {
	return ranks{n, append(wrapper, "setpriv", "--reuid=65534")}
}

// run runs a job. It fails the test if the job hangs, with the ranks' reports of what they wait for.
func run(t *testing.T, j jobtest.Job, parts ...ranks) jobtest.Result {
	t.Helper()
	var stdout, stderr strings.Builder
	signals := make(chan os.Signal, 2)
	job := launch.Job{KeepGoing: j.KeepGoing, Stdout: &stdout, Stderr: &stderr, Signals: signals}
	for _, part := range parts {
		g, err := j.Group()
		if err != nil {
			t.Fatal(err)
		}
		g.N, g.Argv = part.n, slices.Concat(part.wrapper, g.Argv)
		job.Groups = append(job.Groups, g)
	}
	ctx := t.Context()
	if j.Program != "suite" { // which limits each of its cases
		const patience = 90 * time.Second
		var cancel func()
		ctx, cancel = context.WithTimeout(ctx, patience+5*time.Second)
		defer cancel()
		defer time.AfterFunc(patience, func() { signals <- syscall.SIGQUIT }).Stop()
	}
	status, err := job.Run(ctx)
	if err != nil {
		t.Fatalf("%v\n%s%s", err, &stdout, &stderr)
	}
	return jobtest.Result{Status: status, Stdout: stdout.String(), Stderr: stderr.String()}
}

func succeed(t *testing.T, j jobtest.Job, parts ...ranks) jobtest.Result {
	t.Helper()
	r := run(t, j, parts...)
	if r.Status != 0 {
		t.Fatalf("status %d\n%s%s", r.Status, r.Stdout, r.Stderr)
	}
	return r
}

// The rest is for the ranks.

func check(errs ...error) {
	if err := errors.Join(errs...); err != nil {
		log.Panic(err)
	}
}

func must[T any](v T, err error) T {
	check(err)
	return v
}

func errOf[T any](_ T, err error) error { return err }

func equal[T comparable](what string, got, want T) {
	if got != want {
		log.Panicf("%s: got %v, want %v", what, got, want)
	}
}

func refused(err, kind error, words string) {
	if !errors.Is(err, kind) || !strings.Contains(err.Error(), words) {
		log.Panicf("got error %v, want %v with %q", err, kind, words)
	}
}

func pids(world *comm.Comm) []int {
	all := make([]int, world.Size())
	check(comm.Allgather(world, all, []int{os.Getpid()}))
	return all
}

// stop returns once every thread of a process has stopped.
func stop(pid int) {
	check(syscall.Kill(pid, syscall.SIGSTOP))
	for !inState(pid, "T") {
		time.Sleep(time.Millisecond) // only a parent can wait for it
	}
}

// inState reports whether all the threads that a process has are in a state of proc(5).
func inState(pid int, state string) bool {
	for _, path := range must(filepath.Glob(fmt.Sprintf("/proc/%d/task/*/stat", pid))) {
		if stat, err := os.ReadFile(path); err == nil && !bytes.Contains(stat, []byte(") "+state+" ")) {
			return false
		}
	}
	return true
}
