package lock

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/onesided/onesided/internal/sys"
	"github.com/onesided/onesided/internal/transport"
)

// A Cache keeps a Proxied client's hold at the home between its program's holds, so that locking again takes no
// message. It gives the hold back when the rank's quantum ends, or without one when another rank waits;
// when another rank tries the lock; and when it has not been used for a while.
//
// The program's hold is the busy bit. Only the holder of calls.mu changes whether the cache is present.
type Cache struct {
	state atomic.Uint32
	timed bool // the rank has a quantum
	slice Slice

	client *Client
	ticket uint64        // of the grant
	cohort []byte        // the members that come after this rank
	wanted bool          // another rank is known to wait
	ended  time.Duration // when the cache was last cleared
	timer  *time.Timer
}

// The bits of a cache's state.
const (
	present = 1 << iota
	busy
	fresh   // it was taken since the timer looked
	marked  // see Mark
	due     // it goes back once it is not busy
	awaited // a goroutine of this rank waits until it is not busy
)

// idleTime is how often a cache is checked for use. A rank that dies with a cache counts as a dead holder.
const idleTime = 5 * time.Millisecond

// Retake begins a hold, if that takes one compare-and-swap.
func (c *Cache) Retake() bool {
	w := c.state.Load()
	return w&^fresh == present && c.state.CompareAndSwap(w, present|busy|fresh)
}

// Keep ends a hold, if that takes one compare-and-swap.
func (c *Cache) Keep() bool {
	w := c.state.Load()
	return w&^(fresh|marked) == present|busy && (!c.timed || c.slice.Unchecked()) && c.state.CompareAndSwap(w, present|fresh)
}

// Present reports whether the home counts this rank as the holder.
func (c *Cache) Present() bool { return c.state.Load() != 0 }

// Held reports whether the program has a hold, and whether Mark was called during it.
func (c *Cache) Held() (held, isMarked bool) {
	w := c.state.Load()
	return w&busy != 0, w&marked != 0
}

// Mark marks the program's hold, if there is one.
func (c *Cache) Mark() {
	for w := c.state.Load(); w&busy != 0 && !c.state.CompareAndSwap(w, w|marked); w = c.state.Load() {
	}
}

func (c *Cache) calls() *calls { return &c.client.table.calls }

// begin takes a grant, with which the program's hold begins. One that is not likely to be followed by another is not kept.
func (c *Cache) begin(ticket uint64, wanted bool, cohort []byte) {
	t, now := c.client.table, sys.Now()
	again := c.ended != 0 && now-c.ended < 2*idleTime
	c.ticket, c.wanted, c.cohort = ticket, wanted, append(c.cohort[:0], cohort...)
	store(&t.calls.cached, ticket, c)
	c.slice.Set(Later(now, t.Quantum))
	if wanted && !c.timed || !wanted && !again {
		c.state.Store(present | busy | due)
		return
	}
	c.state.Store(present | busy | fresh)
	c.arm(now)
}

func (c *Cache) arm(now time.Duration) {
	wait := idleTime
	if left := c.slice.End - now; c.timed && (c.wanted || left < wait) {
		wait = left
	}
	c.client.table.g.Node.Progress.Timed(now + wait)
	if c.timer == nil {
		c.timer = time.AfterFunc(wait, c.tick)
	} else {
		c.timer.Reset(wait)
	}
}

func (c *Cache) tick() {
	c.calls().mu.Lock()
	defer c.calls().mu.Unlock()
	switch now := sys.Now(); {
	case c.state.Load()&(present|due) != present:
	case c.timed && now >= c.slice.End, c.state.And(^uint32(fresh))&fresh == 0 && !c.wanted:
		c.expire()
	default:
		c.arm(now)
	}
}

// expire has a cache that is present go back, now or after the program's hold.
func (c *Cache) expire() {
	if c.state.Or(due)&busy == 0 {
		c.giveBack()
	}
}

// Yield is expire, for a program that will not lock again soon.
func (c *Cache) Yield() {
	c.calls().mu.Lock()
	defer c.calls().mu.Unlock()
	if c.Present() {
		c.expire()
	}
}

// clear makes the cache absent, and returns its last state.
func (c *Cache) clear() uint32 {
	w := c.state.Swap(0)
	c.ended = sys.Now()
	if delete(c.calls().cached, c.ticket); c.timer != nil {
		c.timer.Stop()
	}
	c.client.table.g.Wake(callEvent(c.ticket))
	return w
}

// giveBack passes the hold to the next member of the cohort, or else to the home. It posts under the lock, so
// that this rank's next request comes later.
func (c *Cache) giveBack() {
	t := c.client.table
	c.clear()
	if next, rest, ok := firstMember(c.cohort); ok && next.rank < t.g.Size() && !t.g.Node.Members.Evicted(t.g.World(next.rank)) {
		t.g.Post(next.rank, transport.Header{Kind: kindAnswer, Flags: flagWanted, Code: uint16(Granted), Y: next.ticket}, rest, 0)
	} else {
		t.post(c.client.address(), verbRelease, uint8(Write), 0, 0)
	}
}

// Release ends the program's hold, and reports whether there was one.
func (c *Cache) Release() bool {
	c.calls().mu.Lock()
	defer c.calls().mu.Unlock()
	if c.timed && c.state.Load()&(busy|due) == busy && !c.slice.Lasts() {
		c.state.Or(due)
	}
	switch w := c.state.And(^uint32(busy | marked | awaited)); {
	case w&busy == 0:
		c.state.Or(w & awaited)
		return false
	case w&due != 0:
		c.giveBack()
	case w&awaited != 0:
		c.client.table.g.Wake(callEvent(c.ticket))
	}
	return true
}

// Drop makes the cache absent, and reports what it was. To the home, a hold of the program's is then a dead rank's.
func (c *Cache) Drop() (wasPresent, wasHeld, wasMarked bool) {
	c.calls().mu.Lock()
	defer c.calls().mu.Unlock()
	if !c.Present() {
		return false, false, false
	}
	w := c.clear()
	if w&busy != 0 {
		c.tell(verbWithdraw)
	} else {
		c.tell(verbRelease)
	}
	return true, w&busy != 0, w&marked != 0
}

// Downgrade makes the program's hold that of a reader, and reports whether there was one.
func (c *Cache) Downgrade() bool {
	c.calls().mu.Lock()
	defer c.calls().mu.Unlock()
	if c.state.Load()&busy == 0 {
		return false
	}
	c.clear()
	c.tell(verbDowngrade)
	return true
}

// tell follows clear under the same lock. Else the answer to a recall could come first, and free the cell.
func (c *Cache) tell(v verb) {
	if c.client.homeListens() {
		c.client.post(v, Write)
	}
}

// take begins a hold if the cache is present, and reports whether it is. If the program has one already it
// waits or, unless wait, reports Busy.
func (c *Cache) take(ctx context.Context, wait bool) (result Result, isPresent bool, err error) {
	result, isPresent, ticket := c.try(wait)
	if !isPresent || result == Granted || !wait {
		return result, isPresent, nil
	}
	w := c.client.wait(callEvent(ticket))
	defer w.End()
	for isPresent && result != Granted {
		if err = c.client.Reachable(); err == nil {
			err = w.Pause(ctx)
		}
		if err != nil {
			return Busy, true, err
		}
		result, isPresent, _ = c.try(true)
	}
	return result, isPresent, nil
}

func (c *Cache) try(wait bool) (result Result, isPresent bool, ticket uint64) {
	c.calls().mu.Lock()
	defer c.calls().mu.Unlock()
	for {
		switch w := c.state.Load(); {
		case w == 0:
			return Busy, false, 0
		case w&busy == 0:
			if c.state.CompareAndSwap(w, present|busy|fresh) {
				return Granted, true, c.ticket
			}
		case !wait || c.state.CompareAndSwap(w, w|awaited):
			return Busy, true, c.ticket
		}
	}
}

// onWanted hears that another rank waits.
func (t *Table) onWanted(ticket uint64) {
	t.calls.mu.Lock()
	defer t.calls.mu.Unlock()
	if c := t.calls.cached[ticket]; c != nil {
		if c.wanted = true; !c.timed {
			c.expire()
		} else if c.state.And(^uint32(due))&due != 0 { // its quantum counts after all
			c.arm(sys.Now())
		}
	}
}

// onRecall takes this rank out of a cohort. It keeps the hold only if the program has it.
func (t *Table) onRecall(home address, ticket uint64) {
	t.calls.mu.Lock()
	defer t.calls.mu.Unlock()
	c := t.calls.cached[ticket]
	if c == nil {
		t.calls.end(ticket, Outcome{Result: recalled})
		t.g.Wake(callEvent(ticket))
		t.post(home, verbLacked, 0, ticket, 0)
		return
	}
	for c.cohort = c.cohort[:0]; ; {
		if w := c.state.Load(); w&busy != 0 {
			t.post(home, verbKept, 0, ticket, 0)
			return
		} else if c.state.CompareAndSwap(w, w|due) {
			c.giveBack()
			return
		}
	}
}
