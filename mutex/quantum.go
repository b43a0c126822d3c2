package mutex

import (
	"time"

	"github.com/onesided/onesided/internal/host"
)

// A turn is a rank's time with a mutex under Quantum. It belongs to whoever has the gate.
type turn struct {
	granted time.Duration // when a wait ended
	end     time.Duration // 0 if none has begun
	expiry  *time.Timer

	looked  time.Duration // when the clock was last read
	unlocks int           // since then
	blind   int           // how many may pass without a reading
}

// lasts reports whether the turn goes on. The clock costs as much as a lock and an unlock, so a rank
// that is quick reads it only now and then. Should that rank slow down, the timer ends its turn.
func (t *turn) lasts() bool {
	if t.unlocks++; t.unlocks <= t.blind {
		return true
	}
	const blindUnlocks, quickUnlock = 15, 250 * time.Nanosecond
	now := host.Now()
	if t.blind = 0; now-t.looked < time.Duration(t.unlocks)*quickUnlock && t.end-now > blindUnlocks*quickUnlock {
		t.blind = blindUnlocks
	}
	t.looked, t.unlocks = now, 0
	return now < t.end
}

// releaseOrPark releases a mutex under Quantum. A turn begins only once another rank waits.
func (m *Mutex) releaseOrPark() {
	rank, d := int(m.rank), m.more.Load()
	if (d == nil || d.turn.end == 0) && !m.beginTurn() {
		if m.home.remote != nil || !m.cell.Drop() {
			m.cell.Release(rank)
		}
		return
	}
	if d = m.more.Load(); d.turn.lasts() {
		m.cell.Park(rank)
		return
	}
	d.turn.end = 0
	m.cell.Expire(rank)
	m.cell.Release(rank)
}

func (m *Mutex) beginTurn() bool {
	var began time.Duration
	if d := m.more.Load(); d != nil {
		began, d.turn.granted = d.turn.granted, 0
	}
	if !m.cell.Contended() || !m.cell.Awaited(int(m.rank)) {
		return false
	}
	t, now := &m.details().turn, host.Now()
	if began == 0 {
		began = now
	}
	t.end, t.blind = later(began, m.home.set.quantum), 0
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
