package mutex

import (
	"cmp"
	"context"

	"github.com/onesided/onesided/internal/group"
	"github.com/onesided/onesided/rma"
)

// A lease is the context of one hold.
type lease struct {
	context.Context
	end context.CancelCauseFunc
}

var errReleased = &rma.Error{Op: "mutex.Held", Rank: -1, Err: ErrNotHeld}

// Held returns a context that ends with this rank's hold of the mutex. Its context.Cause is [ErrNotHeld] after an
// Unlock, or if there is no hold; rma.ErrNoQuorum if the rank is cut off from the job; and else why the group has
// ended. A move to another home does not end it.
//
// A rank that is cut off learns so only after RMA_TIMEOUT, as the others do. So for writes outside the job, use
// [Mutex.Token] too.
func (m *Mutex) Held() context.Context {
	var held context.Context
	err := errNil
	if m != nil && m.home != nil {
		held, err = m.lease()
	}
	if err != nil {
		ended, end := context.WithCancelCause(context.Background())
		end(group.Named("mutex.Held", -1, err))
		return ended
	}
	return held
}

func (m *Mutex) lease() (context.Context, error) {
	s := m.home.set
	if m.home.rank < 0 {
		return nil, m.home.broken
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	m = m.current()
	d := m.details()
	l := d.held.Load()
	if l == nil {
		l = new(lease)
		l.Context, l.end = context.WithCancelCause(s.life)
		d.held.Store(l)
	}
	m.endUnheldLease()
	return l.Context, s.locks.Err()
}

// endLease comes before a hold ends.
func (m *Mutex) endLease() {
	if d := m.more.Load(); d != nil && d.held.Load() != nil {
		d.endLease()
	}
}

// checkLease comes after a hold has ended, since Held may have come in between.
func (m *Mutex) checkLease() {
	if d := m.more.Load(); d != nil && d.held.Load() != nil {
		m.withCurrent(func(*Mutex) { m.endUnheldLease() })
	}
}

// endUnheldLease needs the set's lock, as a hold that is moving seems to have ended.
func (m *Mutex) endUnheldLease() {
	if !m.holds() {
		m.endLease()
	}
}

func (d *details) endLease() {
	if l := d.held.Swap(nil); l != nil {
		l.end(errReleased)
	}
}

// holds reports whether this rank holds the mutex for writing.
func (m *Mutex) holds() bool {
	held, _ := m.state()
	return held
}

// state is holds, and also reports whether details.token is that hold's.
func (m *Mutex) state() (held, drawn bool) {
	switch holding := m.holding.Load(); {
	case holding != notHeld:
		return true, holding != locked
	case m.cell.Cache != nil:
		return m.cell.Cache.Held()
	}
	h := m.hold()
	return h != 0 && m.cell.Lasts(int(m.rank), h), h&fastToken != 0
}

// Token returns a fencing token: while this rank holds the mutex, a number that is larger than any
// that an earlier holder got. It stays the same until Unlock. It is at least the time in nanoseconds since 1970,
// so tokens also rise from one group or job to the next, and past a holder that died with its home,
// if the hosts' clocks are right. Even if they are not, a
// new group's are larger than any that its ranks have had.
//
// A holder that is cut off gets an error before any other rank can have the mutex. For that, Token asks the home
// and a quorum of the ranks, and so may wait, if they are on other hosts and have not answered within the last 100 ms.
func (m *Mutex) Token() (token uint64, err error) {
	err = m.call(context.Background(), "mutex.Token", func(m *Mutex) (err error) {
		if token, err = m.token(); err == nil {
			err = m.cell.CheckLease() // only now, so that a token which was drawn too late is refused
		}
		return err
	})
	if err != nil {
		return 0, err
	}
	return token, nil
}

func (m *Mutex) token() (uint64, error) {
	d := m.details()
	d.drawing.Lock()
	defer d.drawing.Unlock()
	switch held, drawn := m.state(); {
	case !held:
		return 0, ErrNotHeld
	case drawn:
		return d.token.Load(), nil
	}
	h := m.hold()
	token, err := m.cell.DrawToken()
	if err != nil || token == 0 {
		return 0, cmp.Or(err, ErrNotHeld)
	}
	switch d.token.Store(token); {
	case m.cell.Cache != nil:
		m.cell.Cache.Mark()
	case h != 0:
		m.fastHold.CompareAndSwap(uint32(h), uint32(h|fastToken))
	default:
		m.holding.CompareAndSwap(locked, tokenDrawn)
	}
	return token, nil
}
