package mutex

import (
	"math"
	"time"

	"github.com/onesided/onesided/internal/lock"
	"github.com/onesided/onesided/internal/sys"
	"github.com/onesided/onesided/internal/transport"
)

// An agent takes steps on this rank's cells for the ranks that cannot reach them, or are dead.
type agent struct {
	set  *set
	desk lock.CombiningLock[client]

	// These belong to whoever is at the desk.
	waiting  map[client]transport.Header // the question
	reserved map[client]time.Duration    // until when
	alarm    *time.Timer
	alarmAt  time.Duration // 0 if it is not set
	closed   bool
}

type client struct {
	index uint32
	rank  int
}

func (a *agent) start(s *set) {
	a.set, a.desk.Step = s, a.step
	a.waiting, a.reserved = map[client]transport.Header{}, map[client]time.Duration{}
}

func (a *agent) cell(index uint32) *lock.Cell {
	return &a.set.homes[a.set.g.Me].mutex(int(index)).cell
}

// serve takes a question whose index is in range.
func (a *agent) serve(from int, q transport.Header) {
	a.desk.Lock()
	defer a.desk.Unlock()
	if a.closed {
		return
	}
	c, mode, cell := client{q.B, from}, lock.Mode(q.Flags), a.cell(q.B)
	holder, _ := cell.Holder()
	result := lock.Busy
	switch v := verb(q.Code); {
	case v == verbTry:
		result = cell.TryHard(from, mode)
	case v == verbAcquire:
		if mode == lock.Read { // a place is for writing, and no release would end it
			a.unreserve(c, cell)
		}
		if result = cell.Try(from, mode); result == lock.Busy {
			a.waiting[c] = q
			cell.Enqueue(from, mode, lock.Proxied)
			a.step(c)
			return
		}
	case v == verbCancel:
		delete(a.waiting, c)
		cell.Cancel(from)
		if holder == from && mode != lock.Read { // the grant crossed this message
			a.release(c, cell, false, 0)
		}
		a.unreserve(c, cell)
	case v == verbAdopt && cell.Adopt(from, int(q.X)):
		result = lock.Granted
		a.unreserve(c, cell) // a repair may end with no release to do it
	case v == verbForgo:
		a.unreserve(c, cell)
	case v == verbHolder && cell.Dirty():
		result = lock.OwnerDied
	case v == verbRelease && mode == lock.Read:
		if cell.Reads(from) {
			cell.Leave(from)
		}
	case holder != from:
	case v == verbAbandon && q.X < uint64(len(a.set.homes)):
		cell.Abandon(int(q.X))
	case v == verbRelease, v == verbPark:
		a.release(c, cell, v == verbPark, time.Duration(q.X))
	}
	a.answer(from, q, cell, result)
}

// step takes nothing for a doomed rank, which would die a holder. Its eviction passes the offer on.
func (a *agent) step(c client) {
	if q, ok := a.waiting[c]; ok && !a.set.g.Node.Doomed(a.set.g.World(c.rank)) {
		cell := a.cell(c.index)
		if result := cell.Step(c.rank, lock.Mode(q.Flags)); result != lock.Busy {
			delete(a.waiting, c)
			a.answer(c.rank, q, cell, result)
		}
	}
}

func (a *agent) answer(to int, q transport.Header, cell *lock.Cell, result lock.Result) {
	if q.Y == 0 {
		return
	}
	h := transport.Header{Kind: kindAnswer, Flags: q.Flags, Code: uint16(result), B: q.B, Y: q.Y}
	if result != lock.Granted {
		h.X = uint64(outcomeOf(cell, result).holder)
	} else if lock.Mode(q.Flags) != lock.Read {
		h.X = cell.Token()
	}
	a.set.g.Post(to, h, nil, 0)
}

// release keeps the client's place for a while if others wait. If park, that while is its turn.
func (a *agent) release(c client, cell *lock.Cell, park bool, keep time.Duration) {
	until, had := a.reserved[c]
	var now time.Duration
	if keep > 0 && (had && !park || cell.Awaited(c.rank)) { // a rival may be between two locks
		if now = sys.Now(); !had || !park {
			until = later(now, keep)
		}
	} else {
		until = 0
	}
	if until <= now {
		a.unreserve(c, cell)
		cell.Release(c.rank)
		return
	}
	a.reserved[c] = until
	a.setAlarm(now, until)
	if cell.Reserve(c.rank); park {
		cell.Park(c.rank)
	} else {
		cell.Release(c.rank)
	}
}

func (a *agent) unreserve(c client, cell *lock.Cell) {
	if _, had := a.reserved[c]; had {
		delete(a.reserved, c)
		cell.Expire(c.rank)
	}
}

func (a *agent) setAlarm(now, at time.Duration) {
	switch {
	case a.alarmAt != 0 && a.alarmAt <= at:
		return
	case a.alarm == nil:
		a.alarm = time.AfterFunc(at-now, a.expire)
	default:
		a.alarm.Reset(at - now)
	}
	a.alarmAt = at
}

func (a *agent) expire() {
	a.desk.Lock()
	defer a.desk.Unlock()
	a.alarmAt = 0
	if a.closed || a.set.g.Err() != nil {
		return
	}
	now, next := sys.Now(), time.Duration(math.MaxInt64)
	for c, until := range a.reserved {
		if until > now {
			next = min(next, until)
			continue
		}
		cell := a.cell(c.index)
		if holder, _ := cell.Holder(); holder != c.rank { // a holder's release must find its turn over
			a.unreserve(c, cell)
		}
	}
	if next != math.MaxInt64 {
		a.setAlarm(now, next)
	}
}

// evict clears a dead rank out of every cell of this rank.
func (a *agent) evict(dead int) {
	s := a.set
	a.desk.Lock()
	defer a.desk.Unlock()
	if a.closed {
		return
	}
	for c := range a.waiting {
		if c.rank == dead {
			delete(a.waiting, c)
		}
	}
	for index := range s.homes[s.g.Me].count {
		if peek := lock.At(s.own.Mem[index*s.cellSize:], len(s.homes), s.readers, nil); peek.Troubled(dead) {
			a.cell(uint32(index)).Evict(dead, true)
		}
	}
}

func (a *agent) close() {
	a.desk.Lock()
	defer a.desk.Unlock()
	a.closed, a.waiting = true, nil
	if a.alarm != nil {
		a.alarm.Stop()
	}
}
