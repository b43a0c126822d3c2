package mutex

import (
	"time"

	"github.com/onesided/onesided/internal/lock"
	"github.com/onesided/onesided/internal/sys"
)

// A timeSlice is a rank's time with a mutex under Quantum, unless its lock.Cache keeps that. It belongs to
// whoever holds the mutex.
type timeSlice struct {
	lock.Slice               // it ends at 0 if none has begun
	granted    time.Duration // when a wait ended
	expiry     *time.Timer
}

// grant notes the end of a wait, which is when the next time slice begins, unless it lay within this one.
func (t *timeSlice) grant(within bool) {
	if !within {
		t.granted, t.End = sys.Now(), 0
	}
	t.Set(t.End)
}

// keepSlice parks the mutex and reports true, if this rank's time slice goes on. A time slice begins only once
// another rank waits.
func (m *Mutex) keepSlice() bool {
	if d := m.more.Load(); (d == nil || d.slice.End == 0) && !m.beginSlice() {
		return false
	}
	t := &m.more.Load().slice
	if t.Lasts() {
		m.cell.Park(int(m.rank))
		return true
	}
	t.End = 0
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
	t.Set(lock.Later(began, m.home.set.quantum))
	m.cell.Reserve(int(m.rank))
	m.home.set.g.Node.Progress.Timed(t.End)
	if t.expiry == nil {
		t.expiry = time.AfterFunc(t.End-now, m.expire)
	} else {
		t.expiry.Reset(t.End - now)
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

// yield ends this rank's time slice, as it will not lock again soon.
func (m *Mutex) yield() error {
	switch {
	case m.home.set.quantum == 0:
	case m.cell.Cache != nil:
		m.cell.Cache.Yield()
	case !m.cell.Proxied():
		m.cell.Expire(int(m.rank))
	}
	return nil
}
