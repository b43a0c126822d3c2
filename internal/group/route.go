package group

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/onesided/onesided/internal/datatype"
	"github.com/onesided/onesided/internal/membership"
	"github.com/onesided/onesided/internal/transport"
)

// Each service has a range of Header.Kind. Header.Object and Header.A, the sender's rank, are the
// group's; the other fields are the service's. Services hear of losses in this order.
const (
	CollectiveKinds = (iota + 1) * kindsPerService
	MessageKinds
	ResourceKinds

	kindsPerService = 32
	serviceCount    = 4
)

// The kinds of the group's own messages.
const (
	kindRevoke = iota + 1
	kindAgree  // Flags: what is said; Code: topic; B: the sender's object id; X: the target's rank; Y: round
	kindFollow
	kindDeparted // B: the way
)

// Service is a protocol that runs on a group. Place and Deliver are those of a route.Object.
type Service interface {
	Place(from int, h transport.Header, n int) []byte
	Deliver(from int, h transport.Header, payload []byte)
	// Lost says that a member is Gone. The service of messages also hears so of one that is Absent.
	Lost(rank int)
	// Stop says that Err has become non-nil. It may come more than once. Messages are still delivered.
	Stop()
}

// A Keeper is the service of messages, which may name data in their sender's memory.
type Keeper interface {
	// Keep makes the data of a message that is held back outlast the loss of its sender, until release.
	Keep(world int, h transport.Header) (release func())
}

// Attach gives a range of kinds to a service, before Open.
func (g *Group) Attach(kinds int, s Service) {
	if g.services[kinds/kindsPerService] = s; kinds == ResourceKinds {
		g.resource = s.(Resource)
	}
}

// Service returns the service that has a range of kinds, or nil.
func (g *Group) Service(kinds int) Service { return g.services[kinds/kindsPerService%serviceCount] }

// Address fills in the group's fields of a message to a member, and returns that one's world rank.
func (g *Group) Address(to int, h *transport.Header) int {
	h.Object, h.A = g.ids[to], uint32(g.Me)
	return int(g.members[to])
}

// ErrInterrupted marks the error of a Send that gave up on a live member, as the group has stopped.
var ErrInterrupted = errors.New("nothing was sent")

// Send sends a message to a member, which may be this rank, and waits for room.
func (g *Group) Send(to int, h transport.Header, payload []byte, mode transport.Mode) error {
	for world := g.Address(to, &h); !g.Node.Router.Send(world, h, payload, mode|transport.Briefly); time.Sleep(time.Millisecond) {
		if g.Node.Members.Evicted(world) || g.Node.Progress.Closed() {
			return g.AwaitLoss(to)
		}
		if err := g.Err(); err != nil {
			return fmt.Errorf("%w; %w", err, ErrInterrupted)
		}
	}
	return nil
}

// TrySend is Send that gives up at once, with ErrInterrupted.
func (g *Group) TrySend(to int, h transport.Header, payload []byte, mode transport.Mode) error {
	if world := g.Address(to, &h); !g.Node.Router.TrySend(world, h, payload, mode) {
		return ErrInterrupted
	}
	return nil
}

// Post is route.Router.Post to a member.
func (g *Group) Post(to int, h transport.Header, payload []byte, mode transport.Mode) {
	world := g.Address(to, &h)
	g.Node.Router.Post(world, h, payload, mode)
}

// PostZeroCopy is route.Router.PostZeroCopy to a member.
func (g *Group) PostZeroCopy(to int, h transport.Header, payload []byte, mode transport.Mode) {
	world := g.Address(to, &h)
	g.Node.Router.PostZeroCopy(world, h, payload, mode)
}

// PostOnce is route.Router.PostOnce to a member.
func (g *Group) PostOnce(to int, h transport.Header) {
	world := g.Address(to, &h)
	g.Node.Router.PostOnce(world, h)
}

// earlyEvents holds back what comes for a group until this rank, too, has finished making it.
type earlyEvents struct {
	open atomic.Bool
	mu   sync.Mutex
	held []func()
}

func (t *earlyEvents) isOpen() bool { return t.open.Load() }

// hold keeps event for later, unless the group has opened meanwhile.
func (t *earlyEvents) hold(event func()) {
	t.mu.Lock()
	open := t.open.Load()
	if !open {
		t.held = append(t.held, event)
	}
	t.mu.Unlock()
	if open {
		event()
	}
}

func (t *earlyEvents) release() {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, event := range t.held {
		event()
	}
	t.held = nil
	t.open.Store(true)
}

// object is a group as its node sees it.
type object Group

func (g *Group) isSender(world int, h *transport.Header) bool {
	return h.A < uint32(len(g.members)) && int(g.members[h.A]) == world
}

func (o *object) Place(world int, h transport.Header, n int) []byte {
	g := (*Group)(o)
	if !g.early.isOpen() || !g.isSender(world, &h) || g.Service(int(h.Kind)) == nil {
		return nil
	}
	g.mu.Lock()
	rounds, _ := g.voter.Result(membership.TopicFinalize)
	if rounds == 0 { // else the group may be unregistered before the payload is whole
		if g.placing == nil {
			g.placing = map[int]bool{}
		}
		g.placing[int(h.A)] = true
		g.placed.Add(1)
	}
	g.mu.Unlock()
	if rounds != 0 {
		return nil
	}
	return g.Service(int(h.Kind)).Place(int(h.A), h, n)
}

func (g *Group) endPlacing(from int) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.placing[from] {
		delete(g.placing, from)
		g.placed.Add(-1)
		g.retire()
		g.Wake(eventVerdict)
	}
}

// Pin keeps a group that is open from being forgotten until Unpin, as a message must still reach it.
func (g *Group) Pin() { g.placed.Add(1) }

// Unpin undoes Pin.
func (g *Group) Unpin() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.placed.Add(-1)
	g.retire()
	g.Wake(eventVerdict)
}

// AwaitPlaced waits until no transport writes to the memory of a group that is finalized.
func (g *Group) AwaitPlaced() {
	w := g.Wait(eventVerdict, "the last message to a window", -1, nil)
	defer w.End()
	for g.placed.Load() != 0 && !g.IsShut() {
		_ = w.Pause(context.Background())
	}
}

func (o *object) Deliver(world int, h transport.Header, payload []byte) {
	g := (*Group)(o)
	if !g.early.isOpen() {
		g.deliverLater(world, h, payload)
	} else if g.deliver(world, &h, payload); g.placed.Load() != 0 {
		g.endPlacing(int(h.A))
	}
}

func (g *Group) deliverLater(world int, h transport.Header, payload []byte) {
	kept := datatype.NewBytes(len(payload))
	copy(kept, payload)
	release := func() {}
	if k, ok := g.Service(MessageKinds).(Keeper); ok && h.Kind&^(kindsPerService-1) == MessageKinds { // a resource may be yet to attach
		release = k.Keep(world, h)
	}
	g.early.hold(func() {
		g.deliver(world, &h, kept)
		release()
	})
}

func (g *Group) deliver(world int, h *transport.Header, payload []byte) {
	switch s := g.Service(int(h.Kind)); {
	case !g.isSender(world, h):
	case s != nil:
		s.Deliver(int(h.A), *h, payload)
	case h.Kind == kindRevoke:
		g.Heed(int(h.A), g.Revoke)
	case h.Kind == kindAgree:
		said, value := *h, bytes.Clone(payload)
		g.Heed(int(h.A), func() { g.onAgreement(&said, value) })
	case h.Kind == kindFollow:
		g.onFollow(int(h.A))
	case h.Kind == kindDeparted:
		g.onDeparted(int(h.A), h.B)
	}
}

func (o *object) Losing(world int) {
	g := (*Group)(o)
	g.early.hold(func() {
		if rank, ok := g.RankOf(world); ok && g.resource != nil {
			g.resource.Slow(rank)
		}
	})
}

func (o *object) Lost(world int) {
	g := (*Group)(o)
	g.early.hold(func() {
		if rank, ok := g.RankOf(world); ok {
			g.lost(rank)
		}
	})
}

func (o *object) Shut() { o.early.hold((*Group)(o).shut) }
