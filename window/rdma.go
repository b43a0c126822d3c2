package window

import (
	"github.com/onesided/onesided/internal/group"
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
func (l *link) suitsRDMA(v *view, o *operation) bool {
	if l.remote == nil || o.action >= actAccumulate || o.notifies || l.bounce != nil && v.unit.Size > maxElement {
		return false
	}
	cursor := o.at.Cursor(0)
	_, n := cursor.Next(o.at.Count())
	if v.unit.Stride != v.unit.Size {
		n = 1
	}
	return n == o.at.Count() || n*v.unit.Size >= shortestRun
}

func (l *link) startRDMA(v *view, o *operation) error {
	if err := l.acquire(); err != nil {
		return err
	}
	err := l.transfer(v, o)
	l.moved.Add(1)
	copied := o.action == actPut && (l.bounce != nil || o.at.Count() == o.from.Span() && o.at.Count()*v.unit.Size <= copiedPut)
	switch {
	case err != nil:
		return l.c.n.AwaitLoss(l.world())
	case copied:
	case o.awaited != nil || o.borrowed:
		return l.flushRDMA()
	case o.tracked:
		req, name := request.New(l.c.n), o.name
		if !l.c.n.Go(func() { req.Complete(group.Named(name, l.rank, l.flushRDMA())) }) {
			return errFreed
		}
		o.request = req
	}
	return nil
}

func (l *link) transfer(v *view, o *operation) error {
	if l.bounce != nil {
		return l.transferSwapped(v, o)
	}
	buf, here := o.src, o.from
	if o.action == actGet {
		buf, here = o.dst, o.into
	}
	local, isRun := here.Run()
	remote, toRun := o.at.Run()
	if u := v.unit; isRun && toRun && (u.Stride == u.Size || here.Count() == 1) {
		buf, offset := buf[local*u.Size:][:here.Count()*u.Size], o.offset+uint64(remote)*uint64(u.Stride)
		if o.action == actGet {
			return l.remote.Get(buf, offset)
		}
		return l.remote.Put(buf, offset)
	}
	b := getBuffer(0)
	defer b.release()
	b.runs = b.runs[:0]
	post := func() error {
		runs := b.runs
		if b.runs = b.runs[:0]; o.action == actGet {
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
		return l.c.n.AwaitLoss(l.world())
	}
	l.flushed.Store(moved) // a smaller number from a slower goroutine only costs a flush
	return nil
}
