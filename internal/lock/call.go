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
	verbTry       verb = iota
	verbAcquire        // answered when the wait ends
	verbCancel         // the argument is the ticket of the call
	verbAdopt          // the argument is the dead rank
	verbUnreserve      // gives up the reservation of verbRelease
	verbStatus         // the answer's payload describes the cell
	verbRecall         // answered once a holder that caches has given the cell back, or said that it is in use
	verbKept           // an answer to kindRecall; the argument is its ticket
	verbLacked         // the other answer
	verbToken
	// The holder's steps.
	verbRelease // the argument is how long to keep a reservation for the rank
	verbAbandon // the argument is the dead rank
	verbWithdraw
	verbDowngrade
	// A condition's steps.
	verbEnlist // the argument is the ticket that a signal is to answer
	verbDelist // the same ticket; if a signal has answered it, that passes on
	verbSignal
	verbBroadcast
	verbWakeAll // of all conditions
	// A semaphore's steps. The argument is a number of permits, or for verbStopTaking a ticket.
	verbTake
	verbTryTake
	verbStopTaking
	verbGive
)

// An address is where a lock's calls go. The home finds it by its name, or if that is nil by its index.
type address struct {
	ID
	name []byte
}

// calls are this rank's requests that await an answer. Its lock also guards the Caches.
type calls struct {
	mu     sys.Mutex
	ticket uint64
	open   map[uint64]*call
	cached map[uint64]*Cache // by the ticket of their grants
}

type call struct {
	Outcome
	cache    *Cache // that a grant goes to, or nil
	ticket   uint64
	answered atomic.Bool
}

var spareCalls = sync.Pool{New: func() any { return new(call) }}

func callEvent(ticket uint64) uint64 { return group.EventLocks | 1<<59 | ticket }

// post sends a request to a lock's server. The deaths that this rank knows of go first, so that a
// hand-over which the request causes skips those ranks.
func (t *Table) post(to address, v verb, flags uint8, argument, ticket uint64) {
	t.g.Node.Members.Propagate(t.g.World(int(to.Home)))
	t.g.Post(int(to.Home), transport.Header{Kind: kindCall, Flags: flags, Code: uint16(v), B: to.Index, X: argument, Y: ticket}, to.name, 0)
}

func (c *Client) address() address {
	if c.proxy == nil {
		return address{ID: c.id}
	}
	return address{c.id, c.name}
}

// call has the home's server take a step, and waits for the outcome.
func (c *Client) call(ctx context.Context, v verb, mode Mode, argument uint64) (Outcome, error) {
	return c.callAt(ctx, c.address(), v, mode, argument)
}

func (c *Client) callAt(ctx context.Context, to address, v verb, mode Mode, argument uint64) (Outcome, error) {
	t, flags := c.table, uint8(mode)
	var cache *Cache
	if v <= verbAcquire && mode != Read && c.Cache != nil {
		if cache, flags = c.Cache, flags|flagCaches; t.Quantum != 0 {
			flags |= flagCohort
		}
	}
	for {
		pending, asked := t.calls.begin(cache), sys.Now()
		ticket := pending.ticket
		t.post(to, v, flags, argument, ticket)
		o, err := c.awaitAnswer(ctx, pending, c.purpose())
		switch {
		case err == nil && o.Result == recalled:
			continue
		case err == nil && cache == nil: // else another rank of this host may have answered
			t.g.Node.Members.Renew(t.g.World(int(to.Home)), asked)
		case err == nil:
		case v == verbAcquire || v == verbTry && mode != Read:
			t.post(to, verbCancel, flags, ticket, 0)
		case v == verbTake:
			t.post(to, verbStopTaking, 0, ticket, 0)
		}
		return o, err
	}
}

// awaitAnswer ends a call. After an error, its answer is dropped.
func (c *Client) awaitAnswer(ctx context.Context, pending *call, what string) (Outcome, error) {
	defer spareCalls.Put(pending)
	w := c.table.g.Wait(callEvent(pending.ticket), what, int(c.id.Home), c)
	defer w.End()
	var err error
	for err == nil && !pending.answered.Load() {
		if err = c.Reachable(); err == nil {
			err = w.Pause(ctx)
		}
	}
	if err != nil && c.table.calls.drop(pending.ticket) {
		return Outcome{}, err
	}
	return pending.Outcome, nil
}

func (cs *calls) begin(cache *Cache) *call {
	c := spareCalls.Get().(*call)
	c.answered.Store(false)
	cs.mu.Lock()
	defer cs.mu.Unlock()
	cs.ticket++
	c.ticket, c.cache = cs.ticket, cache
	store(&cs.open, c.ticket, c)
	return c
}

// drop gives a call up, and reports whether it was open.
func (cs *calls) drop(ticket uint64) bool {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	return cs.end(ticket, Outcome{})
}

// end gives a call its outcome, and reports whether it was open. The caller holds the lock.
func (cs *calls) end(ticket uint64, o Outcome) bool {
	c := cs.open[ticket]
	if c != nil {
		delete(cs.open, ticket)
		c.Outcome = o
		c.answered.Store(true)
	}
	return c != nil
}

// onAnswer takes an answer. A read lock or permits whose call was cancelled go straight back; the home
// takes a writer's grant back by itself.
func (t *Table) onAnswer(home int, h *transport.Header, payload []byte) {
	o, mode := Outcome{Result: Result(h.Code), Holder: -1, Left: h.Flags&flagLeft != 0, Cached: h.Flags&flagCaches != 0}, Mode(h.Flags&modeMask)
	switch {
	case o.Result != Granted:
		if o.status = string(payload); h.X < uint64(t.g.Size()) {
			o.Holder = int(h.X)
		}
	case mode != permits && h.X != 0:
		o.Token = h.X
		t.g.Node.Clock.Observe(o.Token)
	}
	t.calls.mu.Lock()
	if c := t.calls.open[h.Y]; c != nil && c.cache != nil && o.Result == Granted {
		c.cache.begin(h.Y, h.Flags&flagWanted != 0, payload)
	}
	open := t.calls.end(h.Y, o)
	t.calls.mu.Unlock()
	switch back := (address{ID{uint32(home), h.B}, payload}); {
	case open:
		t.g.Wake(callEvent(h.Y))
	case o.Result != Granted:
	case mode == Read:
		t.post(back, verbRelease, uint8(Read), 0, 0)
	case mode == permits:
		t.post(back, verbGive, 0, h.X, 0)
	}
}
