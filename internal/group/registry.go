package group

import (
	"sync/atomic"

	"github.com/onesided/onesided/internal/membership"
	"github.com/onesided/onesided/internal/node"
	"github.com/onesided/onesided/internal/transport"
)

// Registry is what the groups of one rank share. It is the object route.Registry.
type Registry struct {
	node *node.Node
	// orphans gets the services' messages that name no group, or one that is no more.
	orphans func(world int, h transport.Header, payload []byte)
	world   *Group
	shut    atomic.Bool
	hasLeft atomic.Bool
}

// NewRegistry registers a rank's registry.
func NewRegistry(n *node.Node, orphans func(world int, h transport.Header, payload []byte)) *Registry {
	r := &Registry{node: n, orphans: orphans}
	_, _ = n.Router.Register(r) // the third cannot fail
	return r
}

// Place implements route.Object.
func (*Registry) Place(int, transport.Header, int) []byte { return nil }

// Deliver implements route.Object. A group that is no more was finalized, which is what it answers.
func (r *Registry) Deliver(world int, h transport.Header, payload []byte) {
	if h.Kind != kindAgree {
		r.orphans(world, h, payload)
	} else if h.Flags != membership.Verdict && membership.Topic(h.Code) == membership.TopicFinalize {
		h.Flags, h.Object, h.A = membership.Verdict, h.B, uint32(h.X)
		r.node.Router.Post(world, h, nil, 0)
	}
}

// Groups returns the groups that are open, or wait for other ranks to finalize them.
func (r *Registry) Groups() (groups []*Group) {
	for _, o := range r.node.Router.Objects() {
		if g, ok := o.(*object); ok && g.early.isOpen() {
			groups = append(groups, (*Group)(g))
		}
	}
	return groups
}

// Init gives a zero group its id, but no members. It joins the family of parent, unless that is nil.
// The first group of a rank is its world.
func (r *Registry) Init(g, parent *Group) (err error) {
	g.Node, g.registry, g.recorder, g.left = r.node, r, r.node.Progress.Recorder, make(chan struct{})
	g.ended = make(chan struct{})
	if r.world == nil {
		r.world = g
	}
	if parent != nil {
		g.family = parent.family
	} else {
		g.family = &family{groups: map[*Group]bool{}}
	}
	if g.ID, err = r.node.Router.Register((*object)(g)); err != nil {
		g.closed.Store(&err)
	}
	return err
}

// Abandon undoes Init, for a group that is not open.
func (g *Group) Abandon() { g.Node.Router.Unregister(g.ID) }

// Open puts a group to work, and catches up with what happened while it was made. Its members are
// some of another group's ranks, or all if ranks is nil; if of is nil, they are world ranks. ids has
// each one's object id.
func (g *Group) Open(of *Group, ranks []int, ids []uint32) {
	if g.ids = ids; ranks == nil {
		g.roster = of.roster
	} else {
		members := make([]int32, len(ranks))
		for i, rank := range ranks {
			if members[i] = int32(rank); of != nil {
				members[i] = of.members[rank]
			}
		}
		g.roster = newRoster(g.Node, members)
	}
	g.Me, _ = g.RankOf(g.Node.Rank)
	g.voter = membership.NewVoter(g.Me, g.Size(), (*voting)(g))
	if g.resource != nil {
		g.resource.Open()
	}
	g.family.mu.Lock()
	g.family.groups[g] = true
	revoked := g.family.revoked.Load()
	g.family.mu.Unlock()
	g.early.release()
	if failed := g.Failed(); failed != nil { // the loss may have come before the group had an id
		g.services[CollectiveKinds/kindsPerService].Lost(failed[0])
	}
	if revoked {
		g.announce()
	}
	if g.Node.Progress.Closed() || g.registry.world.closing.Load() {
		_ = g.closeAs(&errWorldClosed) // the world's Close may have been quicker
	}
}
