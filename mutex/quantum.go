package mutex

import (
	"sync/atomic"
	"time"

	"github.com/onesided/onesided/internal/sys"
)

// A turn is a rank's time with a mutex under Quantum. It belongs to whoever holds the mutex.
type turn struct {
	granted time.Duration // when a wait ended
	end     time.Duration // 0 if none has begun
	expiry  *time.Timer

	// The clock costs as much as a lock and an unlock, so a rank that is quick reads it only now and
	// then. Should that rank slow down, the timer ends its turn.
	looked  time.Duration // when the clock was last read
	allowed uint32        // the unlocks that may then pass without a reading
	blind   atomic.Uint32 // what is left of those; an Unlock looks before it knows that it holds
}

// grant notes the end of a wait, which is when the next turn begins, unless it lay within this one.
func (t *turn) grant(within bool) {
	if !within {
		t.granted, t.end = sys.Now(), 0
	}
	t.allow(0)
}

func (t *turn) allow(unlocks uint32) {
	t.allowed = unlocks
	sys.StoreRelease(&t.blind, unlocks)
}

// unchecked reports whether this unlock may take it that the turn goes on.
func (t *turn) unchecked() bool {
	left := t.blind.Load()
	if left > 0 {
		sys.StoreRelease(&t.blind, left-1)
	}
	return left > 0
}

// lasts reports whether the turn goes on.
func (t *turn) lasts() bool {
	if t.unchecked() {
		return true
	}
	const blindUnlocks, quickUnlock = 63, 250 * time.Nanosecond
	now := sys.Now()
	if now-t.looked < time.Duration(t.allowed+1)*quickUnlock && t.end-now > blindUnlocks*quickUnlock {
		t.allow(blindUnlocks)
	} else {
		t.allow(0)
	}
	t.looked = now
	return now < t.end
}

// keepTurn parks the mutex and reports true, if this rank's turn goes on. A turn begins only once
// another rank waits.
func (m *Mutex) keepTurn() bool {
	if d := m.more.Load(); (d == nil || d.turn.end == 0) && !m.beginTurn() {
		return false
	}
	t := &m.more.Load().turn
	if t.lasts() {
		m.cell.Park(int(m.rank))
		return true
	}
	t.end = 0
	m.cell.Expire(int(m.rank))
	return false
}

func (m *Mutex) beginTurn() bool {
	var began time.Duration
	if d := m.more.Load(); d != nil {
		began, d.turn.granted = d.turn.granted, 0
	}
	if !m.cell.Contended() || !m.cell.Awaited(int(m.rank)) {
		return false
	}
	t, now := &m.details().turn, sys.Now()
	if began == 0 {
		began = now
	}
	t.end = later(began, m.home.set.quantum)
	t.allow(0)
	m.cell.Reserve(int(m.rank))
	if t.expiry == nil {
		t.expiry = time.AfterFunc(t.end-now, m.expire)
	} else {
		t.expiry.Reset(t.end - now)
	}
	return true
}

// later adds without overflow.
func later(now, d time.Duration) time.Duration { return now + min(d, 1<<62) }

func (m *Mutex) expire() {
	m.home.set.timers.RLock()
	defer m.home.set.timers.RUnlock()
	if m.home.err() == nil {
		m.cell.Expire(int(m.rank))
	}
}
