// Package launch starts the ranks of a job on this machine and serves them PMI-1.
// It is the body of rmarun, and lets benchmarks and tests start their own ranks.
package launch

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"runtime"
	"slices"

	"github.com/onesided/onesided/internal/bootstrap"
	"github.com/onesided/onesided/internal/bootstrap/pmi"
	"github.com/onesided/onesided/rma"
)

// A Group is a run of consecutive ranks with one command line.
type Group struct {
	N    int
	Argv []string
	Env  []string // KEY=value, added to this process's environment
}

// A Job describes the ranks to start.
type Job struct {
	Groups []Group

	// KeepGoing lets the other ranks go on when one fails. An abort still ends the job.
	KeepGoing bool

	// Bind pins rank i to the CPUs of Bind[i%len(Bind)]. If it is empty, ranks are not pinned.
	Bind []CPUs

	// Stdin goes to rank 0. Unless it is an *os.File, one Read of it may outlast Run.
	Stdin io.Reader

	// Stdout and Stderr get the ranks' output in whole lines, one Write at a time; nil discards it.
	// Stderr also gets the report of which rank failed.
	Stdout, Stderr io.Writer

	// Signals, if not nil, carries signals to pass on to the ranks: see [Notify].
	Signals <-chan os.Signal
}

// Run starts the ranks, waits for them, and kills whatever is left in their process groups.
// The kernel does the same if this process dies first. Cancelling ctx kills the ranks.
//
// The status is that of the rank that failed first, with 128+n for signal n, or 0. With KeepGoing,
// ranks killed by a signal do not count. The error is not nil, and the status then not 0, if the
// job could not be started, ctx was cancelled, or output could not be written.
func (j *Job) Run(ctx context.Context) (status int, err error) {
	size, err := j.size()
	if err != nil {
		return 2, err
	}
	for _, g := range j.Groups {
		if _, err := exec.LookPath(g.Argv[0]); err != nil {
			return startStatus(err), explainLookup(g.Argv[0], err)
		}
	}

	// A rank inherits its CPUs from the thread that starts it, and is killed if that thread ends.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()

	s := newSupervisor(j, size)
	if err := j.start(ctx, s, size); err != nil {
		s.fail(startStatus(err), err)
	}
	return s.wait(ctx)
}

func (j *Job) size() (int, error) {
	if len(j.Groups) == 0 {
		return 0, fmt.Errorf("%w: a job needs a program", rma.ErrArg)
	}
	size := 0
	for _, g := range j.Groups {
		switch {
		case len(g.Argv) == 0:
			return 0, fmt.Errorf("%w: a group needs a program", rma.ErrArg)
		case g.N < 1 || g.N > bootstrap.MaxRanks-size:
			return 0, fmt.Errorf("%w: %d ranks of %s: a group needs at least 1, and a job has at most %d",
				rma.ErrArg, g.N, g.Argv[0], bootstrap.MaxRanks)
		}
		size += g.N
	}
	return size, nil
}

// start starts the ranks in order, and hands each to s.
func (j *Job) start(ctx context.Context, s *supervisor, size int) error {
	server := pmi.NewServer(size, s.abort)
	inherited := bootstrap.WithoutRank(os.Environ())
	introduce, err := introductions(size)
	if err != nil {
		return err
	}
	for app, g := range j.Groups {
		for range g.N {
			if ctx.Err() != nil {
				return context.Cause(ctx)
			}
			p := &process{rank: len(s.ranks), cmd: exec.Command(g.Argv[0], g.Argv[1:]...)}
			p.cmd.Env = slices.Concat(inherited, g.Env, introduce(p.rank))
			var cpus CPUs
			if len(j.Bind) > 0 {
				cpus = j.Bind[p.rank%len(j.Bind)]
			}
			var stdin io.Reader
			if p.rank == 0 {
				stdin = j.Stdin
			}
			if err := p.start(stdin, cpus); err != nil {
				return fmt.Errorf("cannot start rank %d: %w", p.rank, err)
			}
			s.watch(p, func() error { return server.Serve(p.Socket, p.rank, app) })
		}
	}
	return nil
}
