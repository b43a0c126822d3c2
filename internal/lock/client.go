package lock

import (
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
	table       *Table
	reservation *reservation // nil unless the client is Proxied
	holds       atomic.Bool  // as a writer; kept only if the cell is not Mapped
	parked      atomic.Bool  // the server has at some time kept the cell for this rank's quantum
	bypass      bypassTimeout
}

// Outcome is how a step ended.
type Outcome struct {
	Result Result
	Holder int    // if OwnerDied, the dead rank, or -1 during its repair; if Busy, the holder, or -1
	Left   bool   // that rank is not dead, but has closed the window
	Token  uint64 // drawn with a grant, or 0
	status string // of verbStatus
}

// Init makes c the client of a cell. mem and remote are all cells of its home; either may be nil.
func (c *Client) Init(t *Table, id ID, mem []byte, remote transport.Remote) {
	if c.Cell, c.table = t.cell(id, mem, remote), t; c.Proxied() && t.Mutex {
		c.reservation = new(reservation)
	}
}

// Proxied reports whether the home's server takes the client's steps.
func (c *Client) Proxied() bool { return c.words == nil && c.wire == nil }

// Mapped reports whether the client takes its steps by loads and stores.
func (c *Client) Mapped() bool { return c.words != nil && c.wire == nil }

// Reachable returns why the cell cannot be used, or nil.
func (c *Client) Reachable() error { return c.table.g.Reachable(int(c.id.Home)) }

func (c *Client) me() int { return c.table.g.Me }

// DrawToken is Token, by this rank's clock.
func (c *Client) DrawToken() uint64 {
	clock := &c.table.g.Node.Clock
	now := clock.Now()
	token := c.Token(now)
	if token > now { // an earlier holder's clock is ahead
		clock.Observe(token)
	}
	return token
}

// outcomeOf describes a step on a cell that is within reach.
func outcomeOf(cell *Cell, result Result) Outcome {
	o := Outcome{Result: result, Holder: -1}
	if result != Granted {
		if holder, died := cell.Holder(); died || result == Busy {
			o.Holder, o.Left = holder, died && cell.Left(holder)
		}
	}
	return o
}

// WireErr returns the error for a step by RDMA that has failed, or nil.
func (c *Client) WireErr() error {
	if c.Err() != nil {
		return c.table.g.AwaitLoss(int(c.id.Home))
	}
	return nil
}

// note records a writer's grant, for Withdraw.
func (c *Client) note(mode Mode, o Outcome, err error) (Outcome, error) {
	if err == nil && o.Result == Granted && mode != Read && !c.Mapped() {
		c.holds.Store(true)
	}
	return o, err
}

// TryAcquire takes the cell if nobody holds it or waits for it.
func (c *Client) TryAcquire(mode Mode) (o Outcome, err error) {
	if c.Proxied() {
		o, err = c.call(context.Background(), verbTry, mode, 0)
	} else {
		o = outcomeOf(&c.Cell, c.TryHard(c.me(), mode))
		err = c.WireErr()
	}
	// This rank may hear of a death before the home does.
	if err == nil && o.Result == Busy && o.Holder >= 0 && c.table.g.Gone(o.Holder) != nil {
		o.Result, err = OwnerDied, c.Reachable()
	}
	return c.note(mode, o, err)
}

// Acquire waits for the cell. Its result is not Busy, and it reports whether it had to wait.
func (c *Client) Acquire(ctx context.Context, mode Mode) (o Outcome, waited bool, err error) {
	if c.Proxied() {
		// A cancelled request leaves two messages behind, so a home that is stalled must slow its clients.
		if err = c.table.g.Node.Router.AwaitRoom(ctx, c.table.g.World(int(c.id.Home)), c.Reachable); err == nil {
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

// CheckLease returns nil only if the home cannot have passed this rank's hold on. A home that shares
// memory with this rank would have killed it first.
func (c *Client) CheckLease() error {
	g, home := c.table.g, int(c.id.Home)
	if g.Peer(home).Shared || g.Node.Members.Leased(g.World(home)) {
		return nil
	}
	asked := sys.Now()
	_, err := c.Status(context.Background())
	if err == nil {
		g.Node.Members.Renew(g.World(home), asked)
	}
	return err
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

// UnlockProxied is Unlock of a Proxied mutex. The server keeps the cell for this rank during its
// quantum, or else keeps its place in the ring if it is likely to come straight back.
func (c *Client) UnlockProxied() error {
	if quantum := c.table.Quantum; quantum != 0 {
		c.parked.Store(true)
		return c.releaseByServer(verbPark, Write, quantum)
	}
	keep := c.reservation.wanted()
	defer c.released(keep != 0)
	return c.releaseByServer(verbRelease, Write, keep)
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
		if o, err = c.call(context.Background(), verbAdopt, Write, uint64(dead)); err != nil {
			c.holds.Store(true) // the server may have done it
		}
	} else {
		if c.Adopt(c.me(), dead) {
			o = Outcome{Result: Granted, Token: c.DrawToken()}
		}
		err = c.WireErr()
	}
	return c.note(Write, o, err)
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
// a writer's hold, which then counts as a dead rank's. It does not wait for the home. holds says
// whether there is such a hold of a Mapped cell.
func (c *Client) Quit(readers int, holds bool) {
	me := c.me()
	switch {
	case c.table.g.Revoked() || c.table.g.Gone(int(c.id.Home)) != nil:
	case c.Proxied():
		for range readers {
			c.table.post(c.id, verbRelease, Read, 0, 0)
		}
		if c.holds.Load() {
			c.table.post(c.id, verbWithdraw, Write, 0, 0)
		} else if c.parked.Load() {
			c.table.post(c.id, verbUnreserve, Write, 0, 0)
		}
	case c.wire != nil:
		if c.holds.Load() || c.flags(me) != 0 {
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
	if c.table.Mutex {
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
