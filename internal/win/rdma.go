package win

import (
	"github.com/onesided/onesided/internal/progress/request"
	"github.com/onesided/onesided/internal/transport"
)

const (
	// Each run at the target takes a work request, so shorter ones go in a batch, as a description.
	shortestRun = 256
	// A source of up to this many bytes is copied before Remote.Put returns.
	copiedPut  = 256
	runsAtOnce = 256
)

// suitsRDMA reports whether the network card can do an operation alone.
func (l *link) suitsRDMA(v *View, o *operation) bool {
	if l.remote == nil || o.action >= Accumulate || o.notifies || l.bounce != nil && v.unit.Size > maxElement {
		return false
	}
	cursor := o.at.Cursor(0)
	_, n := cursor.Next(o.at.Count())
	if v.unit.Stride != v.unit.Size {
		n = 1
	}
	return n == o.at.Count() || n*v.unit.Size >= shortestRun
}

func (l *link) startRDMA(v *View, o *operation) error {
	if err := l.acquire(); err != nil {
		return err
	}
	if err := l.w.g.Enter(); err != nil { // Leave flushes what it has waited for
		return err
	}
	err := l.transfer(v, o)
	l.moved.Add(1)
	l.mu.Lock()
	l.markIncomplete()
	l.mu.Unlock()
	l.w.g.Exit()
	copied := o.action == Put && (l.bounce != nil || o.at.Count() == o.from.Span() && o.at.Count()*v.unit.Size <= copiedPut)
	switch {
	case err != nil:
		return l.w.g.AwaitLoss(l.rank)
	case copied:
	case o.awaited != nil || o.borrowed:
		return l.flushRDMA()
	case o.tracked:
		o.request = request.New(&l.w.n.Requests)
		l.completeLater(flushRequest{o.request, o.name, false})
	}
	return nil
}

func (l *link) transfer(v *View, o *operation) error {
	if l.bounce != nil {
		return l.transferSwapped(v, o)
	}
	buf, here := o.src, o.from
	if o.action == Get {
		buf, here = o.dst, o.into
	}
	local, isRun := here.Run()
	remote, toRun := o.at.Run()
	if u := v.unit; isRun && toRun && (u.Stride == u.Size || here.Count() == 1) {
		buf, offset := buf[local*u.Size:][:here.Count()*u.Size], o.offset+uint64(remote)*uint64(u.Stride)
		if o.action == Get {
			return l.remote.Get(buf, offset)
		}
		return l.remote.Put(buf, offset)
	}
	b := getBuffer(0)
	defer b.release()
	b.runs = b.runs[:0]
	post := func() error {
		runs := b.runs
		if b.runs = b.runs[:0]; o.action == Get {
			return l.remote.GetRuns(buf, runs)
		}
		return l.remote.PutRuns(buf, runs)
	}
	err := o.eachRun(v.unit, func(local, n int, remote uint64) (err error) {
		if len(b.runs) == runsAtOnce {
			err = post()
		}
		b.runs = append(b.runs, transport.Run{Local: local, Len: n, Remote: remote})
		return err
	})
	if err != nil {
		return err
	}
	return post()
}

// flushRDMA completes the transfers that were started before it.
func (l *link) flushRDMA() error {
	moved := l.moved.Load()
	if l.flushed.Load() >= moved {
		return nil
	}
	var err error
	if l.bounce == nil {
		err = l.remote.Flush()
	} else {
		l.bounce.mu.Lock()
		err = l.drain()
		l.bounce.mu.Unlock()
	}
	if err != nil {
		return l.w.g.AwaitLoss(l.rank)
	}
	l.flushed.Store(moved) // a smaller number from a slower goroutine only costs a flush
	return nil
}
