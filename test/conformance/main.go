package conformance

import (
	"flag"
	"fmt"
	"io"
	"os"
	"regexp"
	"runtime/pprof"
	"slices"
	"time"

	"github.com/onesided/onesided/comm"
)

// Main runs the cases that the command line selects as one rank of a job. It returns only if they pass.
func Main() {
	var o Options
	pattern := regexp.MustCompile("")
	flags := flag.NewFlagSet("suite", flag.ExitOnError)
	flags.TextVar(pattern, "run", pattern, "run only the cases whose names match this `regexp`")
	flags.BoolVar(&o.Short, "short", false, "use less data and fewer rounds")
	flags.Uint64Var(&o.Seed, "seed", 1, "seed of the random programs")
	limit := flags.Duration("timeout", 2*time.Minute, "give up on a case after this long, and print all stacks; 0 is never")
	list := flags.Bool("list", false, "print the cases' names and run nothing")
	_ = flags.Parse(os.Args[1:]) // exits on an error

	cases := slices.DeleteFunc(Cases(o), func(c Case) bool { return !pattern.MatchString(c.Name) })
	switch {
	case flags.NArg() > 0:
		fmt.Fprintf(os.Stderr, "suite: unexpected argument %q; pick cases with -run\n", flags.Arg(0))
		os.Exit(2)
	case len(cases) == 0:
		fmt.Fprintf(os.Stderr, "suite: no case matches %q; -list shows them all\n", pattern)
		os.Exit(2)
	case *list:
		for _, c := range cases {
			fmt.Println(c.Name)
		}
	default:
		comm.Main(func(world *comm.Comm) error { return Run(world, cases, *limit, os.Stdout) })
	}
}

// Run runs cases in order until one fails. Rank 0 writes a line to log for each that has passed on
// all ranks. A case that outlasts a positive limit ends the process.
func Run(world *comm.Comm, cases []Case, limit time.Duration, log io.Writer) error {
	if world.Rank() != 0 {
		log = io.Discard
	}
	for _, c := range cases {
		start := time.Now()
		if err := runCase(world, c, limit); err != nil {
			return fmt.Errorf("FAIL %s on rank %d of %d: %w", c.Name, world.Rank(), world.Size(), err)
		}
		fmt.Fprintf(log, "ok   %-44s %6.2fs\n", c.Name, time.Since(start).Seconds())
	}
	fmt.Fprintf(log, "PASS %d cases on %d ranks\n", len(cases), world.Size())
	return nil
}

func runCase(world *comm.Comm, c Case, limit time.Duration) error {
	if limit > 0 {
		defer time.AfterFunc(limit, func() {
			fmt.Fprintf(os.Stderr, "FAIL %s on rank %d of %d: not done after %v\n", c.Name, world.Rank(), world.Size(), limit)
			_ = pprof.Lookup("goroutine").WriteTo(os.Stderr, 1)
			time.Sleep(time.Second) // lets the other ranks print their stacks before the launcher ends them
			os.Exit(1)
		}).Stop()
	}
	if err := c.Run(world); err != nil {
		return err
	}
	return world.Barrier()
}
