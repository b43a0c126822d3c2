//go:build linux

package main

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/onesided/onesided/internal/bootstrap"
	"github.com/onesided/onesided/internal/node"
	"github.com/onesided/onesided/internal/settings"
)

// self is the test binary, which its first argument turns into rmarun or into a rank.
var self, _ = os.Executable()

func TestMain(m *testing.M) {
	switch os.Args[min(1, len(os.Args)-1)] {
	case "rmarun":
		os.Args = os.Args[1:]
		main()
	case "rank":
		if err := playRank(os.Args[2]); err != nil {
			fmt.Println(err)
			os.Exit(1)
		}
	default:
		os.Setenv("GORACE", "atexit_sleep_ms=0")
		m.Run()
	}
}

func playRank(role string) error {
	if role == "listen" {
		signals := make(chan os.Signal, 4)
		signal.Notify(signals, unix.SIGINT, unix.SIGQUIT, unix.SIGTERM)
		fmt.Println("ready")
		for sig := range signals {
			if fmt.Println(sig); sig == unix.SIGTERM {
				return nil
			}
		}
	}
	s, err := settings.Read(node.Transports())
	if err != nil {
		return err
	}
	job, err := bootstrap.Detect(s)
	if err != nil {
		return err
	}
	if role == "abort" {
		job.Abort(9)
		os.Exit(1)
	}
	fmt.Printf("%d of %d\n", job.Rank(), job.Size())
	return job.Close(true)
}

// A running is an rmarun that has been started. Its two outputs share a pipe.
type running struct {
	*exec.Cmd
	t   *testing.T
	out *bufio.Reader
}

func prepare(t *testing.T, args ...string) *running {
	return &running{Cmd: exec.CommandContext(t.Context(), self, append([]string{"rmarun"}, args...)...), t: t}
}

func (r *running) start() *running {
	r.t.Helper()
	out, err := r.StdoutPipe()
	r.Stderr, r.out = r.Stdout, bufio.NewReader(out)
	if err := errors.Join(err, r.Start()); err != nil {
		r.t.Fatal(err)
	}
	return r
}

func (r *running) line() string {
	r.t.Helper()
	line, err := r.out.ReadString('\n')
	if err != nil {
		r.t.Fatalf("output ends with %q: %v", line, err)
	}
	return strings.TrimSuffix(line, "\n")
}

// expect reads n lines, all of them want.
func (r *running) expect(n int, want string) {
	r.t.Helper()
	for range n {
		if got := r.line(); got != want {
			r.t.Fatalf("got %q, want %q", got, want)
		}
	}
}

func (r *running) signal(sig os.Signal) {
	r.t.Helper()
	if err := r.Process.Signal(sig); err != nil {
		r.t.Fatal(err)
	}
}

// finish checks the status and that the rest of the output holds each of want, and returns it.
func (r *running) finish(status int, want ...string) string {
	r.t.Helper()
	out, err := io.ReadAll(r.out)
	if err = errors.Join(err, r.Wait()); r.ProcessState.ExitCode() != status {
		r.t.Errorf("%q: got %v, want status %d; output:\n%.2000s", r.Args[2:], err, status, out)
	}
	for _, text := range want {
		if !strings.Contains(string(out), text) {
			r.t.Errorf("%q: no %q in:\n%.2000s", r.Args[2:], text, out)
		}
	}
	return string(out)
}

func rmarun(t *testing.T, args ...string) *running { return prepare(t, args...).start() }

// openTerminal returns the two ends of a new pseudo-terminal.
func openTerminal(t *testing.T) (keyboard, terminal *os.File) {
	keyboard, err := os.OpenFile("/dev/ptmx", os.O_RDWR|unix.O_NOCTTY, 0)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { keyboard.Close() })
	number, err := unix.IoctlGetUint32(int(keyboard.Fd()), unix.TIOCGPTN)
	if err := errors.Join(err, unix.IoctlSetPointerInt(int(keyboard.Fd()), unix.TIOCSPTLCK, 0)); err != nil {
		t.Fatal(err)
	}
	if terminal, err = os.OpenFile(fmt.Sprint("/dev/pts/", number), os.O_RDWR|unix.O_NOCTTY, 0); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { terminal.Close() })
	return keyboard, terminal
}
