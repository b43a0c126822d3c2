// Command load measures what programs do: all ranks work at once, each towards the next. Its workloads
// are those of bench/peers/load.h. Run it with -help for its flags.
package main

import (
	"context"
	"flag"
	"fmt"
	"io"
	"regexp"
	"slices"
	"time"

	"github.com/onesided/onesided/bench/internal/harness"
	"github.com/onesided/onesided/comm"
)

const about = `
Measures workloads in which all ranks work at once, and prints Go benchmark lines. With no launcher
this program starts its own ranks. Under rmarun, mpiexec or srun it uses that job.`

func main() { harness.Main("load", run) }

type options struct {
	harness.Placement
	flavor  string
	match   *regexp.Regexp
	batch   time.Duration
	ranks   int
	profile string
}

func run(ctx context.Context, args []string, stdout, stderr io.Writer) error {
	o := new(options)
	fs := flag.NewFlagSet("load", flag.ContinueOnError)
	harness.Var(fs, &o.flavor, "win", "allocate", harness.OneOf("allocate", "create"), "`kind` of window: allocate, or create on a plain slice")
	harness.Var(fs, &o.match, "run", ".", harness.Pattern, "run the workloads whose names match this `regexp`")
	harness.Var(fs, &o.batch, "time", "100ms", harness.Duration(time.Microsecond), "least `time` for a timed batch")
	harness.Var(fs, &o.ranks, "ranks", "2", harness.Count(mostRanks), "`number` of ranks: a power of two, from 2")
	fs.StringVar(&o.profile, "cpuprofile", "", "write each rank's CPU profile to `prefix`.RANK.prof")
	o.Flags(fs)
	switch err := harness.Parse(fs, args, about, stdout); {
	case err != nil:
		return err
	case !slices.ContainsFunc(workloads, o.wants):
		return harness.Usagef("-run matches no workload")
	case harness.IsRank():
		o.Main(func(world *comm.Comm) error {
			return harness.Profiled(o.profile, world, func() error { return o.inJob(world, stdout) })
		})
		return nil
	}
	if err := checkRanks(o.ranks); err != nil {
		return err
	}
	return harness.Job{Placement: o.Placement, Ranks: o.ranks, Args: args}.Run(ctx, stdout, stderr)
}

func checkRanks(n int) error {
	if n < 2 || n > mostRanks || n&(n-1) != 0 {
		return harness.Usagef("the workloads need a power of two of ranks, from 2 to %d, not %d", mostRanks, n)
	}
	return nil
}

func (o *options) nameOf(w workload) string { return w.name + "/win=" + o.flavor }
func (o *options) wants(w workload) bool    { return o.match.MatchString(o.nameOf(w)) }

// inJob is one rank's part. Rank 0 reports.
func (o *options) inJob(world *comm.Comm, out io.Writer) error {
	if err := checkRanks(world.Size()); err != nil {
		return err
	}
	r, err := newRank(world, o.flavor)
	if err != nil {
		return err
	}
	defer r.win.Close()
	for _, w := range workloads {
		if !o.wants(w) {
			continue
		}
		line, err := r.measure(w, o.nameOf(w), o.batch)
		if err == nil && r.me == 0 {
			_, err = fmt.Fprintln(out, line)
		}
		if err != nil {
			return fmt.Errorf("%s: %w", o.nameOf(w), err)
		}
	}
	return nil
}
