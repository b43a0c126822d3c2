//go:build !linux || portable

package child

import (
	"io"
	"net"
	"os"
	"os/exec"
	"syscall"
	"time"
)

// HasSocket says that a Process inherits no socket.
const HasSocket = false

// Relayed has the signal that would else end the launcher, and leave its children.
var Relayed = []os.Signal{syscall.SIGQUIT}

// A Process is a plain child. The functions here mean what they do on Linux, as far as that can be done.
type Process struct {
	Socket *net.UnixConn // nil
	cmd    *exec.Cmd
}

func Start(cmd *exec.Cmd, start func() error) (*Process, error) { return &Process{cmd: cmd}, start() }

// Signal leaves out those of the terminal, as the child is in the launcher's group and has them already.
func (p *Process) Signal(sig syscall.Signal) {
	if sig != syscall.SIGINT && sig != syscall.SIGQUIT {
		_ = p.cmd.Process.Signal(sig) // Windows has only SIGKILL
	}
}

func (*Process) KillRest()                         {}
func (*Process) Close() error                      { return nil }
func (*Process) Dying() bool                       { return false }
func Follow(os.Signal)                             {}
func SignalName(syscall.Signal) string             { return "" }
func Terminal(*os.File, <-chan struct{}) io.Reader { return nil }

// Rest reads for as long as the pipe has something at once, and at most what one can hold.
func Rest(pipe *os.File) (io.Reader, error) { return io.LimitReader(prompt{pipe}, 1<<20), nil }

type prompt struct{ *os.File }

func (p prompt) Read(b []byte) (int, error) {
	if err := p.SetReadDeadline(time.Now().Add(10 * time.Millisecond)); err != nil {
		return 0, err
	}
	return p.File.Read(b)
}
