package group

import (
	"slices"

	"github.com/onesided/onesided/internal/node"
	"github.com/onesided/onesided/internal/transport"
)

// Failed returns the members that are known to have failed, in order.
func (g *Group) Failed() []int { return g.among(g.Node.Losses()) }

func (g *Group) among(losses []int) (ranks []int) {
	for _, world := range losses {
		if rank, ok := g.RankOf(world); ok && g.Gone(rank) != nil {
			ranks = append(ranks, rank)
		}
	}
	slices.Sort(ranks)
	return ranks
}

// failure returns the error for the first member among the node's losses, after skip of them.
func (g *Group) failure(skip int) error {
	for _, world := range g.Node.Losses()[skip:] {
		if rank, ok := g.RankOf(world); ok && g.Gone(rank) != nil {
			return blame(rank, g.Gone(rank))
		}
	}
	return nil
}

// Unacked returns rma.ErrRankFailed if a member has failed that AckFailed has not acknowledged. A
// fork shares its parent's acknowledgements.
func (g *Group) Unacked() error { return g.failure(int(g.family.acked.Load())) }

// AckFailed acknowledges the failures that are known, and returns those members.
func (g *Group) AckFailed() []int {
	g.family.mu.Lock()
	defer g.family.mu.Unlock()
	losses := g.Node.Losses()
	for len(losses) > 0 && g.Node.Gone(losses[len(losses)-1]) == nil {
		losses = losses[:len(losses)-1]
	}
	g.family.acked.Store(int32(len(losses)))
	return g.among(losses)
}

func (g *Group) isGone(rank int) bool { return g.Gone(rank) != nil }

// flood passes news to this rank's neighbours in the group, who pass it on.
func (g *Group) flood(h transport.Header) {
	if g.Node.Leaving() {
		return
	}
	for to := range node.Neighbours(g.Me, g.Size(), g.isGone) {
		g.Post(to, h, nil, 0)
	}
}

func (g *Group) lost(rank int) {
	g.mu.Lock()
	// The neighbours may be others now, so old news goes out again.
	g.turn.lowerDoom(g.turn.begun.Load() + 1)
	g.flood(transport.Header{Kind: kindDoom, Y: g.turn.doomed.Load()})
	if g.announced {
		g.flood(transport.Header{Kind: kindRevoke})
	}
	g.sweep()
	for t := range topics {
		g.voter.advance(t)
	}
	g.retire()
	g.mu.Unlock()
	if g.service != nil {
		g.service.Lost(rank)
	}
}

// doom says that a collective cannot end on every rank, nor can any later one.
//
// A rank that knows of a failure begins no collective, and one that needs a dead rank gives up the
// one that it is in. Either floods that collective's number, which frees whoever waits for it. A
// collective that every rank had begun, and the dead one had finished, still succeeds.
func (g *Group) doom(number uint64) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.turn.lowerDoom(number) {
		g.flood(transport.Header{Kind: kindDoom, Y: number})
		g.sweep()
	}
}

// Revoke makes Err return rma.ErrRevoked, for the group and its forks, on every rank.
func (g *Group) Revoke() {
	if g.Usable() == nil {
		g.revoke()
	}
}

// TellRevoked goes before a refusal, which could otherwise overtake the flood: a rank that has had
// rma.ErrRevoked from one call must be revoked for all.
func (g *Group) TellRevoked(rank int) {
	if g.family.revoked.Load() {
		g.Post(rank, transport.Header{Kind: kindRevoke}, nil, transport.Quiet)
	}
}

// Slowed reports whether Service.Slow has come for a rank, or is about to.
func (g *Group) Slowed(rank int) bool {
	return g.family.revoking.Load() || g.Node.Losing(g.World(rank))
}

func (g *Group) revoke() {
	f := g.family
	f.mu.Lock()
	var groups []*Group
	if !f.revoking.Swap(true) {
		for member := range f.groups {
			if groups = append(groups, member); member.service != nil {
				for rank := range member.Size() {
					member.service.Slow(rank)
				}
			}
		}
		f.revoked.Store(true)
	}
	f.mu.Unlock()
	for _, member := range groups {
		member.announce()
	}
}

// announce acts on the revocation of the group's family.
func (g *Group) announce() {
	g.mu.Lock()
	g.announced = true
	g.flood(transport.Header{Kind: kindRevoke})
	g.mu.Unlock()
	g.stop()
}

// stop ends every wait, after Err has become non-nil.
func (g *Group) stop() {
	g.mu.Lock()
	g.sweep()
	g.mu.Unlock()
	if g.service != nil {
		g.service.Stop()
	}
	g.Node.Wake(g.event(eventVerdict))
}

func (g *Group) isShut() bool { return g.closed.Load() == &errWorldClosed }

// shut acts on the end of the node.
func (g *Group) shut() {
	g.closed.Store(&errWorldClosed)
	g.stop()
	g.Node.WakeAll()
}
