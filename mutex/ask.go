package mutex

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/onesided/onesided/internal/lock"
	"github.com/onesided/onesided/internal/node"
	"github.com/onesided/onesided/internal/transport"
)

// What a rank asks of a home's agent.
type verb uint8

const (
	verbTry     verb = iota
	verbAcquire      // answered when the wait ends
	verbCancel
	verbRelease // the argument is how long to keep the rank's place
	verbPark    // the argument is the quantum
	verbAdopt   // the argument is the dead rank
	verbAbandon // the argument is the dead rank
	verbHolder
	verbForgo // gives up the place that verbRelease kept
)

// calls are this rank's questions that await an answer.
type calls struct {
	mu     sync.Mutex
	ticket uint64
	open   map[uint64]*call
}

type call struct {
	outcome
	answered atomic.Bool
}

var spareCalls = sync.Pool{New: func() any { return new(call) }}

func callKey(s *set, ticket uint64) node.Key { return node.Key{Object: s.g.ID, Index: 1<<62 | ticket} }

func question(index uint32, v verb, mode lock.Mode, argument, ticket uint64) transport.Header {
	return transport.Header{Kind: kindAsk, Flags: uint8(mode), Code: uint16(v), B: index, X: argument, Y: ticket}
}

// toAgent sends to a home's agent. The deaths that this rank knows of go first, so that a hand-over
// which the message causes skips those ranks.
func (s *set) toAgent(home int, h transport.Header) {
	s.g.Node.Brief(s.g.World(home))
	s.g.Post(home, h, nil, 0)
}

// ask has the home's agent take a step, and waits for the outcome.
func (m *Mutex) ask(ctx context.Context, v verb, mode lock.Mode, argument uint64) (outcome, error) {
	s, c := m.home.set, spareCalls.Get().(*call)
	defer spareCalls.Put(c)
	c.answered.Store(false)
	s.calls.mu.Lock()
	s.calls.ticket++
	ticket := s.calls.ticket
	s.calls.open[ticket] = c
	s.calls.mu.Unlock()

	s.toAgent(m.home.rank, question(uint32(m.index), v, mode, argument, ticket))
	w := s.g.Node.Wait(callKey(s, ticket), m.purpose())
	defer w.End()
	var err error
	for err == nil && !c.answered.Load() {
		if err = m.home.err(); err == nil {
			err = w.Pause(ctx)
		}
	}
	if err == nil || s.calls.close(ticket, outcome{}) == nil {
		return c.outcome, nil
	}
	if v == verbAcquire {
		s.toAgent(m.home.rank, question(uint32(m.index), verbCancel, mode, 0, 0))
	}
	return outcome{}, err
}

// tell has the home's agent release the mutex, in one of two ways.
func (m *Mutex) tell(v verb, keep time.Duration) error {
	_, err := m.ask(context.Background(), v, lock.Write, uint64(keep))
	return err
}

// close ends a call, and returns it if it was open.
func (cs *calls) close(ticket uint64, o outcome) *call {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	c := cs.open[ticket]
	if c != nil {
		delete(cs.open, ticket)
		c.outcome = o
		c.answered.Store(true)
	}
	return c
}

// answered takes an answer. A reader's grant whose call was cancelled goes straight back; the home
// takes a writer's back by itself.
func (s *set) answered(home int, h transport.Header) {
	o := outcome{result: lock.Result(h.Code), holder: -1}
	if o.result == lock.Granted {
		o.token = h.X
	} else if h.X < uint64(len(s.homes)) {
		o.holder = int(h.X)
	}
	if s.calls.close(h.Y, o) != nil {
		s.g.Node.Wake(callKey(s, h.Y))
	} else if o.result == lock.Granted && lock.Mode(h.Flags) == lock.Read {
		s.toAgent(home, question(h.B, verbRelease, lock.Mode(h.Flags), 0, 0))
	}
}
