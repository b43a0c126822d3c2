//go:build linux

package comm_test

import (
	"errors"
	"flag"
	"reflect"
	"strings"
	"testing"

	"github.com/onesided/onesided/comm"
	"github.com/onesided/onesided/internal/communicator"
	"github.com/onesided/onesided/internal/group"
	"github.com/onesided/onesided/internal/transport/transporttest"
	"github.com/onesided/onesided/rma"
	"github.com/onesided/onesided/test/jobtest"
)

func TestMain(m *testing.M) {
	check(flag.Set("rapid.seed", "1")) // the command line overrides it
	jobtest.Main(m, map[string]func(){
		"abort": abortProgram, "fail": failProgram, "identity": identityProgram, "idle": idleProgram,
		"busy": busyProgram, "allocations": allocationsProgram, "survive": surviveProgram, "stop": stopProgram,
		"traffic": trafficProgram, "stuck": stuckProgram, "bench": benchProgram,
	})
}

var links = []string{"shm", "tcp"}

// local runs body as n ranks. A panic, such as that of check, fails the test.
func local(t *testing.T, n int, body func(c *comm.Comm), opts ...comm.Option) {
	t.Helper()
	transporttest.CheckLeaks(t)
	if err := comm.Local(n, func(c *comm.Comm) error { body(c); return nil }, opts...); err != nil {
		t.Fatal(err)
	}
}

func eachLink(t *testing.T, test func(t *testing.T, link string)) {
	for _, link := range links {
		t.Run(link, func(t *testing.T) { test(t, link) })
	}
}

// onEach is local on every transport.
func onEach(t *testing.T, n int, body func(t *testing.T, c *comm.Comm)) {
	eachLink(t, func(t *testing.T, link string) {
		local(t, n, func(c *comm.Comm) { body(t, c) }, comm.WithTransport(link))
	})
}

func inside(c *comm.Comm) *group.Group { return (*communicator.Comm)(c).Group() }

// die ends a rank of Local as a kill would.
func die(c *comm.Comm) { check(inside(c).Node.Close(false)) }

// awaitDeath returns once a rank, which sends nothing with this tag, is known to have failed.
func awaitDeath(c *comm.Comm, rank int) {
	if _, err := comm.Recv[byte](c, nil, rank, 12345); !errors.Is(err, rma.ErrRankFailed) {
		panic(err)
	}
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func must[T any](v T, err error) T {
	check(err)
	return v
}

func errOf[T any](_ T, err error) error { return err }

func equal[T any](t *testing.T, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

// is checks that err is nil, or else an *rma.Error with a cause.
func is(t *testing.T, err, cause error) {
	t.Helper()
	if _, ours := errors.AsType[*rma.Error](err); !errors.Is(err, cause) || err != nil && !ours {
		t.Errorf("got %v, want %v", err, cause)
	}
}

// says is is, and checks the text too.
func says(t *testing.T, err, cause error, words ...string) {
	t.Helper()
	if is(t, err, cause); err != nil {
		contains(t, err.Error(), words...)
	}
}

func contains(t *testing.T, text string, words ...string) {
	t.Helper()
	for _, word := range words {
		if !strings.Contains(text, word) {
			t.Errorf("%q is not in:\n%s", word, text)
		}
	}
}

// blamed returns the rank that an error names, or -1.
func blamed(err error) int {
	if e, ok := errors.AsType[*rma.Error](err); ok {
		return e.Rank
	}
	return -1
}

// long is a count of int64 that makes a message wait for its receive, and travel in pieces.
const long = 100_000
