package lock

import (
	"context"

	"github.com/onesided/onesided/internal/progress"
	"github.com/onesided/onesided/internal/sys"
)

func (c *Client) wait(event uint64) progress.Waiter {
	return c.table.g.Wait(event, c.purpose(), int(c.id.Home), c)
}

func (c *Client) purpose() string {
	switch {
	case c.table.Permits > 0:
		return "a semaphore"
	case c.table.Mutex:
		return "a mutex"
	}
	return "a window's lock"
}

// waitFlags returns how this rank is to wait. It watches the word, unless that takes the network,
// slows a holder's long quantum, or adds a context switch to each of many hand-overs before its own.
func (c *Client) waitFlags() Flags {
	switch beyond := c.table.g.Node.Progress.FutexBeyond(); {
	case c.wire != nil || c.table.Quantum != 0:
		return Asleep
	case beyond > 0 && c.table.Mutex && c.Far(c.me(), beyond):
		return Asleep | Early
	}
	return 0
}

// Await is Acquire for a client that is not Proxied, and has found the cell busy.
func (c *Client) Await(ctx context.Context, mode Mode) (Outcome, error) {
	t, me, flags := c.table, c.me(), c.waitFlags()
	asleep, early, before := flags&Asleep != 0, flags&Early != 0, t.news.Load()
	c.Enqueue(me, mode, flags)
	w := c.wait(c.id.event())
	defer w.End()
	if t.Quantum != 0 && c.wire == nil && c.Far(me, 0) { // a whole quantum comes first
		w.SkipSpinning()
	}
	if mode == Read && !t.Mutex {
		t.g.Node.Progress.Timed(sys.Now() + c.bypass.duration())
	}
	var err error
	for seen := before - 1; err == nil; {
		if w.Sleepy() && !asleep {
			c.Sleep(me)
			asleep, seen = true, t.news.Load()-1
		}
		if news := t.news.Load(); news != seen || !asleep {
			seen = news
			if result := c.Step(me, mode); result != Busy || c.Err() != nil {
				c.bypass = 0
				return c.confirm(mode, outcomeOf(&c.Cell, result))
			}
		}
		switch err = c.Reachable(); {
		case err != nil:
		case early:
			early = false
			w.FutexWait(&t.news, before)
		case asleep && mode == Read && !t.Mutex:
			var expired bool
			if expired, err = w.PauseFor(ctx, c.bypass.duration()); expired && c.Bypass(me) {
				c.bypass = c.bypass.doubled()
				return c.confirm(mode, Outcome{Result: Granted})
			}
		default:
			err = w.Pause(ctx)
		}
	}
	if t.g.Gone(int(c.id.Home)) == nil {
		c.Cancel(me)
	}
	return Outcome{}, err
}

// confirm looks at the group after a step, as a caller that has not entered it may have taken that
// step in memory that was released meanwhile.
func (c *Client) confirm(mode Mode, o Outcome) (Outcome, error) {
	if err := c.WireErr(); err != nil {
		return o, err
	}
	err := c.Reachable()
	if err != nil && o.Result == Granted {
		_ = c.Unlock(mode) // err says more
	}
	return o, err
}
