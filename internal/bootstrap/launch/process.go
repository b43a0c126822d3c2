package launch

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"

	"github.com/onesided/onesided/internal/sys/child"
)

// A process is one rank.
type process struct {
	*child.Process
	rank           int
	cmd            *exec.Cmd
	stdout, stderr *os.File    // read ends
	reaped         atomic.Bool // its pid may be another's now
	files          []io.Closer // what this side holds until the job ends
}

// introductions returns a function that gives the variables by which a rank finds its job. Where it can inherit
// no socket for PMI, the ranks meet at rank 0, on loopback.
func introductions(size int) (func(rank int) []string, error) {
	if child.HasSocket {
		return func(rank int) []string {
			return []string{"PMI_FD=3", "PMI_RANK=" + strconv.Itoa(rank), "PMI_SIZE=" + strconv.Itoa(size)}
		}, nil
	}
	free, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	secret := rand.Text()
	return func(rank int) []string {
		return []string{"RMA_RANK=" + strconv.Itoa(rank), "RMA_SIZE=" + strconv.Itoa(size), "RMA_ROOT=" + free.Addr().String(), "RMA_SECRET=" + secret}
	}, free.Close()
}

// start runs the command. The calling goroutine must be locked to its thread.
func (p *process) start(stdin io.Reader, cpus CPUs) (err error) {
	var theirs []io.Closer
	defer func() {
		closeAll(theirs)
		if err != nil {
			closeAll(p.files)
		}
	}()

	for _, stream := range []struct {
		ours   **os.File
		theirs *io.Writer
	}{{&p.stdout, &p.cmd.Stdout}, {&p.stderr, &p.cmd.Stderr}} {
		r, w, err := os.Pipe()
		if err != nil {
			return err
		}
		*stream.ours, *stream.theirs = r, w
		p.files, theirs = append(p.files, r), append(theirs, w)
	}

	stop := make(chan struct{})
	if f, ok := stdin.(*os.File); ok {
		p.cmd.Stdin, stdin = f, child.Terminal(f, stop)
	}
	if stdin != nil {
		r, feeder, err := feed(stdin, stop)
		if err != nil {
			return err
		}
		p.cmd.Stdin = r
		p.files, theirs = append(p.files, feeder), append(theirs, r)
	}

	if p.Process, err = child.Start(p.cmd, func() error { return onCPUs(cpus, p.cmd.Start) }); err == nil {
		p.files = append(p.files, p.Process)
	}
	return err
}

func closeAll(files []io.Closer) {
	for _, f := range files {
		f.Close()
	}
}

// wait reaps the rank and says how it ended.
func (p *process) wait() ending {
	_ = p.cmd.Wait() // ProcessState has the same news
	p.reaped.Store(true)
	if p.cmd.ProcessState == nil { // reaped by other code in this process
		return ending{rank: p.rank, code: 1}
	}
	status := p.cmd.ProcessState.Sys().(syscall.WaitStatus)
	if status.Signaled() {
		return ending{rank: p.rank, signal: status.Signal()}
	}
	return ending{rank: p.rank, code: status.ExitStatus()}
}

// signal sends sig to the rank, if it is still there.
func (p *process) signal(sig syscall.Signal) {
	if !p.reaped.Load() {
		p.Signal(sig)
	}
}

// dying reports whether the rank has ended or begun to. Its peers can see its sockets close, and
// fail in turn, before wait returns.
func (p *process) dying() bool { return p.Dying() || p.reaped.Load() }

// startStatus returns the status that a shell gives a command that it cannot start.
func startStatus(err error) int {
	switch {
	case errors.Is(err, exec.ErrNotFound), errors.Is(err, exec.ErrDot), errors.Is(err, fs.ErrNotExist):
		return 127
	case errors.Is(err, fs.ErrPermission), errors.Is(err, syscall.ENOEXEC), errors.Is(err, syscall.EISDIR):
		return 126
	}
	return 1
}

func explainLookup(program string, err error) error {
	if _, missing := os.Stat(program); missing == nil && !strings.Contains(program, "/") {
		return fmt.Errorf("%w (did you mean ./%s?)", err, program)
	}
	return err
}
