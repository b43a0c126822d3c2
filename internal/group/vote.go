package group

import (
	"context"

	"github.com/onesided/onesided/internal/transport"
)

// A group is the surroundings of its voter, which belongs to the group's lock.

func (g *Group) watch(rank int) { g.Node.Watch(g.World(rank)) }

func (g *Group) say(to int, kind uint8, t topic, round uint64, value []byte) {
	g.Lend(to, transport.Header{Kind: kind, Code: uint16(t), B: g.ID, X: uint64(to), Y: round}, value, 0)
}

func (g *Group) decided() {
	g.Node.Wake(g.event(eventVerdict))
	g.retire()
}

func (g *Group) onAgreement(h *transport.Header, value []byte) {
	if t := topic(h.Code); t < topics {
		g.mu.Lock()
		defer g.mu.Unlock()
		g.voter.hear(int(h.A), h.Kind, t, h.Y, value)
	}
}

// vote enters an agreement without waiting for it, and returns its round.
func (g *Group) vote(t topic, value []byte) uint64 {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.voter.enter(t, value)
}

// agree votes, and returns the verdict, which must not be changed. Only the node's end fails it.
func (g *Group) agree(t topic, value []byte, what string) ([]byte, error) {
	round := g.vote(t, value)
	w := g.Node.Wait(g.event(eventVerdict), g.purpose(what, -1))
	defer w.End()
	for {
		g.mu.Lock()
		decided, verdict := g.voter.agreements[t].round > round, g.voter.agreements[t].verdict
		g.mu.Unlock()
		switch {
		case decided:
			return verdict, nil
		case g.Node.Closed():
			return nil, errWorldClosed
		case t == topicUser && g.closed.Load() != nil:
			return nil, errClosed
		}
		_ = w.Pause(context.Background())
	}
}
