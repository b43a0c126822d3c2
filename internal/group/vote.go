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

// FailedSet returns a ballot that lists the failed members.
func (v *voting) FailedSet() []byte {
	g := (*Group)(v)
	ballot := membership.NewBallot(g.Size())
	for _, rank := range g.Failed() {
		ballot.Mark(rank, true, g.Node.Members.Ended(g.World(rank)))
	}
	return ballot
}

func (v *voting) Say(to int, kind uint8, t membership.Topic, round uint64, value []byte) {
	h := transport.Header{Kind: kindAgree, Flags: kind, Code: uint16(t), B: v.ID, X: uint64(to), Y: round}
	(*Group)(v).PostZeroCopy(to, h, value, 0)
}

func (v *voting) Decided() {
	(*Group)(v).Wake(eventVerdict)
	if rounds, _ := v.voter.Result(membership.TopicFinalize); rounds > 0 && !v.finalized.Swap(true) {
		v.Node.Progress.WakeObject(v.ID)
	}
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
// TopicUser the group's too. A deadlock fails Agree, Shrink and Free; the vote stands.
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
		case t == membership.TopicMove && (g.Revoked() || g.Finalized()):
			return nil, g.Err()
		}
		if err := w.Pause(context.Background()); err != nil && (t == membership.TopicUser || t == membership.TopicFinalize && !g.IsWorld()) {
			return nil, err
		}
	}
}

// Finalized reports whether all live members have freed or closed the group.
func (g *Group) Finalized() bool { return g.finalized.Load() }

// AwaitQuorum is membership.View.AwaitQuorum among the members, unless RMA_QUORUM is off.
func (g *Group) AwaitQuorum(check func() error) error {
	if !g.Node.Settings.Quorum.Or(true) {
		return nil
	}
	return g.Node.Members.AwaitQuorum(g.members, check)
}
