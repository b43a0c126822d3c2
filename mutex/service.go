package mutex

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/onesided/onesided/internal/group"
	"github.com/onesided/onesided/internal/lock"
	"github.com/onesided/onesided/internal/transport"
)

// The messages of a group. B is the index of the mutex at its home.
const (
	kindAsk    = group.FirstServiceKind + iota // Code: a verb; Flags: a mode; X: an argument; Y: a ticket, or 0
	kindAnswer                                 // Code: a result; Flags, Y: as asked; X: a token, or the holder
	kindWake                                   // to a waiter; X: the home
	kindNudge                                  // to the home; X: the waiter that its agent stands in for
)

// service is a set as its communicator sees it.
type service set

func (*service) Place(int, transport.Header, int) []byte { return nil }

func (v *service) Deliver(from int, h transport.Header, _ []byte) {
	s := (*set)(v)
	mine := h.B < uint32(s.count(s.g.Me)) && !s.byRDMA
	isRank := h.X < uint64(len(s.homes))
	mode := lock.Mode(h.Flags)
	switch {
	case h.Kind == kindAnswer:
		s.answered(from, h)
	case h.Kind == kindWake && isRank && h.B < uint32(s.count(int(h.X))):
		s.homes[h.X].mutex(int(h.B)).wake() // it exists, as this rank has waited for it
	case h.Kind == kindNudge && mine && isRank:
		s.agent.desk.Schedule(client{h.B, int(h.X)})
	case h.Kind == kindAsk && mine && mode <= lock.Repair && (mode != lock.Read || s.readers):
		s.agent.serve(from, h)
	default:
		s.g.Node.Evict(s.g.World(from), errors.New("it sent a malformed message about a mutex"))
	}
}

func (v *service) Lost(rank int) {
	s := (*set)(v)
	s.homes[rank].end()
	if s.byRDMA {
		s.g.Node.Go(func() { s.agent.evict(rank) }) // its steps wait for the network card
	} else {
		s.agent.evict(rank)
	}
}

func (v *service) Slow(rank int) { v.homes[rank].fast.Store(false) }

func (v *service) Stop() {
	for i := range v.homes {
		v.homes[i].end()
	}
	v.g.Node.WakeAll()
}

func (m *Mutex) wake() {
	m.details().news.Add(1)
	m.home.set.g.Node.Wake(m.key())
}

// waker is a mutex as its cell, and a report of waits, see it.
type waker Mutex

func (w *waker) Wake(rank int, proxied bool) {
	s, home, index := w.home.set, w.home.rank, uint32(w.index)
	switch {
	case proxied && home == s.g.Me:
		s.agent.desk.Schedule(client{index, rank})
	case proxied:
		s.toAgent(home, transport.Header{Kind: kindNudge, B: index, X: uint64(rank)})
	case rank == s.g.Me:
		(*Mutex)(w).wake()
	default:
		s.g.Post(rank, transport.Header{Kind: kindWake, B: index, X: uint64(home)}, nil, 0)
	}
}

func (w *waker) Detail(uint64) string {
	name := fmt.Sprintf("number %d of rank %d", w.index, w.home.rank)
	if !w.home.proxied() {
		return name + ", " + w.cell.String()
	}
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	switch o, err := (*Mutex)(w).ask(ctx, verbHolder, lock.Write, 0); {
	case err != nil:
		return name + ", which does not answer"
	case o.holder < 0:
		return name + ", which no writer holds"
	default:
		return fmt.Sprintf("%s, held by rank %d", name, o.holder)
	}
}
