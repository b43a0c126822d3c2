// Command mutex_contention measures ranks that fight over a mutex. Run it with -help for its flags.
package main

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io"
	"slices"
	"strconv"
	"time"

	"github.com/onesided/onesided/bench/internal/chart"
	"github.com/onesided/onesided/bench/internal/contend"
	"github.com/onesided/onesided/bench/internal/harness"
	"github.com/onesided/onesided/comm"
)

const about = `
Ranks lock and unlock in a loop. There is a row for each combination of the lists. The workloads are
  counter      get, flush, put and flush of a counter, which is checked at the end
  empty        nothing inside the lock
  read-mostly  counter, but nine turns in ten only read, under a reader-writer mutex
  keys         counter, on many keys of which a few are hot (Zipf's law, exponent 1.1)
With no launcher this program starts its own ranks. Under rmarun, mpiexec or srun it uses that job.`

func main() { harness.Main("mutex_contention", run) }

type options struct {
	contend.Config
	bind                            bool
	ranks                           []int
	ranksGiven                      bool
	transports, workloads, policies []string
	holds                           []time.Duration
	mutexes, keys, repeats          int
	quantum                         time.Duration
	format, plot, profile           string
	quiet                           bool
}

func parse(args []string, help io.Writer) (*options, error) {
	o := &options{transports: []string{""}}
	fs := flag.NewFlagSet("mutex_contention", flag.ContinueOnError)
	harness.Var(fs, &o.ranks, "ranks", "1,2,4,16", harness.List(harness.Count(harness.MaxRanks)), "`counts` of ranks to try")
	fs.Func("transport", "`transports` to try between all ranks: shm, tcp or ib (default the best for each pair)", func(text string) (err error) {
		o.transports, err = harness.List(harness.OneOf("shm", "tcp", "ib"))(text)
		return err
	})
	harness.Var(fs, &o.workloads, "workload", contend.Counter, harness.List(harness.OneOf(contend.Counter, contend.Empty, contend.ReadMostly, contend.Keys)), "`workloads` to try")
	harness.Var(fs, &o.policies, "policy", "default,quantum,spin,mpix", harness.List(harness.OneOf("default", "quantum", "spin", "mpix")), "`policies` to try; spin and mpix are baselines")
	harness.Var(fs, &o.holds, "hold", "0s", harness.List(harness.Duration(0)), "`times` to try of computing with the mutex held")
	harness.Var(fs, &o.Think, "think", "0s", harness.Duration(0), "`time` spent computing between locks")
	harness.Var(fs, &o.mutexes, "mutexes", "1", harness.Count(1<<20), "`number` of mutexes, spread over the ranks; each lock picks one at random; not for the workload keys")
	harness.Var(fs, &o.keys, "keys", "1000", harness.Count(1<<20), "`number` of keys, for the workload keys")
	harness.Var(fs, &o.Goroutines, "goroutines", "1", harness.Count(4096), "`number` of contending goroutines in each rank")
	harness.Var(fs, &o.Duration, "duration", "200ms", harness.Duration(time.Millisecond), "`time` for each run")
	harness.Var(fs, &o.repeats, "repeat", "3", harness.Count(1000), "`number` of runs for each row, which shows the median one")
	harness.Var(fs, &o.quantum, "quantum", "1ms", harness.Duration(time.Microsecond), "`time` for which the quantum policy lets a rank retake the mutex")
	harness.Var(fs, &o.format, "format", "table", harness.OneOf("table", "bench", "csv", "json"), "output `format`: table, bench (Go benchmark lines), csv or json")
	harness.Var(fs, &o.plot, "plot", "", chart.Path, "also draw throughput, waits and share in this .png, .svg or .pdf `file`")
	fs.StringVar(&o.profile, "cpuprofile", "", "write each rank's CPU profile of the last job to `prefix`.RANK.prof")
	fs.BoolVar(&o.bind, "bind", false, "pin the ranks that this program starts to one CPU each, in turn")
	fs.BoolVar(&o.quiet, "quiet", false, "show no progress")
	err := harness.Parse(fs, args, about, help)
	o.ranksGiven = harness.Given(fs, "ranks")
	return o, err
}

func run(ctx context.Context, args []string, stdout, stderr io.Writer) error {
	o, err := parse(args, stdout)
	switch {
	case err != nil:
		return err
	case !harness.IsRank():
		return o.sweep(stdout, stderr, func(r row) (row, error) { return o.launch(ctx, r, stderr) })
	case len(o.transports) > 1:
		return harness.Usagef("a launcher's job has one -transport")
	}
	harness.Placement{Transport: o.transports[0]}.Main(func(world *comm.Comm) error { return o.inJob(ctx, world, stdout, stderr) })
	return nil
}

// plan returns a row, without its results, for every combination of the lists.
func (o *options) plan() (rows []row) {
	for _, transport := range o.transports {
		for _, workload := range o.workloads {
			for _, hold := range o.holds {
				for _, ranks := range o.ranks {
					for _, policy := range o.policies {
						r := row{Policy: policy, Ranks: ranks, Transport: transport, Mutexes: o.mutexes, Repeats: o.repeats, Config: o.Config}
						if r.Workload, r.Hold = workload, hold; workload == contend.Keys {
							r.Mutexes = o.keys
						}
						if policy == "quantum" {
							r.Quantum = o.quantum
						}
						rows = append(rows, r)
					}
				}
			}
		}
	}
	return rows
}

// sweep measures every row, and reports them.
func (o *options) sweep(stdout, progress io.Writer, measure func(row) (row, error)) (err error) {
	if o.quiet {
		progress = io.Discard
	}
	rows, machine := o.plan(), describeMachine()
	for i, r := range rows {
		fmt.Fprintf(progress, "[%d/%d] %s\n", i+1, len(rows), r.name(len(o.transports) > 1))
		if rows[i], err = measure(r); err != nil {
			return errors.Join(err, o.report(stdout, machine, rows[:i]))
		}
	}
	return o.report(stdout, machine, rows)
}

func (o *options) report(stdout io.Writer, machine string, rows []row) error {
	switch {
	case len(rows) == 0:
		return nil
	case o.format == "table":
		fmt.Fprintln(stdout, machine)
	}
	if err := formats[o.format](stdout, rows); err != nil || o.plot == "" {
		return err
	}
	return plot(o.plot, rows)
}

// rowsPart is the part of a job that prints whole rows, for the process that has started it.
const rowsPart = "rows"

// launch measures one row in a job of its own.
func (o *options) launch(ctx context.Context, r row, stderr io.Writer) (row, error) {
	var output bytes.Buffer
	job := harness.Job{Placement: harness.Placement{Transport: r.Transport, Bind: o.bind}, Ranks: r.Ranks, Args: []string{
		"-ranks", strconv.Itoa(r.Ranks), "-policy", r.Policy, "-quantum", o.quantum.String(), "-workload", r.Workload,
		"-mutexes", strconv.Itoa(o.mutexes), "-keys", strconv.Itoa(o.keys), "-goroutines", strconv.Itoa(o.Goroutines),
		"-hold", r.Hold.String(), "-think", o.Think.String(), "-duration", o.Duration.String(), "-repeat", strconv.Itoa(o.repeats),
		"-cpuprofile", o.profile, "-quiet",
	}}
	if err := job.ForPart(rowsPart).Run(ctx, &output, stderr); err != nil {
		return r, err
	}
	err := json.Unmarshal(output.Bytes(), &r)
	return r, err
}

// inJob is one rank's part. Rank 0 reports.
func (o *options) inJob(ctx context.Context, world *comm.Comm, stdout, stderr io.Writer) error {
	size := []int{world.Size()}
	if o.ranksGiven && !slices.Equal(o.ranks, size) {
		return harness.Usagef("the launcher started %d ranks, so -ranks cannot be %v", world.Size(), o.ranks)
	}
	o.ranks = size
	if world.Rank() != 0 {
		stdout, stderr, o.plot = io.Discard, io.Discard, ""
	}
	if part, _ := harness.Part(); part == rowsPart {
		o.format = rowsPart
	}
	return harness.Profiled(o.profile, world, func() error {
		return o.sweep(stdout, stderr, func(r row) (row, error) { return measure(ctx, world, r) })
	})
}

// measure fills in a row from the median of its runs.
func measure(ctx context.Context, world *comm.Comm, r row) (row, error) {
	locks, free, err := makeLocks(world, r)
	runs := make([]contend.Result, r.Repeats)
	for i := 0; i < len(runs) && err == nil; i++ {
		runs[i], err = contend.Run(ctx, world, locks, r.Config)
	}
	if err != nil {
		return r, err
	}
	slices.SortFunc(runs, func(a, b contend.Result) int { return cmp.Compare(a.Rate(), b.Rate()) })
	r.Transport, r.Result = world.Transport(world.Size()-1), runs[(len(runs)-1)/2]
	r.Spread = (runs[len(runs)-1].Rate() - runs[0].Rate()) / 2 / r.Rate()
	return r, free()
}
