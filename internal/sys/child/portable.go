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

// Relayed is empty, since children are in the launcher's group, and get its terminal's signals.
var Relayed []os.Signal

// A Process is a plain child. The functions here mean what they do on Linux, as far as that can be done.
type Process struct {
	Socket *net.UnixConn // nil
	cmd    *exec.Cmd
}

func Start(cmd *exec.Cmd, start func() error) (*Process, error) { return &Process{cmd: cmd}, start() }

// Signal fails on Windows for all signals but SIGKILL.
func (p *Process) Signal(sig syscall.Signal) { _ = p.cmd.Process.Signal(sig) }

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
