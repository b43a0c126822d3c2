package group

import (
	"fmt"
	"maps"
	"slices"
	"sync/atomic"

	"github.com/onesided/onesided/internal/membership"
	"github.com/onesided/onesided/internal/transport"
	"github.com/onesided/onesided/rma"
)

// A member that has freed or closed a group makes no further call on it. Telling every other member would
// connect all pairs of ranks, so it tells only its followers: those who have waited for it for long.
type departures struct {
	troubled  atomic.Bool                   // see Calm
	following atomic.Pointer[[]atomic.Bool] // by rank
	departed  atomic.Pointer[map[int]error] // by rank; replaced, never changed

	// These are guarded by the group's lock.
	followers []int
	gone      bool // this rank has departed
}

// The ways of departing, as this rank's calls and as the other ranks' report them.
var (
	errClosed      = fmt.Errorf("%w: Close was called on it", rma.ErrClosed)
	errFreed       = fmt.Errorf("%w: it was freed", rma.ErrClosed)
	errWorldClosed = fmt.Errorf("%w: the world communicator is closed", rma.ErrClosed)

	ownDepartures  = []*error{&errClosed, &errFreed, &errWorldClosed}
	peerDepartures = []error{
		fmt.Errorf("%w: it has called Close, and takes no further part", rma.ErrClosed),
		fmt.Errorf("%w: it has called Free, and takes no further part", rma.ErrClosed),
		fmt.Errorf("%w: it has called Close on the world, or returned to Main", rma.ErrClosed),
	}
)

func (g *Group) way() int {
	if way := slices.Index(ownDepartures, g.closed.Load()); way >= 0 && !g.IsWorld() {
		return way
	}
	return len(ownDepartures) - 1
}

// Departure returns what the other members are to be told of this rank, once the group is closed.
func (g *Group) Departure() error { return Blame(g.Me, peerDepartures[g.way()]) }

// Calm reports whether no member is Absent, and Disturb was never called.
func (g *Group) Calm() bool { return !g.troubled.Load() && g.Node.Members.Losses() == nil }

// Disturb ends Calm, for a service that is about to record trouble of its own.
func (g *Group) Disturb() { g.troubled.Store(true) }

// Absent returns why a member will make no further call on the group, or nil. All that it has sent has
// arrived by then. Its departure is known only after Follow, or a long wait for it.
func (g *Group) Absent(rank int) error {
	if g.Calm() {
		return nil
	}
	return g.absence(rank)
}

func (g *Group) absence(rank int) error {
	if err := g.Gone(rank); err != nil {
		return err
	}
	if departed := g.departed.Load(); departed != nil && (*departed)[rank] != nil {
		g.Node.Deserted.Store(true)
		return (*departed)[rank]
	}
	return nil
}

// Follow asks a member to say when it departs. It is cheap to repeat.
func (g *Group) Follow(rank int) {
	if g.following.Load() == nil {
		flags := make([]atomic.Bool, g.Size())
		g.following.CompareAndSwap(nil, &flags)
	}
	if flag := &(*g.following.Load())[rank]; !flag.Load() && !flag.Swap(true) && rank != g.Me {
		g.Post(rank, transport.Header{Kind: kindFollow}, nil, 0)
	}
}

func (g *Group) onFollow(rank int) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.followers = append(g.followers, rank)
	g.tellFollowers()
}

// Sender is the service of messages. Departing posts what it has held back, once the group is closed.
type Sender interface{ Departing() }

// depart says that this rank has sent all that it will.
func (g *Group) depart() {
	if s, ok := g.Service(MessageKinds).(Sender); ok {
		s.Departing()
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	g.gone = true
	g.tellFollowers()
	if g.resource == nil {
		g.voter.Resign(membership.NewBallot(g.Size()).Mark(g.Me, false, true))
	}
}

func (g *Group) tellFollowers() {
	if !g.gone || g.Revoked() { // a revocation ends their waits, and must not be overtaken
		return
	}
	for _, rank := range g.followers {
		g.Node.Members.Propagate(g.World(rank)) // a failure may be the reason
		g.Post(rank, transport.Header{Kind: kindDeparted, B: uint32(g.way())}, nil, 0)
	}
	g.followers = nil
}

func (g *Group) onDeparted(rank int, way uint32) {
	g.Disturb()
	g.mu.Lock()
	departed := map[int]error{rank: peerDepartures[way%uint32(len(peerDepartures))]}
	if old := g.departed.Load(); old != nil {
		maps.Copy(departed, *old)
	}
	g.departed.Store(&departed)
	g.mu.Unlock()
	g.Service(MessageKinds).Lost(rank)
	g.Node.Progress.WakeObject(g.ID)
}

// Staller is a Service that acts on a long wait for a member.
type Staller interface{ Stalled(rank int) }

// Stalled implements deadlock.Object.
func (o *object) Stalled(world int) {
	g := (*Group)(o)
	if world < 0 {
		g.mu.Lock()
		defer g.mu.Unlock()
		g.voter.Urge()
	} else if rank, ok := g.RankOf(world); ok && g.Err() == nil {
		g.Follow(rank)
		if s, ok := g.Service(CollectiveKinds).(Staller); ok {
			s.Stalled(rank)
		}
	}
}

// Members implements deadlock.Object.
func (o *object) Members() []int32 { return o.members }
