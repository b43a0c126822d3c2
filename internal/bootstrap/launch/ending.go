package launch

import (
	"fmt"
	"syscall"

	"github.com/onesided/onesided/internal/sys/child"
)

// An ending is a rank's exit, its death by a signal, or its request to abort the job.
type ending struct {
	rank   int
	code   int
	signal syscall.Signal // 0 unless it was killed
	abort  bool
}

func (e ending) failed() bool { return e.abort || e.signal != 0 || e.code != 0 }

// status returns the exit status that stands for e. A failure never wraps round to 0.
func (e ending) status() int {
	switch {
	case e.signal != 0:
		return 128 + int(e.signal)
	case e.code != 0 && e.code&0xff == 0:
		return 1
	}
	return e.code & 0xff
}

// blame orders failures that come together by how likely each is to have caused the others.
// A rank that finds a peer dead usually ends with status 1.
func (e ending) blame() int {
	switch {
	case e.signal != 0:
		return 2
	case e.code != 1:
		return 1
	}
	return 0
}

func (e ending) String() string {
	switch {
	case e.abort:
		return fmt.Sprintf("rank %d aborted the job with status %d", e.rank, e.code)
	case e.signal != 0:
		name := child.SignalName(e.signal)
		if name == "" {
			return fmt.Sprintf("rank %d was killed by signal %d", e.rank, e.signal)
		}
		return fmt.Sprintf("rank %d was killed by signal %d (%s, %v)", e.rank, e.signal, name, e.signal)
	}
	return fmt.Sprintf("rank %d exited with status %d", e.rank, e.code)
}
