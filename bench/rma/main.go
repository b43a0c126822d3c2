// Command rma measures one-sided operations between two ranks, under the names that
// bench/peers/peer.c gives the same work. Run it with -help for its flags.
package main

import (
	"context"
	"flag"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/onesided/onesided/bench/internal/harness"
	"github.com/onesided/onesided/comm"
)

const about = `
Measures one-sided operations between two ranks, and prints Go benchmark lines. With no launcher
this program starts its own ranks. Under rmarun, mpiexec or srun it uses that job.`

func main() { harness.Main("rma", run) }

type options struct {
	harness.Placement
	flavors []string
	match   *regexp.Regexp
	batch   time.Duration
	count   int
	sweep   bool
	list    bool
	profile string
}

func parse(args []string, help io.Writer) (*options, error) {
	o := new(options)
	fs := flag.NewFlagSet("rma", flag.ContinueOnError)
	harness.Var(fs, &o.flavors, "win", "allocate,create,allocmem", harness.List(harness.OneOf(allocate, create, allocMem)),
		"`kinds` of window: allocate, create (on a plain slice), allocmem (Create on AllocMem's memory)")
	harness.Var(fs, &o.match, "run", ".", harness.Pattern, "run the workloads whose names match this `regexp`")
	harness.Var(fs, &o.batch, "time", "100ms", harness.Duration(time.Microsecond), "least `time` for a timed batch; BusyTarget takes ten times as long")
	harness.Var(fs, &o.count, "count", "1", harness.Count(1000), "`number` of times to run everything")
	fs.BoolVar(&o.sweep, "sweep", false, "measure Put and Get by size instead")
	fs.BoolVar(&o.list, "list", false, "print the workloads' names and run nothing")
	fs.StringVar(&o.profile, "cpuprofile", "", "write each rank's CPU profile to `prefix`.RANK.prof")
	o.Flags(fs)
	return o, harness.Parse(fs, args, about, help)
}

// chosen returns the workloads to run on one kind of window.
func (o *options) chosen(flavor string) []workload {
	all := workloads
	if o.sweep {
		all = bySize()
	}
	return slices.DeleteFunc(slices.Clone(all), func(w workload) bool {
		return w.only != "" && w.only != flavor || !o.match.MatchString(w.fullName(flavor))
	})
}

func run(ctx context.Context, args []string, stdout, stderr io.Writer) error {
	o, err := parse(args, stdout)
	if err != nil {
		return err
	}
	var names []string
	for _, flavor := range o.flavors {
		for _, w := range o.chosen(flavor) {
			names = append(names, w.fullName(flavor))
		}
	}
	switch {
	case len(names) == 0:
		return harness.Usagef("-run matches no workload; -list names them")
	case o.list:
		_, err := fmt.Fprintln(stdout, strings.Join(names, "\n"))
		return err
	case harness.IsRank():
		o.Main(func(world *comm.Comm) error { return o.inJob(world, stdout) })
		return nil
	}
	return harness.Job{Placement: o.Placement, Ranks: 2, Args: args}.Run(ctx, stdout, stderr)
}

// inJob is one rank's part. Rank 0 reports.
func (o *options) inJob(world *comm.Comm, out io.Writer) error {
	if world.Size() != 2 {
		return harness.Usagef("the workloads need 2 ranks, and the launcher started %d", world.Size())
	}
	if world.Rank() != 0 {
		out = io.Discard
	}
	return harness.Profiled(o.profile, world, func() error {
		for range o.count {
			for _, flavor := range o.flavors {
				if err := measureAll(world, flavor, o.chosen(flavor), o.batch, out); err != nil {
					return err
				}
			}
		}
		return nil
	})
}
