package win

import (
	"errors"

	"github.com/onesided/onesided/internal/sys"
)

// longestAcross is the most that one system call copies. The runtime cannot preempt it.
const longestAcross = 1 << 20

var errNotCopied = errors.New("the kernel has refused the copy")

// copyAcross does a large put or get on a plain slice of this host with one copy, which the kernel makes.
// It reports false if messages must do it.
func (l *link) copyAcross(v *View, o *operation) (done bool, err error) {
	w := l.w
	if err := l.acquire(); err != nil {
		return false, err
	}
	if l.fenced.Load() { // the copy must not pass the batches of an earlier epoch
		if err := l.flush(remotely); err != nil {
			return false, err
		}
		l.fenced.Store(false)
	}
	if err := w.g.Enter(); err != nil {
		return false, err
	}
	defer w.g.Exit()
	buf := o.src
	if o.action == Get {
		buf = o.dst
	}
	err = o.eachRun(v.unit, func(local, n int, remote uint64) error {
		for done := 0; done < n; done += longestAcross {
			piece := sys.Span{Local: buf[local+done:][:min(n-done, longestAcross)], Remote: l.data.Address + remote + uint64(done)}
			if w.g.Reachable(l.rank) != nil || !w.n.Shared.CopyAcross(w.g.World(l.rank), o.action == Put, piece, sys.Span{}) {
				return errNotCopied
			}
		}
		return nil
	})
	return err == nil, nil
}
