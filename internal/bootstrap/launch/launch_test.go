package launch

import (
	"bytes"
	"context"
	"errors"
	"io"
	"os"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"go.uber.org/goleak"

	"github.com/onesided/onesided/rma"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func shell(n int, script string, env ...string) []Group {
	return []Group{{N: n, Argv: []string{"sh", "-c", script}, Env: env}}
}

func TestRunLeavesNoDescriptor(t *testing.T) {
	t.Setenv("RMA_RANK", "5") // of an outer job
	var open [2]int
	for i := range open {
		var out bytes.Buffer
		job := Job{Groups: shell(2, "echo $PMI_RANK $WORD$RMA_RANK $(cat)", "WORD=w"), Stdin: strings.NewReader("in"), Stdout: &out}
		status, err := job.Run(t.Context())
		if lines := slices.Sorted(strings.Lines(out.String())); status != 0 || err != nil || !slices.Equal(lines, []string{"0 w in\n", "1 w\n"}) {
			t.Fatalf("got %d, %v, %q", status, err, lines)
		}
		entries, err := os.ReadDir("/proc/self/fd")
		if err != nil {
			t.Fatal(err)
		}
		open[i] = len(entries)
	}
	if open[0] != open[1] {
		t.Errorf("descriptors went from %d to %d", open[0], open[1])
	}
}

type writerFunc func([]byte) (int, error)

func (f writerFunc) Write(p []byte) (int, error) { return f(p) }

func TestCancellingKillsTheRanks(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	job := Job{Groups: shell(3, "echo; sleep 600"), Stdout: writerFunc(func(p []byte) (int, error) { cancel(); return len(p), nil })}
	if status, err := job.Run(ctx); status == 0 || !errors.Is(err, context.Canceled) {
		t.Errorf("got %d, %v", status, err)
	}
}

func TestLostOutputIsAnError(t *testing.T) {
	job := Job{Groups: shell(2, "seq 100000"), Stdout: writerFunc(func([]byte) (int, error) { return 0, io.ErrShortWrite })}
	if status, err := job.Run(t.Context()); status == 0 || !errors.Is(err, io.ErrShortWrite) {
		t.Errorf("got %d, %v", status, err)
	}
}

func TestBadJobs(t *testing.T) {
	for _, job := range []Job{{}, {Groups: []Group{{N: 1}}}, {Groups: shell(0, "")}, {Groups: shell(1, ""), Bind: []CPUs{{-1}}}} {
		if status, err := job.Run(t.Context()); status == 0 || !errors.Is(err, rma.ErrArg) {
			t.Errorf("%+v: got %d, %v", job, status, err)
		}
	}
}

func TestWithinKeepsAllowedCPUs(t *testing.T) {
	cores, err := Cores()
	if err != nil {
		t.Fatal(err)
	}
	const absent = 1 << 20
	if got, err := Within([]CPUs{{absent}, {cores[0][0], absent}}); err != nil || len(got) != 1 || !slices.Equal(got[0], cores[0]) {
		t.Errorf("got %v, %v", got, err)
	}
	if _, err := Within([]CPUs{{absent}}); !errors.Is(err, rma.ErrArg) {
		t.Errorf("got %v", err)
	}
}

func TestOverlongLineArrivesInPieces(t *testing.T) {
	text := strings.Repeat("x", 2*maxLine+5) + "\nend"
	var out bytes.Buffer
	s := newSupervisor(&Job{Stdout: &out}, 1)
	s.stdout.forward(0, iotest.HalfReader(strings.NewReader(text)))
	if out.String() != text {
		t.Errorf("got %d bytes of %d", out.Len(), len(text))
	}
}

func TestTheCauseIsBlamedAndNotThoseWhoNoticed(t *testing.T) {
	s := newSupervisor(new(Job), 3)
	for _, e := range []ending{{rank: 0, code: 1}, {rank: 2, signal: 11}, {rank: 1, code: 1}} {
		s.judge(e)
	}
	if s.cause.rank != 2 || s.cause.status() != 139 {
		t.Errorf("blamed %v", s.cause)
	}
}
