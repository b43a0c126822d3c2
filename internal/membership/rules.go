package membership

import (
	"errors"
	"fmt"
	"iter"
	"time"

	"github.com/onesided/onesided/internal/transport"
)

// Effects is what the rules can do.
type Effects interface {
	// Watch and Evict are those of a transport.
	Watch(rank int)
	Evict(rank int, cause error)
	Tell(to int, n Notice)
	// Isolated says that this rank has just become so.
	Isolated()
}

// A Notice says that a rank has failed, or that its sender is isolated, or both.
type Notice struct {
	Failed   int  // -1 if none has
	Ended    bool // a kernel has said so
	Isolated bool
}

// Rules is one rank's state of membership.
type Rules struct {
	me    int
	do    Effects
	peers []member
	lost  []int // oldest first

	isolated, leaving bool
	detector
}

type member struct {
	near     bool // it shares memory with this rank, so eviction kills it
	evicted  bool
	lost     bool
	ended    bool
	told     bool // it has had all the news
	isolated bool
	evidence
}

// NewRules returns the rules of one of size ranks. A timeout of 0 is forever.
func NewRules(me, size int, timeout time.Duration, near func(rank int) bool, do Effects) *Rules {
	r := &Rules{me: me, do: do, peers: make([]member, size), detector: detector{timeout: timeout}}
	for rank := range r.peers {
		r.peers[rank].near = near(rank)
	}
	return r
}

func (r *Rules) neighbours() iter.Seq[int] {
	return Neighbours(r.me, len(r.peers), func(rank int) bool { return r.peers[rank].lost })
}

// next returns the next live rank, or this one if there is none.
func (r *Rules) next() int {
	for next := range r.neighbours() {
		return next
	}
	return r.me
}

// Evict gives a peer up.
func (r *Rules) Evict(rank int, cause error) {
	if p := &r.peers[rank]; rank != r.me && !p.evicted && !p.lost {
		p.evicted = true
		r.do.Evict(rank, r.qualify(rank, cause))
	}
}

// qualify marks an isolated rank's causes. A peer that it evicts must not think itself the one at fault.
func (r *Rules) qualify(rank int, cause error) error {
	if r.isolated && !r.peers[rank].near && !errors.Is(cause, transport.ErrIsolated) {
		return fmt.Errorf("%w (%w)", cause, transport.ErrIsolated)
	}
	return cause
}

// Lose acts on a transport's report of a lost peer.
func (r *Rules) Lose(now time.Duration, rank int, cause error) {
	p := &r.peers[rank]
	p.lost, r.lost = true, append(r.lost, rank)
	if errors.Is(cause, transport.ErrIsolated) { // such as a network card that has failed
		r.isolate()
	}
	switch {
	case errors.Is(cause, transport.ErrLeft): // it could leave only because every live rank is closing
		p.ended, r.leaving = true, true
	case errors.Is(cause, transport.ErrEvicted):
		r.isolate()
	case errors.Is(cause, transport.ErrEnded):
		// A peer may have evicted this rank and gone on, before it ended. Those who went on with it have
		// counted it, so this rank must not leave it out of a quorum.
		p.ended = p.ended || p.near || !r.isolated && !r.wasAbsent(now)
	}
	if r.leaving {
		return
	}
	r.do.Watch(r.next())
	for to := range r.neighbours() {
		news := r.lost[len(r.lost)-1:]
		if !r.peers[to].told { // it is a new neighbour, if the one before it just died
			r.peers[to].told, news = true, r.lost
		}
		for _, dead := range news {
			r.do.Tell(to, r.notice(dead))
		}
	}
}

func (r *Rules) notice(failed int) Notice {
	return Notice{Failed: failed, Ended: failed >= 0 && r.peers[failed].ended, Isolated: r.isolated}
}

func (r *Rules) isolate() {
	if r.isolated {
		return
	}
	r.isolated = true
	for rank := range r.peers {
		if rank != r.me && !r.peers[rank].lost && !r.leaving {
			r.do.Tell(rank, r.notice(-1))
		}
	}
	r.watchAll()
	r.do.Isolated()
}

// Trust says what to do with a peer's word on failures, agreements, revocations and aborts.
type Trust uint8

// The degrees of trust.
const (
	Believe Trust = iota
	Hold          // until this rank is isolated too
	Ignore
)

// Trust judges a sender. One that has ended spoke before its eviction.
func (r *Rules) Trust(from int) Trust {
	switch p := &r.peers[from]; {
	case p.lost || p.evicted && !p.ended:
		return Ignore
	case p.isolated && !r.isolated:
		return Hold
	}
	return Believe
}

// HearIsolated takes a peer's word that it is isolated.
func (r *Rules) HearIsolated(from int) {
	if p := &r.peers[from]; !p.isolated && r.Trust(from) == Believe {
		p.isolated, p.isolatedAt = true, r.clock
		if r.watchAll(); r.timeout == 0 && !r.isolated { // then nothing else would settle it
			r.Evict(from, errIsolated)
		}
	}
}

// HearFailed takes a believed notice of a failure.
func (r *Rules) HearFailed(from int, n Notice) {
	p := &r.peers[n.Failed]
	if p.ended = p.ended || n.Ended; !r.isolated || !p.near { // an isolated rank kills on nobody's word
		r.Evict(n.Failed, fmt.Errorf("world rank %d lost it", from))
	}
}
