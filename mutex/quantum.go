package mutex

import (
	"sync/atomic"
	"time"

	"github.com/onesided/onesided/internal/lock"
	"github.com/onesided/onesided/internal/sys"
)

// A timeSlice is a rank's time with a mutex under Quantum. It belongs to whoever holds the mutex.
type timeSlice struct {
	granted time.Duration // when a wait ended
	end     time.Duration // 0 if none has begun
	expiry  *time.Timer

	// The clock costs as much as a lock and an unlock, so a rank that is quick reads it only now and
	// then. Should that rank slow down, the timer ends its time slice.
	looked  time.Duration // when the clock was last read
	allowed uint32        // the unlocks that may then pass without a reading
	blind   atomic.Uint32 // what is left of those; an Unlock looks before it knows that it holds
}

// grant notes the end of a wait, which is when the next time slice begins, unless it lay within this one.
func (t *timeSlice) grant(within bool) {
	if !within {
		t.granted, t.end = sys.Now(), 0
	}
	t.allow(0)
}

func (t *timeSlice) allow(unlocks uint32) {
	t.allowed = unlocks
	sys.StoreRelease(&t.blind, unlocks)
}

// unchecked reports whether this unlock may take it that the time slice goes on.
func (t *timeSlice) unchecked() bool {
	left := t.blind.Load()
	if left > 0 {
		sys.StoreRelease(&t.blind, left-1)
	}
	return left > 0
}

// lasts reports whether the time slice goes on.
func (t *timeSlice) lasts() bool {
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

// keepSlice parks the mutex and reports true, if this rank's time slice goes on. A time slice begins only once
// another rank waits.
func (m *Mutex) keepSlice() bool {
	if d := m.more.Load(); (d == nil || d.slice.end == 0) && !m.beginSlice() {
		return false
	}
	t := &m.more.Load().slice
	if t.lasts() {
		m.cell.Park(int(m.rank))
		return true
	}
	t.end = 0
	m.cell.Expire(int(m.rank))
	return false
}

func (m *Mutex) beginSlice() bool {
	var began time.Duration
	if d := m.more.Load(); d != nil {
		began, d.slice.granted = d.slice.granted, 0
	}
	if !m.cell.Contended() || !m.cell.Awaited(int(m.rank)) {
		return false
	}
	t, now := &m.details().slice, sys.Now()
	if began == 0 {
		began = now
	}
	t.end = lock.Later(began, m.home.set.quantum)
	t.allow(0)
	m.cell.Reserve(int(m.rank))
	m.home.set.g.Node.Progress.Timed(t.end)
	if t.expiry == nil {
		t.expiry = time.AfterFunc(t.end-now, m.expire)
	} else {
		t.expiry.Reset(t.end - now)
	}
	return true
}

// expire runs on the timer. A cell in mapped memory needs it even during Free, since an Unlock that
// raced with that may have reserved it.
func (m *Mutex) expire() {
	expire := func() error { m.cell.Expire(int(m.rank)); return nil }
	if m.cell.Mapped() && !m.home.set.core.Released() {
		_ = expire()
	} else {
		_ = m.home.use(expire) // if that fails, Free ends the reservation
	}
}

// withinSlice reports whether a wait that begins now is behind a goroutine of this rank. Such a wait
// lies within the rank's time slice, and must not renew it.
func (m *Mutex) withinSlice() bool {
	return m.home.set.quantum != 0 && m.cell.Mapped() && m.cell.Owned(int(m.rank))
}

// afterWait notes the end of a wait.
func (m *Mutex) afterWait(within bool, o lock.Outcome, err error) {
	if m.home.set.quantum != 0 && err == nil && o.Result == lock.Granted && !m.cell.Reserved(int(m.rank)) {
		m.details().slice.grant(within)
	}
}
