package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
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

func (t tools) ours() *contender {
	return &contender{name: onesided, library: onesided, run: func(ctx context.Context, j job, names []string) ([]result.Line, error) {
		if j.program == "mutex" {
			return t.runGo(ctx, j, names, "mutex_contention", "-transport", j.link, "-ranks", strconv.Itoa(j.ranks),
				"-policy", j.variant, "-duration", (10 * t.batch).String(), "-format", "bench", "-quiet")
		}
		return t.runGo(ctx, j, names, "rma", "-transport", j.link, "-win", j.variant, "-run", anyOf(names),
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
		if j.program == "mutex" {
			args = append(args, "bytes")
		}
		limit := t.limit(j, names)
		cmd := exec.CommandContext(ctx, "bash", append(args, j.variant)...)
		cmd.Env = append(os.Environ(), "PEER_MATCH="+anyOf(names),
			fmt.Sprint("PEER_BATCH=", t.batch.Seconds()), fmt.Sprint("PEER_SECONDS=", limit.Seconds()))
		return benchmark(cmd, limit)
	}
	return c
}

// runGo runs one of the Go programs, on the same kind of network as the C peer.
func (t tools) runGo(ctx context.Context, j job, names []string, program string, args ...string) ([]result.Line, error) {
	limit := 3 * t.limit(j, names)
	wrapper := []string{t.script("isolate"), "timeout", "-k", "2", fmt.Sprint(limit.Seconds()), filepath.Join(t.bin, program)}
	return benchmark(exec.CommandContext(ctx, "bash", slices.Concat(wrapper, args)...), limit)
}

// limit is when a job is given up.
func (t tools) limit(j job, names []string) time.Duration {
	const startUp = 10 * time.Second
	if j.program == "mutex" || j.program == "busy" {
		return startUp + 20*t.batch
	}
	return startUp + 10*t.batch*time.Duration(len(names))
}

// anyOf returns a pattern for Go and for POSIX. Benchmark names have no special characters.
func anyOf(names []string) string { return "^(" + strings.Join(names, "|") + ")$" }

// benchmark returns the lines that cmd printed, even if it then failed.
func benchmark(cmd *exec.Cmd, limit time.Duration) ([]result.Line, error) {
	const timedOut = 124 // timeout's status
	text, err := output(cmd)
	if err != nil && cmd.ProcessState.ExitCode() == timedOut {
		err = fmt.Errorf("not done after %v", limit)
	}
	return result.Parse(text), err
}

// output runs cmd. Its error includes what cmd wrote to standard error.
func output(cmd *exec.Cmd) (string, error) {
	cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) } // launchers then end their ranks
	cmd.WaitDelay = 5 * time.Second
	text, err := cmd.Output()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		err = fmt.Errorf("%w: %s", err, strings.TrimSpace(string(exit.Stderr)))
	}
	return string(text), err
}
