// Package group is the inside of a communicator: its members, messages, collectives and agreements,
// and what happens to them when a member fails. Ranks here are the group's own, unless they are
// called world ranks.
package group

import (
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/onesided/onesided/internal/node"
	"github.com/onesided/onesided/internal/observe"
	"github.com/onesided/onesided/rma"
)

// Group is one rank's view of a communicator.
type Group struct {
	Node *node.Node
	Me   int    // this rank
	ID   uint32 // this rank's object id

	*roster
	ids      []uint32 // every member's object id
	office   *office
	recorder *observe.Recorder // nil if nobody observes
	family   *family
	service  Service
	gate     gate
	closed   atomic.Pointer[error]
	leaving  atomic.Bool // Free or Close has begun

	mu        sync.Mutex
	boxes     [2]mailbox // of point-to-point messages, and of collectives
	serial    uint64     // counts the transfers
	moving    map[uint32]*transfer
	ticket    uint32
	voter     voter
	announced bool // the neighbours were told of the revocation

	agreeing sync.Mutex // one Agree or Shrink at a time
	turn     turn
}

// A roster is the membership of a group and its duplicates.
type roster struct {
	members []int32
	ranks   map[int]int // by world rank; nil if the members are the world's, in order
	mixed   bool        // the members differ in word size
}

// A family is a group and its forks. They are revoked together, and share acknowledgements.
type family struct {
	revoking atomic.Bool // set before revoked
	revoked  atomic.Bool
	acked    atomic.Int32 // how many of the node's losses are acknowledged

	mu     sync.Mutex
	groups map[*Group]bool
}

// The events of a group. The indexes below these are a service's.
const (
	eventBarrier = 1<<63 + iota
	eventArrival
	eventVerdict
	eventTransfer // plus the transfer's serial number
)

func (g *Group) event(index uint64) node.Key { return node.Key{Object: g.ID, Index: index} }

func newRoster(n *node.Node, members []int32) *roster {
	r := &roster{members: members}
	whole := len(members) == n.Size()
	for rank, world := range members {
		whole = whole && int(world) == rank
		r.mixed = r.mixed || n.OtherWordSize(int(world))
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

// RankOf returns the rank here of a world rank, if it is a member.
func (g *Group) RankOf(world int) (rank int, ok bool) {
	if g.ranks == nil {
		return world, true
	}
	rank, ok = g.ranks[world]
	return rank, ok
}

// Gone returns why a member is lost, or nil. The error wraps rma.ErrRankFailed.
func (g *Group) Gone(rank int) error { return g.Node.Gone(g.World(rank)) }

// Link returns the name of the transport to a member. That to this rank is the forced one, if any.
func (g *Group) Link(rank int) string {
	if forced := g.Node.Settings.Transport; forced != "" {
		return forced
	}
	return g.Node.Link(g.World(rank))
}

var (
	errNil         = fmt.Errorf("%w: nil communicator", rma.ErrArg)
	errZero        = fmt.Errorf("%w: a zero communicator; get one from Main, Init, Local or Join", rma.ErrClosed)
	errClosed      = fmt.Errorf("%w: the communicator is closed", rma.ErrClosed)
	errFreed       = fmt.Errorf("%w: it was freed", rma.ErrClosed)
	errWorldClosed = fmt.Errorf("%w: the world communicator is closed", rma.ErrClosed)
)

// Err returns nil if the group is usable. Otherwise it wraps rma.ErrClosed or rma.ErrRevoked, or
// rma.ErrArg for a nil group.
func (g *Group) Err() error {
	if err := g.Usable(); err != nil || !g.family.revoked.Load() {
		return err
	}
	return rma.ErrRevoked
}

// Usable is Err for the calls that work on a revoked group.
func (g *Group) Usable() error {
	if g == nil {
		return errNil
	}
	if g.family == nil {
		return errZero
	}
	if err := g.closed.Load(); err != nil {
		return *err
	}
	return nil
}

// checkRank returns rma.ErrRank unless rank is a member's.
func (g *Group) checkRank(rank int) error {
	if uint(rank) < uint(len(g.members)) {
		return nil
	}
	return blame(rank, fmt.Errorf("%w: the communicator has ranks 0 to %d", rma.ErrRank, g.Size()-1))
}

// blame returns an error that concerns a member. Call.End fills in the operation.
func blame(rank int, err error) error { return &rma.Error{Op: "comm", Rank: rank, Err: err} }
