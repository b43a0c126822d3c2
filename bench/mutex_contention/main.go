// Command mutex_contention measures ranks that fight over a mutex. Run it with -help for its flags.
package main

import (
	"bytes"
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
	"github.com/onesided/onesided/mutex"
)

const about = `
Every rank repeats lock, get, flush, put, flush, unlock on a counter, which is checked at the end.
With no launcher this program starts its own ranks, once for each count in -ranks. Under rmarun,
mpiexec or srun it uses that job.`

func main() { harness.Main("mutex_contention", run) }

type options struct {
	contend.Config
	harness.Placement
	ranks      []int
	ranksGiven bool
	mutexes    int
	policies   []string
	quantum    time.Duration
	format     string
	plot       string
	profile    string
	quiet      bool
}

func parse(args []string, help io.Writer) (*options, error) {
	o := new(options)
	fs := flag.NewFlagSet("mutex_contention", flag.ContinueOnError)
	harness.Var(fs, &o.ranks, "ranks", "1,2,4,16", harness.List(harness.Count(harness.MaxRanks)), "`counts` of ranks to try")
	harness.Var(fs, &o.mutexes, "mutexes", "1", harness.Count(1<<20), "`number` of mutexes, spread over the ranks; each lock picks one at random")
	harness.Var(fs, &o.Goroutines, "goroutines", "1", harness.Count(4096), "`number` of contending goroutines in each rank")
	harness.Var(fs, &o.Hold, "hold", "0s", harness.Duration(0), "`time` spent computing with the mutex held")
	harness.Var(fs, &o.Think, "think", "0s", harness.Duration(0), "`time` spent computing between locks")
	harness.Var(fs, &o.Duration, "duration", "1.5s", harness.Duration(time.Millisecond), "`time` for each row")
	harness.Var(fs, &o.policies, "policy", "default,quantum", harness.List(harness.OneOf("default", "quantum")), "`policies` to try")
	harness.Var(fs, &o.quantum, "quantum", "1ms", harness.Duration(time.Microsecond), "`time` for which the quantum policy lets a rank retake the mutex")
	harness.Var(fs, &o.format, "format", "table", harness.OneOf("table", "bench", "csv", "json"), "output `format`: table, bench (Go benchmark lines), csv, or json (times in nanoseconds)")
	harness.Var(fs, &o.plot, "plot", "", chart.Path, "also draw throughput, waits and share in this .png, .svg or .pdf `file`")
	fs.StringVar(&o.profile, "cpuprofile", "", "write each rank's CPU profile of the last job to `prefix`.RANK.prof")
	fs.BoolVar(&o.quiet, "quiet", false, "show no progress")
	o.Flags(fs)
	err := harness.Parse(fs, args, about, help)
	o.ranksGiven = harness.Given(fs, "ranks")
	return o, err
}

func run(ctx context.Context, args []string, stdout, stderr io.Writer) error {
	o, err := parse(args, stdout)
	if err != nil {
		return err
	}
	if harness.IsRank() {
		o.Main(func(world *comm.Comm) error { return o.inJob(ctx, world, stdout, stderr) })
		return nil
	}
	return o.sweep(stdout, stderr, func(ranks int, policy string) (row, error) {
		return o.launch(ctx, ranks, policy, stderr)
	})
}

// sweep measures every count of ranks under every policy, and reports the rows.
func (o *options) sweep(stdout, progress io.Writer, measure func(ranks int, policy string) (row, error)) error {
	if o.quiet {
		progress = io.Discard
	}
	var rows []row
	for _, policy := range o.policies {
		for _, ranks := range o.ranks {
			fmt.Fprintf(progress, "[%d/%d] ranks=%d policy=%s, for %v\n", len(rows)+1, len(o.policies)*len(o.ranks), ranks, policy, o.Duration)
			r, err := measure(ranks, policy)
			if err != nil {
				return errors.Join(err, o.report(stdout, rows))
			}
			rows = append(rows, r)
		}
	}
	return o.report(stdout, rows)
}

func (o *options) report(stdout io.Writer, rows []row) error {
	if len(rows) == 0 {
		return nil
	}
	if err := formats[o.format](stdout, rows); err != nil || o.plot == "" {
		return err
	}
	return plot(o.plot, rows)
}

// launch measures one row in a job of its own.
func (o *options) launch(ctx context.Context, ranks int, policy string, stderr io.Writer) (r row, err error) {
	var output bytes.Buffer
	job := harness.Job{Placement: o.Placement, Ranks: ranks, Args: []string{
		"-ranks", strconv.Itoa(ranks), "-policy", policy, "-quantum", o.quantum.String(),
		"-mutexes", strconv.Itoa(o.mutexes), "-goroutines", strconv.Itoa(o.Goroutines),
		"-hold", o.Hold.String(), "-think", o.Think.String(), "-duration", o.Duration.String(),
		"-cpuprofile", o.profile, "-format", "json", "-quiet",
	}}
	if err := job.Run(ctx, &output, stderr); err != nil {
		return r, err
	}
	err = json.Unmarshal(output.Bytes(), &r)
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
	return harness.Profiled(o.profile, world, func() error {
		return o.sweep(stdout, stderr, func(_ int, policy string) (row, error) { return o.measure(ctx, world, policy) })
	})
}

func (o *options) measure(ctx context.Context, world *comm.Comm, policy string) (row, error) {
	r := row{Transport: world.Transport(world.Size() - 1), Mutexes: o.mutexes, Config: o.Config}
	var opts []mutex.Option
	if policy == "quantum" {
		r.Quantum, opts = o.quantum, []mutex.Option{mutex.Quantum(o.quantum)}
	}
	group, err := mutex.Create(world, contend.Hosted(world, o.mutexes), opts...)
	if err != nil {
		return r, err
	}
	locks := make([]contend.Locker, o.mutexes)
	for i := range locks {
		if locks[i], err = group.Mutex(i%world.Size(), i/world.Size()); err != nil {
			return r, err
		}
	}
	if r.Result, err = contend.Run(ctx, world, locks, o.Config); err != nil {
		return r, err
	}
	return r, group.Free()
}
