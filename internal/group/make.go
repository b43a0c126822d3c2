package group

import (
	"cmp"
	"encoding/binary"
	"os"
	"slices"

	"github.com/onesided/onesided/internal/node"
	"github.com/onesided/onesided/internal/observe"
)

// Start starts a rank, and returns its world.
func Start(cfg node.Config) (*Group, error) {
	o, started := &office{recorder: cfg.Recorder}, make(chan struct{})
	defer close(started)
	cfg.Prepare = func(n *node.Node) error {
		o.node, o.accounts = n, make([]account, n.Size())
		if _, err := n.Register(o); err != nil {
			return err
		}
		g := o.newGroup(nil)
		if err := g.register(); err != nil {
			return err
		}
		members := make([]int32, n.Size())
		for rank := range members {
			members[rank] = int32(rank)
		}
		o.world, g.Me, g.roster, g.ids = g, n.Rank, newRoster(n, members), slices.Repeat([]uint32{g.ID}, n.Size())
		g.open()
		return nil
	}
	exit := cfg.Exit
	cfg.Exit = func(code int) {
		<-started
		_ = o.world.Finish() // the job has failed already
		exit(code)
	}
	n, err := node.Start(cfg)
	if err != nil {
		_ = o.recorder.Close(nil) // err says more
		return nil, err
	}
	if cfg.Domain == nil {
		o.stopQuit = observe.OnQuit(os.Stderr, n.Rank, func() []string {
			o.recorder.Flush(o.counters())
			return o.report()
		})
	}
	return o.world, nil
}

// newGroup returns a group without members, in a family or else in one of its own.
func (o *office) newGroup(f *family) *Group {
	if f == nil {
		f = &family{groups: map[*Group]bool{}}
	}
	return &Group{Node: o.node, office: o, recorder: o.recorder, family: f}
}

func (g *Group) register() (err error) {
	g.ID, err = g.Node.Register((*object)(g))
	return err
}

// abandon undoes register, for a group that no rank has opened.
func (g *Group) abandon() { g.Node.Unregister(g.ID) }

// open puts a group to work, and catches up with what happened while it was made.
func (g *Group) open() {
	g.voter = voter{me: g.Me, size: g.Size(), world: g}
	g.family.mu.Lock()
	g.family.groups[g] = true
	revoked := g.family.revoked.Load()
	g.family.mu.Unlock()
	g.gate.release()
	if g.failure(0) != nil {
		g.doom(1)
	}
	if revoked {
		g.announce()
	}
	if g.Node.Closed() {
		g.shut()
	}
}

// Fork is collective, and returns a duplicate that is revoked with g, but not closed with it. The
// service that attach returns gets its first message after the child is complete.
func (g *Group) Fork(attach func(child *Group) Service) (*Group, error) {
	if err := g.Usable(); err != nil {
		return nil, err
	}
	return g.duplicate(g.family, attach)
}

// Dup is collective, and returns an independent duplicate.
func (g *Group) Dup() (*Group, error) {
	if err := g.Usable(); err != nil {
		return nil, err
	}
	return g.duplicate(nil, nil)
}

func (g *Group) duplicate(f *family, attach func(*Group) Service) (*Group, error) {
	child := g.office.newGroup(f)
	child.Me, child.roster = g.Me, g.roster
	status := child.register()
	if attach != nil {
		child.service = attach(child)
	}
	cards, err := g.Share(binary.LittleEndian.AppendUint32(nil, child.ID), status)
	if err == nil {
		err = checkCards(cards, 4)
	}
	if err != nil {
		child.abandon()
		return nil, err
	}
	child.ids = make([]uint32, len(cards))
	for rank, card := range cards {
		child.ids[rank] = binary.LittleEndian.Uint32(card)
	}
	child.open()
	return child, nil
}

// Split is collective, and returns the group of the members with this color, ordered by key and
// then by rank; nil for a negative color.
func (g *Group) Split(color, key int) (*Group, error) {
	if err := g.Usable(); err != nil {
		return nil, err
	}
	le := binary.LittleEndian
	child := g.office.newGroup(nil)
	status := child.register()
	cards, err := g.Share(le.AppendUint32(le.AppendUint64(le.AppendUint64(nil, uint64(color)), uint64(key)), child.ID), status)
	if err == nil {
		err = checkCards(cards, 20)
	}
	if err != nil || color < 0 {
		child.abandon()
		return nil, err
	}
	var ranks []int
	for rank, card := range cards {
		if le.Uint64(card) == uint64(color) {
			ranks = append(ranks, rank)
		}
	}
	slices.SortStableFunc(ranks, func(a, b int) int {
		return cmp.Compare(int64(le.Uint64(cards[a][8:])), int64(le.Uint64(cards[b][8:])))
	})
	var members []int32
	for _, rank := range ranks {
		members, child.ids = append(members, g.members[rank]), append(child.ids, le.Uint32(cards[rank][16:]))
	}
	child.Me, child.roster = slices.Index(ranks, g.Me), newRoster(g.Node, members)
	child.open()
	return child, nil
}

// SplitShared is Split into the groups whose members can map each other's memory.
func (g *Group) SplitShared() (*Group, error) {
	if err := g.Usable(); err != nil {
		return nil, err
	}
	return g.Split(slices.IndexFunc(g.members, func(world int32) bool { return g.Node.Link(int(world)) == node.Shm }), 0)
}

// Self returns the group of this rank alone: the same one, until it is closed or revoked.
func (g *Group) Self() *Group {
	if g.Size() == 0 {
		return g
	}
	o := g.office
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.self.Err() != nil {
		self := o.newGroup(nil)
		if err := self.register(); err != nil {
			self.closed.Store(&err)
		}
		self.roster, self.ids = newRoster(g.Node, []int32{int32(g.Node.Rank)}), []uint32{self.ID}
		self.open()
		o.self = self
	}
	return o.self
}
