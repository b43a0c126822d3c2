package message

import (
	"cmp"
	"sync/atomic"

	"github.com/onesided/onesided/internal/datatype"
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
	got.Label = out.Label
	offer, err := m.beginSend(out, from >= 0)
	if err != nil {
		return got, err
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
		err = group.Blame(out.To, m.endSend(offer, what))
	}
	if from < 0 {
		return got, err
	}
	err = m.endReceive(t, &got, from, what, err)
	t.buf, t.err, t.size, t.moved, t.placing, t.hopeless = nil, nil, 0, 0, false, false
	t.ready, t.timing = atomic.Bool{}, nil
	return got, err
}

// A Pairing is the peers and buffers of one of the steps of Steps, and then its result.
type Pairing struct {
	To, From int
	Out, In  []byte
	Got      Incoming

	offer, receive *transfer
}

// Steps takes several steps at once, so that none waits for the peers of another. Their messages are like out.
func (m *Matcher) Steps(out *Outgoing, steps []Pairing, what string) (err error) {
	if s := &steps[0]; len(steps) == 1 {
		out.To, out.Bytes = s.To, s.Out
		s.Got, err = m.Step(out, s.From, s.In, what)
		return err
	}
	if datatype.Address(steps[0].Out) == datatype.Address(steps[1].Out) {
		m.shared.data = steps[0].Out
	}
	for i := range steps {
		s := &steps[i]
		if s.Got.Label, out.To, out.Bytes = out.Label, s.To, s.Out; err == nil {
			s.offer, err = m.beginSend(out, s.From >= 0)
		}
	}
	m.endSharing()
	for i := range steps {
		if s := &steps[i]; s.From >= 0 {
			s.receive = spareTransfers.Get().(*transfer)
			m.startReceive(s.receive, Data{s.In, out.Type}, s.From, AnyTag, flagCollective)
		}
	}
	for i := range steps {
		if s := &steps[i]; s.offer != nil {
			m.abandon(s.offer, err)
			err = cmp.Or(err, group.Blame(s.To, m.endSend(s.offer, what)))
		}
	}
	for i := range steps {
		if s := &steps[i]; s.From >= 0 {
			err = m.endReceive(s.receive, &s.Got, s.From, what, err)
			s.receive.recycle()
		}
	}
	return err
}

// TrySteps sends the messages of steps for as long as that takes no waiting, and returns how many steps have none left.
// It queues nothing, since later messages would pass that.
func (m *Matcher) TrySteps(out *Outgoing, steps []Pairing) int {
	for i := range steps {
		s := &steps[i]
		if s.To < 0 {
			continue
		}
		h := eager(Data{s.Out, out.Type}, out.Tag, flagCollective|flagAwaited, out.Number)
		world := m.g.Address(s.To, &h)
		if out.Err != nil || len(s.Out) > eagerLimit || !m.flow.hasCredit(world, len(s.Out)) || m.StepErr(s.To) != nil ||
			!m.g.Node.Inject(world, h.Pack(), s.Out) && m.g.TrySend(s.To, h, s.Out, transport.Quiet) != nil {
			return i
		}
		m.flow.charge(world, len(s.Out))
	}
	return len(steps)
}

// Arrival says what a step's receive would find.
type Arrival uint8

// The arrivals.
const (
	Missing Arrival = iota
	Offered         // the data is yet to be asked for
	Ready           // it would end at once, perhaps with an error
)

// Arrival looks for the next message of a collective from a rank.
func (m *Matcher) Arrival(from int) Arrival {
	if m.HasEarly() {
		m.mu.Lock()
		defer m.mu.Unlock()
		if msg := m.box(flagCollective).message(envelope{int32(from), AnyTag}); msg != nil && msg.head.Kind == kindOffer {
			return Offered
		} else if msg != nil {
			return Ready
		}
	}
	if m.StepErr(from) != nil {
		return Ready
	}
	return Missing
}

// beginSend sends a step's message, or else returns the transfer of its offer.
func (m *Matcher) beginSend(out *Outgoing, receives bool) (offer *transfer, err error) {
	switch {
	case out.To < 0:
	case out.Err != nil:
		err = m.sendError(out)
	case receives && len(out.Bytes) > eagerLimit:
		offer, err = m.startSend(out.Data, out.To, out.Tag, flagCollective|flagAwaited|flagExchanging, out.Number)
	default:
		offer, err = m.startSend(out.Data, out.To, out.Tag, flagCollective|flagAwaited, out.Number)
	}
	if err != nil {
		return nil, group.Blame(out.To, err)
	}
	return offer, nil
}

// endReceive waits for a step's receive, and returns the step's first error. After an earlier one it gives the
// receive up, whose sender may be waiting for this rank to give up.
func (m *Matcher) endReceive(t *transfer, got *Incoming, from int, what string, earlier error) error {
	m.abandon(t, earlier)
	if m.await(t, what, from); t.hopeless {
		return cmp.Or(earlier, t.err)
	}
	*got = Incoming{Label{int(t.tag), t.number}, t.err, t.flags&flagError != 0, t.flags&flagDiverged != 0}
	return earlier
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
