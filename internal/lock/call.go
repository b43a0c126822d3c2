package lock

import (
	"context"
	"sync"
	"sync/atomic"

	"github.com/onesided/onesided/internal/group"
	"github.com/onesided/onesided/internal/sys"
	"github.com/onesided/onesided/internal/transport"
)

// A verb is a step that a client asks of its home's server.
type verb uint8

const (
	verbTry     verb = iota
	verbAcquire      // answered when the wait ends
	verbCancel
	verbRelease   // the argument is how long to keep a reservation for the rank
	verbPark      // the argument is the quantum
	verbAdopt     // the argument is the dead rank
	verbAbandon   // the argument is the dead rank
	verbUnreserve // gives up the reservation of verbRelease
	verbWithdraw
	verbStatus // the answer's payload describes the cell
)

// calls are this rank's requests that await an answer.
type calls struct {
	mu     sync.Mutex
	ticket uint64
	open   map[uint64]*call
}

type call struct {
	Outcome
	answered atomic.Bool
}

var spareCalls = sync.Pool{New: func() any { return new(call) }}

func callEvent(ticket uint64) uint64 { return group.EventLocks | 1<<59 | ticket }

// post sends a request to a cell's server. The deaths that this rank knows of go first, so that a
// hand-over which the request causes skips those ranks.
func (t *Table) post(id ID, v verb, mode Mode, argument, ticket uint64) {
	t.g.Node.Members.Propagate(t.g.World(int(id.Home)))
	t.g.Post(int(id.Home), transport.Header{Kind: kindCall, Flags: uint8(mode), Code: uint16(v), B: id.Index, X: argument, Y: ticket}, nil, 0)
}

// call has the home's server take a step, and waits for the outcome.
func (c *Client) call(ctx context.Context, v verb, mode Mode, argument uint64) (Outcome, error) {
	t, pending := c.table, spareCalls.Get().(*call)
	defer spareCalls.Put(pending)
	pending.answered.Store(false)
	ticket := t.calls.begin(pending)
	asked := sys.Now()
	t.post(c.id, v, mode, argument, ticket)
	w := c.wait(callEvent(ticket))
	defer w.End()
	var err error
	for err == nil && !pending.answered.Load() {
		if err = c.Reachable(); err == nil {
			err = w.Pause(ctx)
		}
	}
	if err == nil || !t.calls.end(ticket, Outcome{}) {
		t.g.Node.Members.Renew(t.g.World(int(c.id.Home)), asked)
		return pending.Outcome, nil
	}
	if v == verbAcquire || v == verbTry && mode != Read {
		t.post(c.id, verbCancel, mode, 0, 0)
	}
	return Outcome{}, err
}

func (cs *calls) begin(c *call) (ticket uint64) {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	if cs.ticket++; cs.open == nil {
		cs.open = map[uint64]*call{}
	}
	cs.open[cs.ticket] = c
	return cs.ticket
}

// end gives a call its outcome, and reports whether it was open.
func (cs *calls) end(ticket uint64, o Outcome) bool {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	c := cs.open[ticket]
	if c != nil {
		delete(cs.open, ticket)
		c.Outcome = o
		c.answered.Store(true)
	}
	return c != nil
}

// onAnswer takes an answer. A reader's grant whose call was cancelled goes straight back; the home
// takes a writer's back by itself.
func (t *Table) onAnswer(home int, h *transport.Header, payload []byte) {
	o := Outcome{Result: Result(h.Code), Holder: -1, Left: h.Flags&flagLeft != 0, status: string(payload)}
	if o.Result == Granted {
		o.Token = h.X
		t.g.Node.Clock.Observe(o.Token)
	} else if h.X < uint64(t.g.Size()) {
		o.Holder = int(h.X)
	}
	if t.calls.end(h.Y, o) {
		t.g.Wake(callEvent(h.Y))
	} else if o.Result == Granted && Mode(h.Flags) == Read {
		t.post(ID{uint32(home), h.B}, verbRelease, Read, 0, 0)
	}
}
