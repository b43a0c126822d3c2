//go:build linux

package transporttest

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/onesided/onesided/arch"
	"github.com/onesided/onesided/internal/transport"
)

// rankVariable tells a copy of the test program which rank it is.
const rankVariable = "TRANSPORTTEST_RANK"

// Job is a world whose rank 0 is the test, and whose other ranks are processes. Each of those runs
// the same test up to Launch, and does not return from there.
type Job struct {
	Open    transport.Opener
	Size    int
	Timeout time.Duration // rank 0's, if not that of [Config]
	// Command, if set, returns the command line of the test program for a rank.
	Command func(rank int) []string
	// Prepare, if set, runs on every rank before Start.
	Prepare func(*Rank)
	// Peer, if set, runs on every rank but 0 after Start. It need not return.
	Peer func(*Rank)
}

// Process is a rank of a Job. When the test ends it must exit well, unless it was signalled.
type Process struct {
	*os.Process
	state  *os.ProcessState
	exited chan struct{}
	line
}

// line carries the start-up exchange between the test and one process.
type line struct {
	from *json.Decoder
	to   *os.File
}

func put[T any](t testing.TB, l line, v T) {
	if err := json.NewEncoder(l.to).Encode(v); err != nil {
		t.Fatal(err)
	}
}

func get[T any](t testing.TB, l line) (v T) {
	if err := l.from.Decode(&v); err != nil {
		t.Fatalf("start-up: %v", err)
	}
	return v
}

// gather gives every process the values of all.
func gather[T any](t testing.TB, others []*Process, mine T) []T {
	all := []T{mine}
	for _, p := range others {
		all = append(all, get[T](t, p.line))
	}
	for _, p := range others {
		put(t, p.line, all)
	}
	return all
}

// Launch starts the job, and returns rank 0 and the processes by rank, the first of them nil.
func (j Job) Launch(t testing.TB) (*Rank, []*Process) {
	t.Helper()
	if rank, err := strconv.Atoi(os.Getenv(rankVariable)); err == nil {
		j.serve(t, rank)
	}
	CheckLeaks(t)
	processes := make([]*Process, j.Size)
	for rank := 1; rank < j.Size; rank++ {
		processes[rank] = j.spawn(t, rank)
	}
	cfg := Config(0, j.Size)
	cfg.Arch = gather(t, processes[1:], arch.Local())
	if j.Timeout != 0 {
		cfg.Timeout = j.Timeout
	}
	r := j.open(t, cfg)
	r.MustStart(gather(t, processes[1:], r.Address()))
	gather(t, processes[1:], "started")
	return r, processes
}

func (j Job) open(t testing.TB, cfg transport.Config) *Rank {
	r := OpenRank(t, j.Open, cfg)
	if j.Prepare != nil {
		j.Prepare(r)
	}
	return r
}

// serve is the life of a rank other than 0. It ends when the test closes the line.
func (j Job) serve(t testing.TB, rank int) {
	l := line{json.NewDecoder(os.Stdin), os.NewFile(3, "line")}
	cfg := Config(rank, j.Size)
	put(t, l, arch.Local())
	cfg.Arch = get[[]arch.Descriptor](t, l)
	r := j.open(t, cfg)
	put(t, l, r.Address())
	r.MustStart(get[[][]byte](t, l))
	put(t, l, "started")
	get[[]string](t, l)
	if j.Peer != nil {
		go j.Peer(r)
	}
	if _, err := io.Copy(io.Discard, os.Stdin); err != nil || t.Failed() {
		os.Exit(1)
	}
	os.Exit(0)
}

// selection returns the flags that run only t.
func selection(t testing.TB) []string {
	levels := strings.Split(t.Name(), "/")
	for i, name := range levels {
		levels[i] = "^" + regexp.QuoteMeta(name) + "$"
	}
	pattern := strings.Join(levels, "/")
	if _, ok := t.(*testing.B); ok {
		return []string{"-test.v", "-test.run=^$", "-test.bench=" + pattern}
	}
	return []string{"-test.v", "-test.run=" + pattern}
}

func (j Job) spawn(t testing.TB, rank int) *Process {
	command := os.Args[:1:1]
	if j.Command != nil {
		command = j.Command(rank)
	}
	theirIn, to, err1 := os.Pipe()
	from, theirOut, err2 := os.Pipe()
	if err := errors.Join(err1, err2); err != nil {
		t.Fatal(err)
	}
	defer theirIn.Close()
	defer theirOut.Close()
	var output bytes.Buffer
	cmd := exec.Command(command[0], append(command[1:], selection(t)...)...)
	cmd.Env = append(os.Environ(), fmt.Sprint(rankVariable, "=", rank), "GORACE=atexit_sleep_ms=0 halt_on_error=1")
	cmd.Stdin, cmd.Stdout, cmd.Stderr, cmd.ExtraFiles = theirIn, &output, &output, []*os.File{theirOut}
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	p := &Process{Process: cmd.Process, exited: make(chan struct{}), line: line{json.NewDecoder(from), to}}
	go func() {
		defer close(p.exited)
		_ = cmd.Wait() // the state tells
		p.state = cmd.ProcessState
	}()
	t.Cleanup(func() {
		to.Close()
		from.Close()
		_ = p.Signal(syscall.SIGCONT) // it may have ended
		if status := p.Status(t); status.ExitStatus() > 0 || t.Failed() {
			t.Errorf("rank %d ended with %v:\n%s", rank, p.state, &output)
		}
	})
	return p
}

// Status waits for the process to end.
func (p *Process) Status(t testing.TB) syscall.WaitStatus {
	t.Helper()
	Await(t, p.exited, "a process to end")
	return p.state.Sys().(syscall.WaitStatus)
}

// MustSignal sends a signal, or fails the test.
func (p *Process) MustSignal(t testing.TB, signal syscall.Signal) {
	t.Helper()
	if err := p.Signal(signal); err != nil {
		t.Fatal(err)
	}
}
