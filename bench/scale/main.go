// Command scale measures what a job costs as it grows, waits, or is observed. Run it with -help for
// its flags.
package main

import (
	"context"
	"flag"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/onesided/onesided/bench/internal/harness"
	"github.com/onesided/onesided/bench/internal/result"
	"github.com/onesided/onesided/comm"
	"github.com/onesided/onesided/internal/sys"
)

const about = `
Starts jobs on this machine, and prints Go benchmark lines. The parts are:
  ranks    starting and ending a job, a barrier, making a window, and the most that any rank holds
  mutexes  making many mutexes on 4 ranks: time, and the growth in resident memory of all ranks
  windows  keeping many small windows open on 4 ranks: what each costs a rank
  bytes    making one large window on 4 ranks: time, and the growth in a rank's resident memory
  idle     the CPU use of a rank that waits for a mutex, a message or a barrier
  observe  a put and a flush with RMA_STATS off and on`

func main() { harness.Main("scale", run) }

var parts = []string{"ranks", "mutexes", "windows", "bytes", "idle", "observe"}

type options struct {
	harness.Placement
	parts       []string
	ranks       []int
	mutexes     []int
	windows     []int
	mebibytes   []int
	batch, wait time.Duration
}

func parse(args []string, help io.Writer) (*options, error) {
	o := new(options)
	fs := flag.NewFlagSet("scale", flag.ContinueOnError)
	harness.Var(fs, &o.parts, "parts", strings.Join(parts, ","), harness.List(harness.OneOf(parts...)), "`parts` to run")
	harness.Var(fs, &o.ranks, "ranks", "16,64,256", harness.List(harness.Count(harness.MaxRanks)), "`counts` of ranks for the part ranks")
	harness.Var(fs, &o.mutexes, "mutexes", "10000,100000", harness.List(harness.Count(100_000_000)), "`counts` of mutexes in all")
	harness.Var(fs, &o.windows, "windows", "10,100,1000", harness.List(harness.Count(1_000_000)), "`counts` of open windows")
	harness.Var(fs, &o.mebibytes, "mib", "1,10,100", harness.List(harness.Count(1<<10)), "`sizes` of each rank's part of the large window, in MiB")
	harness.Var(fs, &o.batch, "time", "200ms", harness.Duration(time.Microsecond), "least `time` for a timed batch")
	harness.Var(fs, &o.wait, "wait", "2s", harness.Duration(time.Millisecond), "`time` for which idle ranks wait")
	o.Flags(fs)
	return o, harness.Parse(fs, args, about, help)
}

func run(ctx context.Context, args []string, stdout, _ io.Writer) error {
	o, err := parse(args, stdout)
	if err != nil {
		return err
	}
	if harness.IsRank() {
		part, err := harness.Part()
		if err == nil {
			o.Main(func(world *comm.Comm) error { return o.inJob(ctx, world, part, stdout) })
		}
		return err
	}
	for _, part := range o.parts {
		for _, s := range o.steps(part) {
			job := harness.Job{Placement: o.Placement, Ranks: s.ranks, Args: args, Env: s.env}.ForPart(fmt.Sprint(s.part, " ", s.amount))
			measure := job.Output
			if s.part == empty {
				measure = func(ctx context.Context) (string, error) { return startAndEnd(ctx, job) }
			}
			text, err := measure(ctx)
			if err != nil {
				return fmt.Errorf("%s: %w", part, err)
			}
			if _, err := io.WriteString(stdout, text); err != nil {
				return err
			}
		}
	}
	return nil
}

// startAndEnd times a job from outside. Its CPU time depends less on what else the machine runs.
func startAndEnd(ctx context.Context, job harness.Job) (string, error) {
	before, err := sys.CPUTime(true)
	if err != nil {
		return "", err
	}
	start := time.Now()
	if _, err := job.Output(ctx); err != nil {
		return "", err
	}
	line := result.Timed(fmt.Sprint("StartAndEnd/ranks=", job.Ranks), 1, time.Since(start))
	after, err := sys.CPUTime(true)
	return line.With((after-before).Seconds()*1000/float64(job.Ranks), "CPU-ms/rank").String() + "\n", err
}

// A step is one job.
type step struct {
	part   string
	ranks  int
	amount int // of mutexes, windows or MiB
	env    []string
}

// empty is the part of a job that is timed from outside.
const empty = "empty"

func (o *options) steps(part string) (steps []step) {
	switch part {
	case "ranks":
		for _, n := range o.ranks {
			steps = append(steps, step{part: empty, ranks: n}, step{part: part, ranks: n})
		}
		return steps
	case "observe":
		return []step{{part: part, ranks: 2, env: []string{"RMA_STATS=0"}}, {part: part, ranks: 2, env: []string{"RMA_STATS=1"}}}
	case "idle":
		return []step{{part: part, ranks: 4}}
	}
	for _, n := range map[string][]int{"mutexes": o.mutexes, "windows": o.windows, "bytes": o.mebibytes}[part] {
		steps = append(steps, step{part: part, ranks: 4, amount: n})
	}
	return steps
}

// inJob is one rank's work. Rank 0 reports.
func (o *options) inJob(ctx context.Context, world *comm.Comm, task string, out io.Writer) (err error) {
	var (
		part   string
		amount int
		lines  []result.Line
	)
	if _, err := fmt.Sscan(task, &part, &amount); err != nil {
		return fmt.Errorf("the part %q: %w", task, err)
	}
	switch part {
	case empty:
		err = world.Barrier()
	case "ranks":
		lines, err = growth(world, o.batch)
	case "mutexes":
		lines, err = manyMutexes(ctx, world, amount)
	case "windows":
		lines, err = manyWindows(world, amount)
	case "bytes":
		lines, err = largeWindow(world, amount)
	case "idle":
		lines, err = idle(ctx, world, o.wait)
	case "observe":
		lines, err = observed(world, o.batch)
	default:
		err = fmt.Errorf("there is no part %q", part)
	}
	for i := 0; err == nil && world.Rank() == 0 && i < len(lines); i++ {
		_, err = fmt.Fprintln(out, lines[i])
	}
	return err
}
