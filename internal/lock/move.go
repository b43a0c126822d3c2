package lock

import (
	"cmp"
	"context"
	"errors"
	"math"
	"slices"
	"sync/atomic"
	"time"

	"github.com/onesided/onesided/internal/group"
	"github.com/onesided/onesided/internal/sys"
	"github.com/onesided/onesided/internal/transport"
	"github.com/onesided/onesided/rma"
)

// When a home is lost, its shards move. The survivors agree on who has failed, which gives each shard its new
// home. Each stops using the old one, and then reports what it holds to the new one. That serves the shard
// once every rank has reported or failed. If it fails too, all this begins again.
//
// A lock that no survivor holds may have been a dead rank's, and needs repair. But a home that leaves has all
// ranks stop first, and then sends them a snapshot, which says which locks do.

// ErrMoving says that a lock's home is lost or leaving, so that the call is to be made again at the next one.
var ErrMoving = errors.New("the mutex is moving to another home")

// moves is a rank's knowledge of the moves. It is guarded by the lock of the named server.
type moves struct {
	failed    func(rank int) bool // by the last agreement
	notBefore time.Duration       // when an old home that is only cut off has stopped
	retiring  bool                // this rank is leaving, and takes over no shard
	snapshots map[int]*snapshot   // by sender
	abandoned atomic.Uint64       // 1 after Abandon
	pasts     map[uint32][]Fact   // by shard, what is known from the last home that may have served it
}

type snapshot struct {
	shards map[uint32][]Fact
	whole  bool
	clean  bool // the sender abandoned no hold
}

// A takeover is a shard on its way to this rank.
type takeover struct {
	agreed  bool // this rank, too, knows that it is the home
	reports map[int]*report
	calls   []earlyCall
}

type report struct {
	facts            []Fact
	whole, abandoned bool
}

type earlyCall struct {
	from int
	transport.Header
	name []byte
}

// Agreed takes the result of an agreement on who has failed. No shard is taken over before some sys.Now.
func (t *Table) Agreed(failed func(rank int) bool, notBefore time.Duration) {
	s := &t.named
	s.Lock()
	defer s.Unlock()
	t.failed, t.notBefore = failed, max(t.notBefore, notBefore)
	t.g.Node.Progress.Timed(t.notBefore)
	t.takeOver()
}

// Abandon notes that this rank has closed the group while its program held a lock for writing.
func (t *Table) Abandon() { t.abandoned.Store(1) }

// Move follows Agreed for each shard whose home changes, and reports this rank's holds.
func (t *Table) Move(shard, from, to int, holds []Fact) {
	s, id, end := &t.named, uint32(shard), Fact{reportEnd, Name(shard, ""), t.abandoned.Load()}
	s.Lock()
	if left := t.snapshots[from]; left == nil || !left.whole {
		store(&t.pasts, id, []Fact{{Kind: shardBegin, Value: uint64(from + 1)}})
	} else if served := left.shards[id]; served != nil {
		store(&t.pasts, id, served)
		delete(left.shards, id)
	}
	if to == t.g.Me {
		s.shard(id).takeover.agreed = true
	}
	s.Unlock()
	t.sendFacts(to, append(holds, end))
}

func (t *Table) onFacts(from int, facts []Fact) {
	s := &t.named
	s.Lock()
	defer s.Unlock()
	for _, f := range facts {
		if id := shardOf(f.Name); f.Kind > reportEnd {
			t.addToSnapshot(from, id, f)
		} else if over := s.shard(id).takeover; over != nil {
			over.add(from, f)
		}
	}
	t.takeOver()
}

func (t *Table) addToSnapshot(from int, id uint32, f Fact) {
	if t.snapshots[from] == nil {
		store(&t.snapshots, from, new(snapshot))
	}
	if left := t.snapshots[from]; f.Kind == snapshotEnd {
		left.whole, left.clean = true, f.Value == 0
	} else {
		store(&left.shards, id, append(left.shards[id], f))
	}
}

func (over *takeover) add(from int, f Fact) {
	if over.reports[from] == nil {
		store(&over.reports, from, new(report))
	}
	if r := over.reports[from]; f.Kind == reportEnd {
		r.whole, r.abandoned = true, f.Value != 0
	} else {
		r.facts = append(r.facts, f)
	}
}

// takeOver begins to serve the shards that are ready. The caller holds the named server's lock.
func (t *Table) takeOver() {
	s := &t.named
	for id, sh := range s.shards {
		over, ready := sh.takeover, !s.Closed && !t.retiring
		for rank := 0; rank < t.g.Size() && ready; rank++ {
			ready = over != nil && over.agreed && (t.failed(rank) || over.reports[rank] != nil && over.reports[rank].whole)
		}
		if now := sys.Now(); ready && now < t.notBefore {
			s.setTimer(now, t.notBefore)
		} else if ready {
			sh.takeover = nil
			s.rebuild(sh, t.pasts[id], over)
			delete(t.pasts, id)
		}
	}
}

// rebuild makes a shard's cells, and takes the calls that have waited for that.
func (s *Server) rebuild(sh *shard, past []Fact, over *takeover) {
	g, held := s.table.g, map[*slot]bool{}
	for _, f := range past {
		switch f.Kind {
		case shardBegin:
			sh.orphanOf = int(f.Value) - 1
		case isRepaired:
			s.noteRepaired(sh, digest(f.Name[shardSize:]))
		}
	}
	for rank, r := range over.reports {
		for _, f := range r.facts {
			if f.Kind == Has {
				s.semaphore.add(rank, int64(f.Value&math.MaxInt64))
				continue
			}
			found := s.slot(sh, f.Name)
			found.restore(rank, f, !held[found])
			held[found] = true
		}
	}
	for _, f := range past {
		rank := int(f.Value)
		if f.Kind == isOrphan || f.Kind == mayHold && !s.table.accountedFor(rank, over) {
			if found := s.slot(sh, f.Name); !held[found] {
				found.reset(orphaned|dirty, rank)
				s.noteIfAlive(&found.Cell, rank)
			}
		}
	}
	for _, rank := range g.Failed() {
		s.Evict(rank)
	}
	for found := range held {
		s.forget(found.id.Index)
	}
	for _, c := range over.calls {
		if g.Gone(c.from) == nil {
			s.dispatch(sh, c.from, c.Header, c.name)
		}
	}
}

// accountedFor reports whether a rank has ended all the holds that it has not reported. A home that is leaving hears of
// no Unlock, and the rank may itself leave before it reports.
func (t *Table) accountedFor(rank int, over *takeover) bool {
	if r := over.reports[rank]; r != nil && r.whole {
		return !r.abandoned
	}
	return t.snapshots[rank] != nil && t.snapshots[rank].clean
}

// restore gives a rank what it has reported.
func (c *Cell) restore(rank int, f Fact, first bool) {
	switch {
	case f.Kind == Writes:
		c.reset(held, rank)
	case f.Kind == Repairs:
		c.reset(held|dirty, rank)
	case first:
		c.reset(free, rank)
	}
	if f.Kind == Reads {
		c.readers(rank).Store(uint32(f.Value))
	}
}

// noteIfAlive keeps a repair from evicting the owner of an orphan, if that has not failed.
func (s *Server) noteIfAlive(cell *Cell, owner int) {
	if g := s.table.g; !g.Node.Members.Evicted(g.World(owner)) {
		cell.set(owner, left)
	}
}

// Fail makes Reachable return an error for good.
func (t *Table) Fail(err error) { t.failure.CompareAndSwap(nil, &err) }

// Err returns why no lock of the table can be used, or nil.
func (t *Table) Err() error {
	if err := t.failure.Load(); err != nil {
		return cmp.Or(t.g.Err(), *err)
	}
	return t.g.Err()
}

// Reachable returns why the locks of a home cannot be used, or nil.
func (t *Table) Reachable(home int) error {
	switch gone := t.g.Gone(home); {
	case t.Err() != nil:
		return t.Err()
	case !t.Mutex || gone != nil && errors.Is(gone, rma.ErrClosed):
		return gone
	case gone != nil || t.leaving[home].Load():
		return ErrMoving
	}
	return nil
}

// onLeaving stops the use of a home that is leaving, and then answers it.
func (t *Table) onLeaving(home int, ticket uint64) {
	t.leaving[home].Store(true)
	t.g.Node.Progress.Go(func() {
		t.Freeze(home)
		t.named.acknowledge(member{home, ticket})
	})
}

// HandOver readies the shards of this rank to move intact. The group is closed here.
func (t *Table) HandOver(ctx context.Context) error {
	t.named.Lock()
	t.retiring = true
	t.named.Unlock()
	if err := t.stopAll(ctx); err != nil {
		return err
	}
	t.Server.recallAll()
	t.named.recallAll()
	if err := t.stopAll(ctx); err != nil { // the answers to the recalls come first
		return err
	}
	facts := append(t.snapshot(), Fact{snapshotEnd, Name(0, ""), t.abandoned.Load()})
	for rank := range t.g.Size() {
		t.sendFacts(rank, facts)
	}
	return nil
}

// stopAll returns once every rank has stopped using this home.
func (t *Table) stopAll(ctx context.Context) error {
	var asked []*call
	for rank := range t.g.Size() {
		asked = append(asked, t.calls.begin(nil))
		t.g.Post(rank, transport.Header{Kind: kindLeaving, Y: asked[rank].ticket}, nil, 0)
	}
	for rank, pending := range asked {
		w, err := t.g.Wait(callEvent(pending.ticket), "a rank to stop using its mutexes", rank, nil), error(nil)
		for err == nil && !pending.answered.Load() && t.g.Gone(rank) == nil && !t.g.Revoked() && !t.g.Finalized() && !t.g.IsShut() {
			err = w.Pause(ctx)
		}
		if w.End(); err != nil {
			return group.Blame(rank, err)
		}
	}
	return nil
}

// snapshot ends both servers, and describes their shards.
func (t *Table) snapshot() (facts []Fact) {
	own, s := &t.Server, &t.named
	s.Lock()
	for id, sh := range s.shards {
		if sh.takeover != nil {
			continue
		}
		facts = append(facts, Fact{shardBegin, Name(int(id), ""), uint64(sh.orphanOf + 1)})
		for _, repaired := range slices.Backward(sh.repaired[:]) {
			for d := range repaired {
				facts = append(facts, Fact{Kind: isRepaired, Name: Name(int(id), d[:])})
			}
		}
	}
	for index, found := range s.slots {
		if d := digestOf(found.name); found.shard.orphanOf >= 0 && !found.Dirty() {
			facts = append(facts, Fact{Kind: isRepaired, Name: Name(int(shardOf(found.name)), d[:])})
		}
		facts = s.describe(facts, index, &found.Cell, func() []byte { return found.name })
	}
	s.Closed = true
	s.Unlock()
	own.Lock()
	defer own.Unlock()
	for index := 0; !own.Closed && index < len(own.mem)/t.cellSize; index++ {
		cell := t.cell(ID{Index: uint32(index)}, own.mem, nil)
		facts = own.describe(facts, uint32(index), &cell, func() []byte { return IndexName(t.g.Me, index) })
	}
	own.Closed = true
	return facts
}

func (s *Server) describe(facts []Fact, index uint32, cell *Cell, name func() []byte) []Fact {
	switch holder, _ := cell.Holder(); {
	case holder < 0:
	case cell.Dirty():
		facts = append(facts, Fact{isOrphan, name(), uint64(holder)})
	case s.cohorts[index] == nil:
		facts = append(facts, Fact{mayHold, name(), uint64(holder)})
	default:
		co := s.cohorts[index]
		for _, m := range co.members {
			facts = append(facts, Fact{mayHold, name(), uint64(m.rank)})
		}
		if co.dead >= 0 {
			facts = append(facts, Fact{mayHold, name(), uint64(co.dead)})
		}
	}
	return facts
}
