package win

import (
	"errors"
	"time"

	"github.com/onesided/onesided/internal/node"
	"github.com/onesided/onesided/internal/sys"
)

// longestAcross is the most that one system call copies. The runtime cannot preempt it.
const longestAcross = 1 << 20

var errNotCopied = errors.New("the kernel has refused the copy")

// copyAcross does a large put or get on a plain slice of this host with one copy, which the kernel makes.
// It reports false if messages must do it.
func (l *link) copyAcross(v *View, o *operation) (done bool, err error) {
	w, size := l.w, o.at.Count()*v.unit.Size
	timing := l.timings.For(size)
	if !w.n.Progress.Crowded() && timing.Choose(node.Streamed) == node.Streamed {
		o.timed = true
		return false, nil
	}
	if err := l.acquire(); err != nil {
		return false, err
	}
	if broken := l.broken.Load(); broken != nil { // the lock may never have been asked for
		return false, *broken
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
	buf, began := o.src, sys.Now()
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
	took := sys.Now() - began
	if err != nil {
		took = time.Minute
	}
	timing.Record(node.Across, size, took)
	return err == nil, nil
}

// A stopwatch times a large transfer by messages, until the reply to its last. It is guarded by link.reading.
type stopwatch struct {
	number uint64 // of that message
	size   int
	began  time.Duration
}

// time starts the stopwatch for a transfer whose last message is about to be sent. The caller holds mu.
func (l *link) time(size int, began time.Duration) {
	l.reading.Lock()
	defer l.reading.Unlock()
	l.stopwatch = stopwatch{l.asked.Load() + 1, size, began}
}
