package group

import (
	"slices"

	"github.com/onesided/onesided/internal/membership"
	"github.com/onesided/onesided/internal/transport"
)

// Gone returns why a member is lost, or nil. The error wraps rma.ErrRankFailed.
func (g *Group) Gone(rank int) error { return g.Node.Members.Gone(g.World(rank)) }

// Reachable returns Err, or else Gone.
func (g *Group) Reachable(rank int) error {
	if err := g.Err(); err != nil {
		return err
	}
	return g.Gone(rank)
}

// Evict gives up a member that broke a protocol.
func (g *Group) Evict(rank int, cause error) { g.Node.Members.Evict(g.World(rank), cause) }

// Heed is membership.View.Heed for a member.
func (g *Group) Heed(from int, act func()) { g.Node.Members.Heed(g.World(from), act) }

// AwaitLoss returns the error for a member that a transport has given up.
func (g *Group) AwaitLoss(rank int) error { return g.Node.Members.AwaitLoss(g.World(rank)) }

// Failed returns the members that are known to have failed, in order.
func (g *Group) Failed() []int { return g.among(g.Node.Members.Losses()) }

func (g *Group) among(losses []int) (ranks []int) {
	for _, world := range losses {
		if rank, ok := g.RankOf(world); ok && g.Gone(rank) != nil {
			ranks = append(ranks, rank)
		}
	}
	slices.Sort(ranks)
	return ranks
}

// Failure returns the error of the first member that failed, or nil.
func (g *Group) Failure() error { return g.failureAfter(0) }

// failureAfter returns the error for the first member among the node's losses, after skip of them.
func (g *Group) failureAfter(skip int) error {
	for _, world := range g.Node.Members.Losses()[skip:] {
		if rank, ok := g.RankOf(world); ok && g.Gone(rank) != nil {
			return Blame(rank, g.Gone(rank))
		}
	}
	return nil
}

// Unacked returns rma.ErrRankFailed if a member has failed that AckFailed has not acknowledged. A
// window shares its communicator's acknowledgements.
func (g *Group) Unacked() error { return g.failureAfter(int(g.family.acked.Load())) }

// AckFailed acknowledges the failures that are known, and returns those members.
func (g *Group) AckFailed() []int {
	g.family.mu.Lock()
	defer g.family.mu.Unlock()
	losses := g.Node.Members.Losses()
	for len(losses) > 0 && g.Node.Members.Gone(losses[len(losses)-1]) == nil {
		losses = losses[:len(losses)-1]
	}
	g.family.acked.Store(int32(len(losses)))
	return g.among(losses)
}

// Flood passes news to this rank's neighbours in the group, who pass it on.
func (g *Group) Flood(h transport.Header, payload []byte) {
	if g.Node.Members.Leaving() {
		return
	}
	for to := range membership.Neighbours(g.Me, g.Size(), (*voting)(g).IsGone) {
		g.Post(to, h, payload, 0)
	}
}

func (g *Group) lost(rank int) {
	for _, s := range g.services {
		if s != nil {
			s.Lost(rank)
		}
	}
	g.endPlacing(rank)
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.announced { // the neighbours may be others now
		g.Flood(transport.Header{Kind: kindRevoke}, nil)
	}
	g.voter.Lost()
}

// Revoked reports whether the group's family is revoked.
func (g *Group) Revoked() bool { return g.family.revoked.Load() }

// Slowed reports whether Resource.Slow has come for a rank, or is about to.
func (g *Group) Slowed(rank int) bool {
	return g.closing.Load() || g.family.revoking.Load() || g.Node.Members.Losing(g.World(rank))
}

// TellRevoked tells a member directly, in place of an answer that it waits for.
func (g *Group) TellRevoked(rank int) { g.PostOnce(rank, transport.Header{Kind: kindRevoke}) }

// Revoke makes Err return rma.ErrRevoked, for the group's family, on every rank.
func (g *Group) Revoke() {
	f := g.family
	f.mu.Lock()
	var groups []*Group
	if !f.revoking.Swap(true) {
		for member := range f.groups {
			groups = append(groups, member)
			member.slowAll()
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
	g.Flood(transport.Header{Kind: kindRevoke}, nil)
	g.mu.Unlock()
	g.stop()
}
