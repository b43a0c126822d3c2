package message

import (
	"time"
	"unsafe"

	"github.com/onesided/onesided/internal/group"
	"github.com/onesided/onesided/internal/progress/request"
	"github.com/onesided/onesided/internal/sys"
)

// Pending is a receive that nobody waits in. It is small, as each Irecv allocates one.
type Pending struct {
	state request.State // first; see pendingOf
	t     *transfer     // nil once it is complete; guarded by the matcher's lock
	envelope
	count int
}

func pendingOf(s *request.State) *Pending { return (*Pending)(unsafe.Pointer(s)) }

// mostSpare bounds the transfers that a matcher keeps for later Pendings.
const mostSpare = 256

// StartReceive is Receive that does not wait. It fills in p, and returns its request. d is the data of packed,
// unless that is nil.
func (m *Matcher) StartReceive(p *Pending, d Data, packed *Packed, from, tag int) (*request.State, error) {
	if !m.isPlain(from, tag) {
		if err := m.checkEnvelope(d.Type, from, tag, true); err != nil || from == ProcNull {
			p.envelope = envelope{ProcNull, AnyTag}
			return &p.state, err
		}
	}
	p.state.Init(&m.receives)
	m.mu.Lock()
	if last := len(m.spare) - 1; last >= 0 {
		p.t, m.spare = m.spare[last], m.spare[:last]
	} else {
		p.t = new(transfer)
	}
	p.t.pending, p.t.packed = p, packed
	m.post(p.t, d, from, tag, flagUnneeded)
	m.mu.Unlock()
	return &p.state, nil
}

// finishPending completes an Irecv. The caller holds the lock.
func (m *Matcher) finishPending(t *transfer) {
	p, e, n, err := t.pending, t.envelope, count(t.size, t.typ), t.err
	*t = transfer{packed: t.packed}
	m.settle(p, e, n, group.Named("comm.Irecv", int(e.peer), err))
}

// settle is finishPending for a receive whose transfer is as good as new.
func (m *Matcher) settle(p *Pending, e envelope, count int, err error) {
	if p.t.packed != nil {
		p.t.packed.Unpack(count)
		p.t.packed = nil
	}
	if len(m.spare) < mostSpare {
		m.spare = append(m.spare, p.t)
	}
	p.t, p.envelope, p.count = nil, e, count
	p.state.Complete(err)
}

// owner is a matcher as the requests of its Pendings see it.
type owner Matcher

// Need makes the receive fail if its source departs.
func (o *owner) Need(s *request.State) {
	o.mu.Lock()
	defer o.mu.Unlock()
	(*Matcher)(o).need(pendingOf(s).t)
}

func (o *owner) Polled(s *request.State) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if m, t := (*Matcher)(o), pendingOf(s).t; t != nil && m.polledInVain(int(t.peer)) {
		m.need(t)
	}
}

func (m *Matcher) need(t *transfer) {
	if t != nil && t.queued && t.peer != AnySource {
		t.flags &^= flagUnneeded
		m.g.Follow(int(t.peer))
		m.check(t)
	}
}

// polledInVain notes a poll for a message, and reports whether all polls have for long been of sources
// that have departed. A program that polls several needs none of them in particular.
func (m *Matcher) polledInVain(from int) bool {
	const long = 500 * time.Millisecond
	if from != AnySource {
		m.g.Follow(from)
	}
	switch since := m.vainSince.Load(); {
	case from != AnySource && m.g.Absent(from) != nil:
		now := int64(sys.Now())
		return !m.vainSince.CompareAndSwap(0, now) && since != 0 && now-since > int64(long)
	case since != 0:
		m.vainSince.Store(0)
	}
	return false
}

// Status describes the message, or is NoStatus until the receive is complete.
func (p *Pending) Status() Status {
	if !p.state.Finished() || p.state.Owner() == nil && p.peer != ProcNull {
		return NoStatus
	}
	return Status{int(p.peer), int(p.tag), p.count}
}

// Cancel completes the receive with no message, unless one has been matched.
func (p *Pending) Cancel() bool {
	o, ok := p.state.Owner().(*owner)
	if !ok {
		return false
	}
	o.g.Node.Progress.Poll()
	o.mu.Lock()
	defer o.mu.Unlock()
	return p.t != nil && (*Matcher)(o).cancel(p.t)
}
