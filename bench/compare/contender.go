package main

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/onesided/onesided/bench/internal/result"
)

// A contender is one build of a library.
type contender struct {
	name, library, version string

	// run runs a job, and returns at least the named workloads' lines.
	run func(ctx context.Context, j job, names []string) ([]result.Line, error)
}

// tools finds, builds and runs the contenders' programs.
type tools struct {
	bench string        // the folder of the benchmarks' sources
	bin   string        // where their programs go
	batch time.Duration // the mutex and a busy target take ten of these
	bind  bool          // pin our ranks if each can have a CPU
}

const benchPackages = "github.com/onesided/onesided/bench/"

func findSources(ctx context.Context) (string, error) {
	dir, err := output(exec.CommandContext(ctx, "go", "list", "-f", "{{.Dir}}", benchPackages+"compare"))
	if err != nil {
		return "", fmt.Errorf("run this inside a copy of the onesided module: %w", err)
	}
	return filepath.Dir(strings.TrimSpace(dir)), nil
}

// build builds the program in one folder of bench.
func (t tools) build(ctx context.Context, program string) error {
	_, err := output(exec.CommandContext(ctx, "go", "build", "-C", filepath.Join(t.bench, program), "-o", filepath.Join(t.bin, program), "."))
	return err
}

// installed returns the peers that this machine has.
func (t tools) installed(ctx context.Context) (peers []*contender, err error) {
	list, err := output(exec.CommandContext(ctx, "bash", t.script("run"), "list"))
	if err != nil {
		return nil, err
	}
	for line := range strings.Lines(list) {
		name, version, _ := strings.Cut(strings.TrimSpace(line), " ")
		peers = append(peers, t.mpi(name, version))
	}
	// A module zip leaves out nested modules, and so the etcd benchmark.
	if _, err := os.Stat(filepath.Join(t.bench, "etcd")); err == nil {
		about, _ := output(exec.CommandContext(ctx, "etcd", "--version"))
		if version, ok := strings.CutPrefix(about, "etcd Version: "); ok {
			version, _, _ = strings.Cut(version, "\n")
			peers = append(peers, t.etcd(version))
		}
	}
	return peers, nil
}

func (t tools) script(name string) string { return filepath.Join(t.bench, "peers", name) }

// mutexWorkloads are those of mutex_contention, by the C peer's program.
var mutexWorkloads = map[string]string{"mutex": "counter", "empty": "empty"}

func (t tools) ours() *contender {
	return &contender{name: onesided, library: onesided, run: func(ctx context.Context, j job, names []string) ([]result.Line, error) {
		bind := fmt.Sprint("-bind=", t.bind && j.ranks <= runtime.NumCPU())
		if workload := mutexWorkloads[j.program]; workload != "" {
			return t.runGo(ctx, j, names, "mutex_contention", bind, "-workload", workload, "-repeat", "1", "-transport", j.link, "-ranks", strconv.Itoa(j.ranks),
				"-policy", j.variant, "-duration", (10 * t.batch).String(), "-format", "bench", "-quiet")
		}
		if j.program == "load" {
			return t.runGo(ctx, j, names, "load", bind, "-transport", j.link, "-win", j.variant, "-run", anyOf(names),
				"-time", t.batch.String(), "-ranks", strconv.Itoa(j.ranks))
		}
		return t.runGo(ctx, j, names, "rma", bind, "-transport", j.link, "-win", j.variant, "-run", anyOf(names),
			"-time", t.batch.String(), fmt.Sprint("-sweep=", j.program == "sweep"))
	}}
}

func (t tools) etcd(version string) *contender {
	return &contender{name: etcd, library: etcd, version: version, run: func(ctx context.Context, j job, names []string) ([]result.Line, error) {
		return t.runGo(ctx, j, names, "etcd", "-ranks", strconv.Itoa(j.ranks), "-duration", (10 * t.batch).String())
	}}
}

func (t tools) mpi(name, version string) *contender {
	c := &contender{name: name, library: openMPI, version: version}
	if strings.Contains(name, "mpich") {
		c.library = mpich
	}
	c.run = func(ctx context.Context, j job, names []string) ([]result.Line, error) {
		args := []string{t.script("run"), name, j.link, strconv.Itoa(j.ranks), j.program}
		if mutexWorkloads[j.program] != "" {
			args = append(args, "bytes")
		}
		limit := t.limit(j, names)
		ctx, stop := context.WithCancel(ctx)
		defer stop()
		cmd := exec.CommandContext(ctx, "bash", append(args, j.variant)...)
		cmd.Env = append(os.Environ(), "PEER_MATCH="+anyOf(names),
			fmt.Sprint("PEER_BATCH=", t.batch.Seconds()), fmt.Sprint("PEER_SECONDS=", limit.Seconds()))
		// Some builds hang in MPI_Finalize. Their results stand, and they are not waited for.
		out := &transcript{names: names, whenComplete: func() { time.AfterFunc(lingering, stop) }}
		lines, err := benchmark(cmd, out, limit)
		if out.complete && ctx.Err() != nil {
			err = nil
		}
		return lines, err
	}
	return c
}

// lingering is how long a peer may take to end after its last result.
const lingering = 2 * time.Second

// A transcript collects a program's output, and notices when every named workload has its line.
type transcript struct {
	text         strings.Builder
	names        []string
	complete     bool
	whenComplete func() // may be nil
}

func (t *transcript) Write(p []byte) (int, error) {
	t.text.Write(p)
	if t.whenComplete != nil && !t.complete {
		lines := result.Parse(t.text.String())
		if t.complete = !slices.ContainsFunc(t.names, func(name string) bool { return find(lines, name) < 0 }); t.complete {
			t.whenComplete()
		}
	}
	return len(p), nil
}

// find returns the index of the line that gives a workload's time, or -1.
func find(lines []result.Line, name string) int {
	return slices.IndexFunc(lines, func(l result.Line) bool {
		ns, _ := l.Get(result.Time)
		return l.Name == name && ns > 0
	})
}

// runGo runs one of the Go programs, on the same kind of network as the C peer.
func (t tools) runGo(ctx context.Context, j job, names []string, program string, args ...string) ([]result.Line, error) {
	limit := 3 * t.limit(j, names)
	wrapper := []string{t.script("isolate"), "timeout", "-k", "2", fmt.Sprint(limit.Seconds()), filepath.Join(t.bin, program)}
	cmd := exec.CommandContext(ctx, "bash", slices.Concat(wrapper, args)...)
	// The peers run with no counters and no encryption.
	cmd.Env = slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, "RMA_") })
	return benchmark(cmd, new(transcript), limit)
}

// limit is when a job is given up.
func (t tools) limit(j job, names []string) time.Duration {
	const startUp = 10 * time.Second
	if mutexWorkloads[j.program] != "" || j.program == "busy" {
		return startUp + 20*t.batch
	}
	return startUp + 10*t.batch*time.Duration(len(names))
}

// anyOf returns a pattern for Go and for POSIX. Benchmark names have no special characters.
func anyOf(names []string) string { return "^(" + strings.Join(names, "|") + ")$" }

// benchmark returns the lines that cmd printed, even if it then failed.
func benchmark(cmd *exec.Cmd, out *transcript, limit time.Duration) ([]result.Line, error) {
	const timedOut = 124 // timeout's status
	err := execute(cmd, out)
	if err != nil && cmd.ProcessState.ExitCode() == timedOut {
		err = fmt.Errorf("not done after %v", limit)
	}
	return result.Parse(out.text.String()), err
}

func output(cmd *exec.Cmd) (string, error) {
	var text strings.Builder
	err := execute(cmd, &text)
	return text.String(), err
}

// execute runs cmd. Its error includes what cmd wrote to standard error.
func execute(cmd *exec.Cmd, stdout io.Writer) error {
	var stderr strings.Builder
	cmd.Stdout, cmd.Stderr = stdout, &stderr
	cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) } // launchers then end their ranks
	cmd.WaitDelay = 5 * time.Second
	err := cmd.Run()
	if said := strings.TrimSpace(stderr.String()); err != nil && said != "" {
		err = fmt.Errorf("%w: %s", err, said)
	}
	return err
}
