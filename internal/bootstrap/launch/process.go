package launch

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"

	"golang.org/x/sys/unix"
)

// A process is one rank, which leads a process group of its own.
type process struct {
	rank           int
	cmd            *exec.Cmd
	pmi            *net.UnixConn
	stdout, stderr *os.File // read ends
	lifeline       *lifeline
	reaped         atomic.Bool // its pid may be another's now
	files          []io.Closer // what this side holds until the job ends
}

func command(g Group, inherited []string, rank, size int) *exec.Cmd {
	cmd := exec.Command(g.Argv[0], g.Argv[1:]...)
	cmd.Env = slices.Concat(inherited, g.Env,
		[]string{"PMI_FD=3", "PMI_RANK=" + strconv.Itoa(rank), "PMI_SIZE=" + strconv.Itoa(size)})
	// Pdeathsig covers the moment before the lifeline is tied.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pdeathsig: unix.SIGKILL}
	return cmd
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

	var socket *os.File
	if p.pmi, socket, err = socketPair(); err != nil {
		return err
	}
	p.files, theirs = append(p.files, p.pmi), append(theirs, socket)

	if p.lifeline, err = newLifeline(); err != nil {
		return err
	}
	p.files = append(p.files, p.lifeline)
	p.cmd.ExtraFiles = []*os.File{socket, p.lifeline.read}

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

	if f, ok := stdin.(*os.File); ok && !isTerminal(f) {
		p.cmd.Stdin = f
	} else if stdin != nil {
		r, feeder, err := feed(stdin)
		if err != nil {
			return err
		}
		p.cmd.Stdin = r
		p.files, theirs = append(p.files, feeder), append(theirs, r)
	}

	if err := onCPUs(cpus, p.cmd.Start); err != nil {
		return err
	}
	if err := p.lifeline.tie(p.cmd.Process.Pid); err != nil {
		p.signal(unix.SIGKILL)
		return errors.Join(err, p.cmd.Wait())
	}
	return nil
}

func socketPair() (ours *net.UnixConn, theirs *os.File, err error) {
	fds, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, nil, os.NewSyscallError("socketpair", err)
	}
	file, theirs := os.NewFile(uintptr(fds[0]), "pmi"), os.NewFile(uintptr(fds[1]), "pmi")
	defer file.Close()
	conn, err := net.FileConn(file)
	if err != nil {
		theirs.Close()
		return nil, nil, err
	}
	return conn.(*net.UnixConn), theirs, nil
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

// signal sends sig to the rank's process group, if the rank is still there.
func (p *process) signal(sig syscall.Signal) {
	if !p.reaped.Load() {
		_ = unix.Kill(-p.cmd.Process.Pid, sig) // fails only if it has just ended
	}
}

// dying reports whether the rank has ended or begun to. Its peers can see its sockets close, and
// fail in turn, before wait returns.
func (p *process) dying() bool {
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", p.cmd.Process.Pid))
	if err != nil {
		return p.reaped.Load()
	}
	const flagsField, pfExiting = 6, 0x4 // proc_pid_stat(5), counted from after the name
	fields := strings.Fields(string(stat[strings.LastIndexByte(string(stat), ')')+1:]))
	if len(fields) <= flagsField {
		return false
	}
	flags, _ := strconv.ParseUint(fields[flagsField], 10, 64)
	return flags&pfExiting != 0
}

// startStatus returns the status that a shell gives a command that it cannot start.
func startStatus(err error) int {
	switch {
	case errors.Is(err, exec.ErrNotFound), errors.Is(err, exec.ErrDot), errors.Is(err, fs.ErrNotExist):
		return 127
	case errors.Is(err, fs.ErrPermission), errors.Is(err, unix.ENOEXEC), errors.Is(err, unix.EISDIR):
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
