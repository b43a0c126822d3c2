// Package group is a set of ranks that talk to each other: who they are, how messages reach the
// services that run on them, what a failure or a revocation does, and how long it all lives. Ranks
// here are the group's own, unless they are called world ranks.
package group

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"sync"
	"sync/atomic"

	"github.com/onesided/onesided/internal/membership"
	"github.com/onesided/onesided/internal/node"
	"github.com/onesided/onesided/internal/observe"
	"github.com/onesided/onesided/internal/progress"
	"github.com/onesided/onesided/rma"
)

// The peers that are no member.
const (
	AnySource = math.MinInt32
	ProcNull  = math.MinInt32 + 1
)

// Group is one rank's view of the members of a communicator, a window or a mutex group.
type Group struct {
	Node *node.Node
	Me   int    // this rank
	ID   uint32 // this rank's object id

	*roster
	ids      []uint32 // every member's object id
	registry *Registry
	recorder *observe.Recorder // nil if nobody observes
	family   *family
	services [serviceCount]Service
	resource Resource // nil in a communicator
	early    earlyEvents
	lifetime
	departures

	mu        sync.Mutex
	voter     membership.Voter
	announced bool         // the neighbours were told of the revocation
	placing   map[int]bool // the ranks whose payload a transport is writing to a service's memory
	placed    atomic.Int32 // the number of those, and of Pins
}

// A roster is the membership of a group and its duplicates.
type roster struct {
	members []int32
	ranks   map[int]int // by world rank; nil if the members are the world's, in order
	Hosts   *Hosts      // nil if there is one, or each member has its own
	Mixed   bool        // the members differ in word size
}

// A family is a communicator and its windows. They are revoked together, and share acknowledgements.
type family struct {
	revoking atomic.Bool // set before revoked
	revoked  atomic.Bool
	acked    atomic.Int32 // how many of the node's losses are acknowledged

	mu     sync.Mutex
	groups map[*Group]bool
}

// The first index of the events of each user of a group. A window has those below EventLocks.
const (
	EventLocks = (iota + 1) << 60
	EventCollectives
	EventMessages
	eventVerdict
	eventQueue
)

// Event returns the key of one of the group's events.
func (g *Group) Event(index uint64) progress.Key { return progress.Key{Object: g.ID, Index: index} }

// Wake ends the sleep of those who wait for an event of the group.
func (g *Group) Wake(index uint64) { g.Node.Progress.Wake(g.Event(index)) }

// Wait begins a wait for an event of the group, which a member, or -1, will bring about.
func (g *Group) Wait(index uint64, what string, peer int, detail progress.Detailer) progress.Waiter {
	if peer >= 0 {
		peer = g.World(peer)
	}
	return g.Node.Progress.Wait(g.Event(index), progress.Purpose{What: what, Peer: max(peer, -1), Detail: detail})
}

// Block is progress.Engine.Block for a wait behind another goroutine of this rank.
func (g *Group) Block(ctx context.Context, what string, detail progress.Detailer, wait func(interrupt <-chan struct{})) error {
	return g.Node.Progress.Block(ctx, g.Event(eventQueue), progress.Purpose{What: what, Peer: -1, Detail: detail}, wait)
}

func newRoster(n *node.Node, members []int32) *roster {
	r := &roster{members: members, Hosts: newHosts(n, members)}
	whole := len(members) == len(n.Peers)
	for rank, world := range members {
		whole = whole && int(world) == rank
		r.Mixed = r.Mixed || n.Peers[world].OtherWordSize
	}
	if !whole {
		r.ranks = make(map[int]int, len(members))
		for rank, world := range members {
			r.ranks[int(world)] = rank
		}
	}
	return r
}

// Size returns the number of members: 0 for a nil or zero group.
func (g *Group) Size() int {
	if g == nil || g.roster == nil {
		return 0
	}
	return len(g.members)
}

// World returns a member's world rank.
func (g *Group) World(rank int) int { return int(g.members[rank]) }

// Peer returns how a member is reached.
func (g *Group) Peer(rank int) *node.Peer { return &g.Node.Peers[g.members[rank]] }

// RankOf returns the rank here of a world rank, if it is a member.
func (g *Group) RankOf(world int) (rank int, ok bool) {
	if g.ranks == nil {
		return world, true
	}
	rank, ok = g.ranks[world]
	return rank, ok
}

// Transport returns the name of the transport to a member. That to this rank is the forced one, if any.
func (g *Group) Transport(rank int) string {
	return cmp.Or(g.Node.Settings.Transport, g.Peer(rank).Transport)
}

// CheckRank returns rma.ErrRank unless rank is a member's.
func (g *Group) CheckRank(rank int) error {
	if uint(rank) < uint(len(g.members)) {
		return nil
	}
	return Blame(rank, fmt.Errorf("%w: the communicator has ranks 0 to %d", rma.ErrRank, g.Size()-1))
}

// Order compares two groups, alike on all ranks that are in both.
func Order(a, b *Group) int {
	return cmp.Or(cmp.Compare(a.members[0], b.members[0]), cmp.Compare(a.ids[0], b.ids[0]))
}
