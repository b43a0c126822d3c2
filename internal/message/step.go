package message

import (
	"sync/atomic"

	"github.com/onesided/onesided/internal/errcodec"
	"github.com/onesided/onesided/internal/group"
	"github.com/onesided/onesided/internal/transport"
	"github.com/onesided/onesided/rma"
)

// A collective is a sequence of steps, whose messages have a mailbox of their own. A group is in one
// collective at a time.

// A Label says which collective a message belongs to.
type Label struct {
	Tag    int
	Number uint16 // the low bits of the collective's
}

// Outgoing is the message of a step.
type Outgoing struct {
	Data
	Label
	To int // -1 if the step sends nothing
	// Err, if not nil, is an *rma.Error that goes in place of the data.
	Err error
	// Diverged goes with Err, and says that the ranks do not run the same algorithm.
	Diverged bool
}

// Incoming is what a step has received.
type Incoming struct {
	Label
	Err      error
	Sent     bool // Err is the sender's
	Diverged bool
}

// Step sends one message while it receives another, of any tag, unless from is -1. Its error says that
// a member has failed or the group has stopped; all other trouble is in the result.
func (m *Matcher) Step(out *Outgoing, from int, in []byte, what string) (got Incoming, err error) {
	var offer *transfer
	switch got.Label = out.Label; {
	case out.To < 0:
	case out.Err == nil && from >= 0 && len(out.Bytes) > eagerLimit:
		offer, err = m.startSend(out.Data, out.To, out.Tag, flagCollective|flagAwaited|flagExchanging, out.Number)
	case out.Err == nil:
		offer, err = m.startSend(out.Data, out.To, out.Tag, flagCollective|flagAwaited, out.Number)
	default:
		err = m.sendError(out)
	}
	if err != nil {
		return got, group.Blame(out.To, err)
	}
	if from >= 0 && offer == nil && out.Err == nil {
		if _, ok := m.receiveInline(Data{in, out.Type}, from, out.Tag, flagCollective, out.Number); ok {
			return got, nil
		}
	}
	t := &m.step
	if from >= 0 {
		m.startReceive(t, Data{in, out.Type}, from, AnyTag, flagCollective)
	}
	if offer != nil {
		if err = group.Blame(out.To, m.endSend(offer, what)); from >= 0 {
			m.abandon(t, err) // its sender may be waiting for this rank to give up
		}
	}
	if from < 0 {
		return got, err
	}
	if m.await(t, what, from); !t.hopeless {
		got = Incoming{Label{int(t.tag), t.number}, t.err, t.flags&flagError != 0, t.flags&flagDiverged != 0}
	} else if err == nil {
		err = t.err
	}
	t.buf, t.err, t.size, t.moved, t.placing, t.hopeless = nil, nil, 0, 0, false, false
	t.ready, t.timing = atomic.Bool{}, nil
	return got, err
}

func (m *Matcher) sendError(out *Outgoing) error {
	culprit := group.Blame(m.g.Me, out.Err).(*rma.Error) //nolint:errorlint // Blame returns no other
	text := errcodec.Encode(culprit.Err)
	h := transport.Header{Kind: kindEager, Flags: flagCollective | flagError, Code: out.Number, B: uint32(out.Tag), X: uint64(culprit.Rank) << 32, Y: uint64(len(text))}
	if out.Diverged {
		h.Flags |= flagDiverged
	}
	m.flow.charge(m.g.World(out.To), len(text))
	return m.g.Send(out.To, h, text, transport.Quiet)
}

// StepErr returns why a step of the current collective with a peer can never end, or nil.
func (m *Matcher) StepErr(peer int) error { return m.obstacle(int32(peer), flagCollective) }

// HasEarly reports whether a message of a collective awaits its step.
func (m *Matcher) HasEarly() bool { return m.box(flagCollective).messages.length.Load() != 0 }

// Oldest returns the sender and the number of the oldest message of a collective that no step has received.
func (m *Matcher) Oldest() (from int, number uint16, ok bool) {
	q := &m.box(flagCollective).messages
	m.mu.Lock()
	defer m.mu.Unlock()
	h := m.discarded
	if q.head != nil {
		h = q.head.head
	}
	return int(h.A), h.Code, h.Kind != 0
}
