package lock

import (
	"cmp"
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/onesided/onesided/internal/sys"
	"github.com/onesided/onesided/internal/transport"
)

// Client is one rank's handle on a cell, however it reaches it. It takes its steps in mapped memory or
// by RDMA, or else has the home's server take them.
//
// One goroutine at a time may acquire it, or try it for writing. Unless the cell is Mapped, the caller
// of any step has entered the group.
type Client struct {
	Cell
	// Cache is nil unless the client is Proxied, and has a key or a quantum.
	Cache  *Cache
	table  *Table
	*proxy             // nil unless the client is Proxied
	holds  atomic.Bool // as a writer; kept only if the cell is not Mapped, and the hold not in the Cache
	bypass bypassTimeout
}

type proxy struct {
	name        []byte       // nil if the cell is in a window
	reservation *reservation // nil if the client has a Cache
}

// Outcome is how a step ended.
type Outcome struct {
	Result Result
	Holder int    // if OwnerDied, the dead rank, or -1 during its repair; if Busy, the holder, or -1
	Left   bool   // that rank is not dead, but has closed the window
	Cached bool   // that rank may only be keeping the cell in its Cache
	Token  uint64 // drawn with a grant, or 0
	status string // of verbStatus
}

// Init makes c the client of a cell. mem and remote are all cells of its home; either may be nil.
func (c *Client) Init(t *Table, id ID, mem []byte, remote transport.Remote) {
	if c.Cell, c.table = t.cell(id, mem, remote), t; c.Proxied() {
		c.proxy = new(proxy)
	}
	switch {
	case !c.Proxied() || !t.Mutex || t.Permits > 0:
	case t.Keyed || t.Quantum != 0:
		c.Cache = &Cache{client: c, timed: t.Quantum != 0}
	default:
		c.reservation = new(reservation)
	}
}

// InitNamed is Init for a lock that its home finds by name. index is for the caller.
func (c *Client) InitNamed(t *Table, home, index int, name []byte) {
	c.Init(t, ID{uint32(home), uint32(index)}, nil, nil)
	c.name = name
}

// Index returns the index that the client was made with.
func (c *Client) Index() int { return int(c.id.Index) }

// Resume gives a named client a writer's hold that has moved to its home. If cached, the hold is the Cache's.
func (c *Client) Resume(cached bool) {
	if cached {
		c.Cache.state.Store(present | busy | due)
	} else {
		c.holds.Store(true)
	}
}

func (c *Client) post(v verb, mode Mode) { c.table.post(c.address(), v, uint8(mode), 0, 0) }

// awaitRoom comes before a request that may be cancelled. That leaves two messages behind, so a home that is
// stalled must slow its clients.
func (c *Client) awaitRoom(ctx context.Context) error {
	g := c.table.g
	return g.Node.Router.AwaitRoom(ctx, g.World(int(c.id.Home)), c.Reachable)
}

// Proxied reports whether the home's server takes the client's steps.
func (c *Client) Proxied() bool { return c.words == nil && c.wire == nil }

// Mapped reports whether the client takes its steps by loads and stores.
func (c *Client) Mapped() bool { return c.words != nil && c.wire == nil }

// Reachable returns why the cell cannot be used, or nil.
func (c *Client) Reachable() error { return c.table.Reachable(int(c.id.Home)) }

func (c *Client) homeListens() bool {
	return !c.table.g.Revoked() && c.table.g.Gone(int(c.id.Home)) == nil
}

func (c *Client) me() int { return c.table.g.Me }

// DrawToken returns a new token for a hold: by this rank's clock, or else the home's.
func (c *Client) DrawToken() (uint64, error) {
	if c.Proxied() {
		o, err := c.call(context.Background(), verbToken, Write, 0)
		return o.Token, err
	}
	clock := &c.table.g.Node.Clock
	now := clock.Now()
	token := c.Token(now)
	if token > now { // an earlier holder's clock is ahead
		clock.Observe(token)
	}
	return token, c.WireErr()
}

// outcomeOf describes a step on a cell that is within reach.
func outcomeOf(cell *Cell, result Result) Outcome {
	o := Outcome{Result: result, Holder: -1}
	if result != Granted {
		if holder, died := cell.Holder(); died || result == Busy {
			o.Holder, o.Left = holder, died && cell.Left(holder)
			o.Cached = holder >= 0 && !died && cell.wire == nil && cell.flags(holder)&caching != 0
		}
	}
	return o
}

// WireErr returns the error for a step by RDMA that has failed, or nil.
func (c *Client) WireErr() error {
	if c.Err() != nil {
		err := c.table.g.AwaitLoss(int(c.id.Home))
		return cmp.Or(c.Reachable(), err)
	}
	return nil
}

// note records a writer's grant, for Withdraw.
func (c *Client) note(mode Mode, o Outcome, err error) (Outcome, error) {
	if err == nil && o.Result == Granted && mode != Read && !c.Mapped() && c.Cache == nil {
		c.holds.Store(true)
	}
	return o, err
}

// TryAcquire takes the cell if nobody holds it or waits for it.
func (c *Client) TryAcquire(ctx context.Context, mode Mode) (o Outcome, err error) {
	if o, done, err := c.fromCache(ctx, mode, false); done {
		return o, err
	}
	o, err = c.try(ctx, mode)
	for holder := -1; err == nil && o.Cached && o.Holder != holder; { // until the same rank keeps it twice
		holder = o.Holder
		if _, err = c.call(ctx, verbRecall, Write, 0); err == nil {
			o, err = c.try(ctx, mode)
		}
	}
	// This rank may hear of a death before the home does.
	if err == nil && o.Result == Busy && !o.Cached && o.Holder >= 0 && c.table.g.Gone(o.Holder) != nil {
		o.Result, err = OwnerDied, c.Reachable()
	}
	return c.note(mode, o, err)
}

func (c *Client) try(ctx context.Context, mode Mode) (Outcome, error) {
	if !c.Proxied() {
		o := outcomeOf(&c.Cell, c.TryHard(c.me(), mode))
		return o, c.WireErr()
	}
	if err := c.awaitRoom(ctx); err != nil {
		return Outcome{}, err
	}
	return c.call(ctx, verbTry, mode, 0)
}

// fromCache reports whether the Cache has settled an attempt. A reader needs the home, and so ends it.
func (c *Client) fromCache(ctx context.Context, mode Mode, wait bool) (o Outcome, done bool, err error) {
	if o.Holder = -1; c.Cache != nil && mode == Read {
		c.Cache.Yield()
	} else if c.Cache != nil {
		o.Result, done, err = c.Cache.take(ctx, wait)
	}
	return o, done, err
}

// Acquire waits for the cell. Its result is not Busy, and it reports whether it had to wait.
func (c *Client) Acquire(ctx context.Context, mode Mode) (o Outcome, waited bool, err error) {
	if o, done, err := c.fromCache(ctx, mode, true); done {
		return o, false, err
	}
	if c.Proxied() {
		if err = c.awaitRoom(ctx); err == nil {
			c.reservation.requested()
			o, err = c.call(ctx, verbAcquire, mode, 0)
		}
	} else if result := c.Try(c.me(), mode); result != Busy {
		o, c.bypass = outcomeOf(&c.Cell, result), 0
		err = c.WireErr()
	} else {
		o, err = c.Await(ctx, mode)
		waited = true
	}
	o, err = c.note(mode, o, err)
	return o, waited, err
}

// Status returns OwnerDied if the cell needs repair or is under repair, and else Busy.
func (c *Client) Status(ctx context.Context) (Outcome, error) {
	if c.Proxied() {
		return c.call(ctx, verbStatus, Write, 0)
	}
	o := statusOf(&c.Cell)
	return o, c.WireErr()
}

// CheckLease returns nil only if this rank's hold cannot have been passed on: not by the home, and not by
// ranks that have moved the lock. One that shares memory with this rank would have killed it first.
func (c *Client) CheckLease() error {
	g, home := c.table.g, int(c.id.Home)
	if !g.Peer(home).Shared && !g.Node.Members.Leased(g.World(home)) {
		asked := sys.Now()
		if _, err := c.Status(context.Background()); err != nil {
			return err
		}
		g.Node.Members.Renew(g.World(home), asked)
	}
	return g.AwaitQuorum(c.Reachable)
}

func statusOf(cell *Cell) Outcome {
	if cell.Dirty() {
		return outcomeOf(cell, OwnerDied)
	}
	return Outcome{Result: Busy, Holder: -1}
}

// Unlock ends one hold of this rank, and keeps no reservation.
func (c *Client) Unlock(mode Mode) error {
	if c.Proxied() {
		if mode != Read && c.Cache != nil && c.Cache.Release() {
			return nil
		}
		return c.releaseByServer(verbRelease, mode, 0)
	}
	if mode == Read {
		c.Leave(c.me())
		return nil
	}
	if c.wire == nil && c.Drop(c.me()) {
		return nil
	}
	if c.Release(c.me()); c.wire != nil {
		c.holds.Store(false)
		return c.WireErr()
	}
	if c.table.g.Node.Progress.FutexBeyond() > 0 {
		c.WakeEarly()
	}
	return nil
}

// UnlockProxied is Unlock of a Proxied mutex that has no Cache. The server keeps this rank's place in the ring if
// it is likely to come straight back.
func (c *Client) UnlockProxied() error {
	keep := c.reservation.wanted()
	defer c.released(keep != 0)
	return c.releaseByServer(verbRelease, Write, keep)
}

// Downgrade makes this rank's hold that of a reader. The client has no Cache.
func (c *Client) Downgrade() error {
	if c.Proxied() {
		return c.releaseByServer(verbDowngrade, Write, 0)
	}
	c.Cell.Downgrade(c.me())
	return nil
}

func (c *Client) releaseByServer(v verb, mode Mode, keep time.Duration) error {
	if mode != Read {
		c.holds.Store(false)
	}
	_, err := c.call(context.Background(), v, mode, uint64(keep))
	return err
}

// BeginRepair takes the cell for repair, if it is still dead's orphan.
func (c *Client) BeginRepair(dead int) (o Outcome, err error) {
	if c.Proxied() {
		o, err = c.call(context.Background(), verbAdopt, Write, uint64(dead))
	} else if c.Adopt(c.me(), dead) {
		o.Result = Granted
		o.Token, err = c.DrawToken()
	}
	if !c.Mapped() && (err != nil || o.Result == Granted) { // after an error the server may have done it
		c.holds.Store(true)
	}
	return o, cmp.Or(err, c.WireErr())
}

// AbandonRepair undoes BeginRepair.
func (c *Client) AbandonRepair(dead int) {
	if c.holds.Store(false); c.Proxied() {
		_, _ = c.call(context.Background(), verbAbandon, Write, uint64(dead)) // the repair's error says more
	} else {
		c.Abandon(dead)
	}
}

// Quit gives up a mutex whose window is closed and drained: so many read locks, a reservation, and
// a writer's hold, which then counts as a dead rank's. It does not wait for the home.
func (c *Client) Quit(readers int, holds bool) {
	me, holds := c.me(), holds || c.holds.Load()
	if !c.homeListens() {
		return
	}
	if holds { // it may have been about to signal
		defer c.table.post(address{c.id, c.Name()}, verbWakeAll, 0, 0, 0)
	}
	switch {
	case c.Proxied():
		for range readers {
			c.post(verbRelease, Read)
		}
		if holds {
			c.post(verbWithdraw, Write)
		}
	case c.wire != nil:
		if holds || c.flags(me) != 0 {
			c.Withdraw(me)
		}
	default:
		for range readers {
			c.Leave(me)
		}
		if holds {
			c.Withdraw(me)
		} else if c.Reserved(me) {
			c.Expire(me)
		}
	}
}

// Detail implements progress.Detailer.
func (c *Client) Detail() string {
	name := "the lock is "
	switch {
	case c.table.Keyed:
		name = fmt.Sprintf("key %.64q, ", c.Key())
	case c.table.Permits > 0:
		name = ""
	case c.table.Mutex:
		name = fmt.Sprintf("number %d of rank %d, ", c.id.Index, c.id.Home)
	}
	if err := c.table.g.Enter(); err != nil {
		return name + err.Error()
	}
	defer c.table.g.Exit()
	if !c.Proxied() {
		return name + c.String()
	}
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	o, err := c.Status(ctx)
	if err != nil {
		return name + "at a home that does not answer"
	}
	return name + o.status
}
