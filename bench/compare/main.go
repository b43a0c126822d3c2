// Command compare runs this library's benchmarks and the same work on Open MPI, MPICH and etcd in
// turns, and reports the ratios. Run it with -help for its flags.
package main

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/onesided/onesided/bench/internal/chart"
	"github.com/onesided/onesided/bench/internal/harness"
)

const about = `
Runs onesided's benchmarks and the same work on the MPI libraries and the etcd that are installed, in
turns. It prints a Markdown table of medians, spreads and ratios, and draws plots. Run it inside the
module. To try one row again: -rows 'shm/allocate/Put8B'.`

const installAdvice = "install an MPI library (on Debian: apt-get install openmpi-bin libopenmpi-dev mpich libmpich-dev), " +
	"or run bench/peers/run install; the etcd rows need etcd on PATH (etcd-server)"

func main() { harness.Main("compare", run) }

type options struct {
	rows             *regexp.Regexp
	peers            []string
	runs             int
	batch            time.Duration
	out              string
	picked           bool // -rows was given
	all, check, list bool
	bind             bool
}

func parse(args []string, help io.Writer) (*options, error) {
	o := new(options)
	names := harness.OneOf("openmpi", "openmpi-ucx", "mpich", "mpich-ucx", "system-openmpi", "system-mpich", etcd)
	fs := flag.NewFlagSet("compare", flag.ContinueOnError)
	harness.Var(fs, &o.rows, "rows", ".", harness.Pattern, "compare the rows that match this `regexp`")
	harness.Var(fs, &o.peers, "peers", "", harness.List(names), "`names` of the peers, which must be installed (default all that are)")
	harness.Var(fs, &o.runs, "runs", "5", harness.Count(1000), "`number` of runs")
	harness.Var(fs, &o.batch, "time", "100ms", harness.Duration(time.Millisecond), "least `time` for a timed batch; the mutex and BusyTarget take ten times as long")
	fs.StringVar(&o.out, "out", "out/compare", "`folder` for the table, the plots and the raw lines; with -rows, none unless this is given")
	quick := fs.Bool("quick", false, "only show that everything runs: -runs 1 -time 5ms, unless those are given")
	fs.BoolVar(&o.all, "all", false, "keep running the peers that were far behind in the first run")
	fs.BoolVar(&o.bind, "bind", false, "pin our ranks to a CPU each when there are enough, as the peers' launchers pin theirs")
	fs.BoolVar(&o.check, "check", false, "exit with status 1 if a target is not reached")
	fs.BoolVar(&o.list, "list", false, "print the rows and their targets, and run nothing")
	if err := harness.Parse(fs, args, about, help); err != nil {
		return nil, err
	}
	if *quick && !harness.Given(fs, "runs") {
		o.runs = 1
	}
	if *quick && !harness.Given(fs, "time") {
		o.batch = 5 * time.Millisecond
	}
	if o.picked = harness.Given(fs, "rows"); o.picked && !harness.Given(fs, "out") {
		o.out = ""
	}
	return o, nil
}

func run(ctx context.Context, args []string, stdout, stderr io.Writer) error {
	o, err := parse(args, stdout)
	if err != nil {
		return err
	}
	rows := slices.DeleteFunc(allRows(), func(r row) bool { return !o.rows.MatchString(r.id) })
	if len(rows) == 0 {
		return harness.Usagef("-rows matches no row; -list names them")
	}
	if o.list {
		return list(stdout, rows)
	}
	for i := range rows {
		if rows[i].ours.program == "busy" { // a peer takes as long as its target computes
			rows[i].target *= min((10 * o.batch).Seconds(), 1)
		}
	}
	if o.out != "" {
		if err := cmp.Or(os.MkdirAll(o.out, 0o777), chart.Writable(o.out)); err != nil {
			return err
		}
	}
	t := tools{batch: o.batch, bind: o.bind}
	if t.bin, err = os.MkdirTemp("", "onesided-compare-"); err != nil {
		return err
	}
	defer os.RemoveAll(t.bin)
	c, err := o.prepare(ctx, t, rows, stderr)
	if err != nil {
		return err
	}
	interrupted := c.measure(ctx, o.runs, !o.all, stderr)
	return cmp.Or(interrupted, o.report(c, stdout, stderr))
}

func list(out io.Writer, rows []row) error {
	var text strings.Builder
	for _, r := range rows {
		if r.target > 0 {
			fmt.Fprintf(&text, "%-32s target %v\n", r.id, r.target)
		} else {
			fmt.Fprintln(&text, r.id)
		}
	}
	_, err := io.WriteString(out, text.String())
	return err
}

// prepare finds the peers, and builds the programs that the rows need.
func (o *options) prepare(ctx context.Context, t tools, rows []row, progress io.Writer) (c *comparison, err error) {
	if t.bench, err = findSources(ctx); err != nil {
		return nil, err
	}
	peers, err := t.installed(ctx)
	if err != nil {
		return nil, err
	}
	if peers, err = choose(peers, o.peers); err != nil {
		return nil, err
	}
	if c = newComparison(rows, t.ours(), peers); len(c.peers) == 0 && len(o.peers) > 0 {
		return nil, harness.Usagef("none of -peers runs these rows")
	} else if len(c.peers) == 0 {
		return nil, errors.New("there is no peer for these rows: " + installAdvice)
	}
	if !slices.ContainsFunc(c.peers, func(p *contender) bool { return p.library != etcd }) && !o.picked {
		fmt.Fprintln(progress, "only etcd will be compared: "+installAdvice)
	}
	var built []string
	for _, e := range c.entries {
		if program := e.goProgram(); program != "" && !slices.Contains(built, program) {
			fmt.Fprintln(progress, "building", program)
			if err := t.build(ctx, program); err != nil {
				return nil, err
			}
			built = append(built, program)
		}
	}
	return c, nil
}

// goProgram returns the folder of the program that measures e, or "" for the C peer.
func (e *entry) goProgram() string {
	switch {
	case e.library == etcd:
		return "etcd"
	case e.library != onesided:
		return ""
	case mutexWorkloads[e.program] != "":
		return "mutex_contention"
	case e.program == "load":
		return "load"
	}
	return "rma"
}

// choose returns the named peers, or all if there are no names.
func choose(installed []*contender, names []string) (chosen []*contender, err error) {
	if len(names) == 0 {
		return installed, nil
	}
	for _, name := range names {
		i := slices.IndexFunc(installed, func(c *contender) bool { return c.name == name })
		if i < 0 {
			return nil, fmt.Errorf("%s is not installed: %s", name, installAdvice)
		}
		chosen = append(chosen, installed[i])
	}
	return chosen, nil
}

func (o *options) report(c *comparison, stdout, stderr io.Writer) error {
	report := o.heading(c.peers) + c.table(o.runs, o.picked)
	if _, err := io.WriteString(stdout, report); err != nil {
		return err
	}
	if o.out != "" {
		if err := c.save(o.out, report); err != nil {
			return err
		}
		fmt.Fprintln(stderr, "the table, the plots and the raw lines are in", o.out)
	}
	if err := c.broken(); err != nil {
		return err
	}
	if won, targets := c.score(); o.check && won < targets {
		return fmt.Errorf("targets not reached: %d", targets-won)
	}
	return nil
}

func (o *options) heading(peers []*contender) string {
	var builds []string
	for _, p := range peers {
		builds = append(builds, p.name+" "+p.version)
	}
	text := fmt.Sprintf("Machine: %s, %d CPUs, %s. Runs: %d, in batches of %v.\nPeers: %s.\n",
		cpuModel(), runtime.NumCPU(), runtime.Version(), o.runs, o.batch, strings.Join(builds, ", "))
	if o.bind {
		text += "Our ranks were pinned.\n"
	}
	if runtime.NumCPU() != 2 {
		text += "The mutex's targets are set for 2 CPUs: use `taskset -c 0,1`.\n"
	}
	return text + "\n"
}

func cpuModel() string {
	info, _ := os.ReadFile("/proc/cpuinfo") // not every architecture names its model there
	if m := regexp.MustCompile(`(?m)^model name\s*: (.+)$`).FindSubmatch(info); m != nil {
		return string(m[1])
	}
	return runtime.GOARCH
}
