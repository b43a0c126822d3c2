//go:build linux && !portable

package child

import (
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// HasSocket says that a Process inherits a socket as descriptor 3.
const HasSocket = true

// Relayed are the signals that a child would get from its terminal, or its user, if it were not in a group of its own.
var Relayed = []os.Signal{unix.SIGTSTP, unix.SIGCONT, unix.SIGQUIT, unix.SIGUSR1, unix.SIGUSR2}

// Follow stops this process, if a signal that it has relayed stops its children.
func Follow(sig os.Signal) {
	if sig == unix.SIGTSTP {
		_ = unix.Kill(os.Getpid(), unix.SIGSTOP) // a process may always signal itself
	}
}

// SignalName returns a name such as SIGKILL, or "".
func SignalName(sig syscall.Signal) string { return unix.SignalName(sig) }

// A Process leads a process group of its own, which does not outlive the launcher.
type Process struct {
	Socket   *net.UnixConn // the launcher's end
	cmd      *exec.Cmd
	lifeline *lifeline
}

// Start starts a command by calling start. The calling goroutine must be locked to its thread.
func Start(cmd *exec.Cmd, start func() error) (_ *Process, err error) {
	p := &Process{cmd: cmd}
	var theirs *os.File
	if p.Socket, theirs, err = socketPair(); err != nil {
		return nil, err
	}
	defer theirs.Close()
	if p.lifeline, err = newLifeline(); err != nil {
		return nil, errors.Join(err, p.Socket.Close())
	}
	// Pdeathsig covers the moment before the lifeline is tied.
	cmd.SysProcAttr, cmd.ExtraFiles = &syscall.SysProcAttr{Setpgid: true, Pdeathsig: unix.SIGKILL}, []*os.File{theirs, p.lifeline.read}
	if err = start(); err == nil {
		if err = p.lifeline.tie(cmd.Process.Pid); err == nil {
			return p, nil
		}
		p.Signal(unix.SIGKILL)
		err = errors.Join(err, cmd.Wait())
	}
	p.Close()
	return nil, err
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

// Signal sends sig to the group of a process that is not reaped yet.
func (p *Process) Signal(sig syscall.Signal) { _ = unix.Kill(-p.cmd.Process.Pid, sig) } // it fails only if that has just ended

// KillRest kills whatever is left in the group.
func (p *Process) KillRest() { p.lifeline.kill() }

// Close is KillRest, and frees the descriptors.
func (p *Process) Close() error { return errors.Join(p.Socket.Close(), p.lifeline.Close()) }

// Dying reports whether the process is known to have begun to end.
func (p *Process) Dying() bool {
	stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", p.cmd.Process.Pid)) // it may be gone
	const flagsField, pfExiting = 6, 0x4                                    // proc_pid_stat(5), counted from after the name
	fields := strings.Fields(string(stat[strings.LastIndexByte(string(stat), ')')+1:]))
	if len(fields) <= flagsField {
		return false
	}
	flags, _ := strconv.ParseUint(fields[flagsField], 10, 64)
	return flags&pfExiting != 0
}

// Rest returns what a pipe holds now, after its read deadline has passed.
func Rest(pipe *os.File) (io.Reader, error) {
	held, err := unix.IoctlGetUint32(int(pipe.Fd()), unix.TIOCINQ)
	return io.LimitReader(pipe, int64(held)), errors.Join(err, pipe.SetReadDeadline(time.Time{}))
}

// Terminal returns nil if a child can read a file itself. Else it returns a reader for the launcher, which ends with stop.
func Terminal(f *os.File, stop <-chan struct{}) io.Reader {
	if _, err := unix.IoctlGetTermios(int(f.Fd()), unix.TCGETS); err != nil {
		return nil
	}
	return terminal{f, stop}
}

// A terminal is read on behalf of rank 0, whose process group is never in the foreground. It is
// left alone while the launcher is in the background too, where a read would stop it.
type terminal struct {
	file *os.File
	stop <-chan struct{}
}

func (t terminal) Read(p []byte) (int, error) {
	const recheck = 100 * time.Millisecond
	fd := int(t.file.Fd())
	for {
		ready, err := unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}, int(recheck.Milliseconds()))
		if err != nil && !errors.Is(err, unix.EINTR) {
			return 0, err
		}
		select {
		case <-t.stop:
			return 0, io.EOF
		default:
		}
		if ready <= 0 {
			continue
		}
		if owner, err := unix.IoctlGetUint32(fd, unix.TIOCGPGRP); err != nil || int(owner) == unix.Getpgrp() {
			return t.file.Read(p)
		}
		time.Sleep(recheck)
	}
}
