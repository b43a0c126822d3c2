//go:build linux && !portable

package child

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

// A lifeline has the kernel kill a process group when the launcher lets go or dies.
//
// It is a pipe that nobody writes to. The ranks inherit its read end, which is set up for
// signal-driven I/O with the group as owner and SIGKILL as the signal (see fcntl(2)). Only the
// launcher has the write end, so the end of the launcher is the one event that the pipe sees.
// Unlike a parent-death signal this reaches grandchildren, and unlike kill(2) it cannot hit a
// later group with the same number.
type lifeline struct{ read, write *os.File }

func newLifeline() (*lifeline, error) {
	r, w, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	return &lifeline{r, w}, nil
}

// tie makes the process group pgid the one to kill.
func (l *lifeline) tie(pgid int) error {
	for _, step := range [][2]int{
		{unix.F_SETSIG, int(unix.SIGKILL)},
		{unix.F_SETOWN, -pgid},
		{unix.F_SETFL, unix.O_ASYNC},
	} {
		if _, err := unix.FcntlInt(l.read.Fd(), step[0], step[1]); err != nil {
			return os.NewSyscallError("fcntl", err)
		}
	}
	return nil
}

// kill kills the group.
func (l *lifeline) kill() { l.write.Close() }

// Close kills the group and frees the pipe.
func (l *lifeline) Close() error { return errors.Join(l.write.Close(), l.read.Close()) }
