package group

import (
	"context"

	"github.com/onesided/onesided/internal/membership"
	"github.com/onesided/onesided/internal/transport"
)

// voting is a group as its voter sees it. The voter is guarded by the group's lock.
type voting Group

func (v *voting) IsGone(rank int) bool { return (*Group)(v).Gone(rank) != nil }
func (v *voting) Watch(rank int)       { v.Node.Members.Watch((*Group)(v).World(rank)) }

// FailedSet returns a set of bits, in which bit r+1 says that rank r has failed.
func (v *voting) FailedSet() (set []byte) {
	for _, rank := range (*Group)(v).Failed() {
		if set == nil {
			set = make([]byte, len(v.members)/8+1)
		}
		set[(rank+1)/8] |= 1 << ((rank + 1) % 8)
	}
	return set
}

func (v *voting) Say(to int, kind uint8, t membership.Topic, round uint64, value []byte) {
	h := transport.Header{Kind: kindAgree, Flags: kind, Code: uint16(t), B: v.ID, X: uint64(to), Y: round}
	(*Group)(v).PostZeroCopy(to, h, value, 0)
}

func (v *voting) Decided() {
	(*Group)(v).Wake(eventVerdict)
	(*Group)(v).retire()
}

func (g *Group) onAgreement(h *transport.Header, value []byte) {
	if t := membership.Topic(h.Code); t < membership.Topics {
		g.mu.Lock()
		defer g.mu.Unlock()
		g.voter.Hear(int(h.A), h.Flags, t, h.Y, value)
	}
}

// Vote enters an agreement without waiting for it, and returns its round.
func (g *Group) Vote(t membership.Topic, value []byte) uint64 {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.voter.Enter(t, value)
}

// Agree votes, and returns the verdict, which must not be changed. The node's end fails it, and for
// TopicUser the group's too.
func (g *Group) Agree(t membership.Topic, value []byte, what string) ([]byte, error) {
	round := g.Vote(t, value)
	w := g.Wait(eventVerdict, what, -1, nil)
	defer w.End()
	for {
		g.mu.Lock()
		rounds, verdict := g.voter.Result(t)
		g.mu.Unlock()
		switch {
		case rounds > round:
			return verdict, nil
		case g.Node.Progress.Closed():
			return nil, errWorldClosed
		case t == membership.TopicUser && g.Usable() != nil:
			return nil, g.Usable()
		}
		_ = w.Pause(context.Background())
	}
}
