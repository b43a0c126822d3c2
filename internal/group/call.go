package group

import (
	"sync"
	"time"

	"github.com/onesided/onesided/internal/observe"
	"github.com/onesided/onesided/internal/sys/debug"
	"github.com/onesided/onesided/rma"
)

// Observed reports whether every call must pass through Begin and End, for a recorder or for the race
// detector. That never changes.
func (g *Group) Observed() bool {
	return g != nil && (g.recorder != nil || debug.Race && g.Node != nil && g.Node.Order.Blind())
}

// Call is a call of the public API that is under way. It has four words, the most that the compiler
// keeps in registers.
type Call struct {
	op    string
	peer  int
	watch *watch // nil if nobody observes
}

type watch struct {
	g     *Group
	start time.Duration
}

var spareWatches = sync.Pool{New: func() any { return new(watch) }}

// Begin starts a call that concerns a peer, or -1. The group may be nil. Written so, it is
// just small enough to be inlined.
func (g *Group) Begin(op string, peer int) (c Call) {
	if debug.Race || g != nil && g.recorder != nil {
		c.watch = g.newWatch()
	}
	return Call{op, peer, c.watch}
}

func (g *Group) newWatch() *watch {
	if !g.Observed() {
		return nil
	}
	if debug.Race {
		g.Node.Order.Atomic()
	}
	w, _ := spareWatches.Get().(*watch)
	*w = watch{g, observe.Now()}
	return w
}

// From names the peer of a call that began with AnySource, once it is known.
func (c Call) From(source int) Call {
	if c.peer == AnySource {
		c.peer = source
	}
	return c
}

// End ends a call that moved so many bytes, once, and returns its error as an *rma.Error.
func (c Call) End(bytes int, err error) error {
	if err == nil && c.watch == nil {
		return nil
	}
	return c.end(bytes, err)
}

func (c Call) end(bytes int, err error) error {
	err = Named(c.op, c.peer, err)
	if c.watch == nil {
		return err
	}
	g, start := c.watch.g, c.watch.start
	*c.watch = watch{}
	spareWatches.Put(c.watch)
	if debug.Race {
		g.Node.Order.Atomic()
	}
	if g.recorder != nil {
		peer, link := -1, ""
		if c.peer >= 0 && c.peer < g.Size() {
			peer, link = g.World(c.peer), g.Transport(c.peer)
		}
		if err != nil {
			bytes = 0
		}
		g.recorder.Record(observe.Event{Op: c.op, Peer: peer, Transport: link, Bytes: bytes, Err: err}, start)
	}
	return err
}

// Named returns err as an *rma.Error of the call op. One that names its peer already keeps it.
func Named(op string, peer int, err error) error {
	if err == nil {
		return nil
	}
	if e, ok := err.(*rma.Error); ok { //nolint:errorlint // an error that wraps one has more to say
		return &rma.Error{Op: op, Rank: e.Rank, Err: e.Err}
	}
	if peer == AnySource || peer == ProcNull {
		peer = -1
	}
	return &rma.Error{Op: op, Rank: peer, Err: err}
}

// Blame makes an error, or nil, concern a member. Call.End fills in the operation.
func Blame(rank int, err error) error { return Named("comm", rank, err) }
