package mutex

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"runtime"
	"sync/atomic"
	"time"

	"github.com/onesided/onesided/internal/group"
	"github.com/onesided/onesided/internal/lock"
	"github.com/onesided/onesided/internal/membership"
	"github.com/onesided/onesided/internal/sys"
	"github.com/onesided/onesided/rma"
)

// A mover is this rank's part in the moves that package lock describes. One goroutine at a time takes it.
type mover struct {
	losses  atomic.Int32      // since that goroutine last looked
	verdict membership.Ballot // of the last agreement
	agreed  int               // how many ranks that lists
	moved   atomic.Pointer[[]*home]
}

const eventMoved = group.EventLocks | 1<<58

// at returns the homes at a rank.
func (s *set) at(rank int) iter.Seq[*home] {
	return func(yield func(*home) bool) {
		if moved := s.moved.Load(); yield(&s.homes[rank]) && moved != nil {
			for _, h := range *moved {
				if h.rank == rank && !yield(h) {
					return
				}
			}
		}
	}
}

var errCutOff = fmt.Errorf("%w: this rank has lost touch with the job, whose other ranks may go on with the mutexes", rma.ErrNoQuorum)

func (s *set) noteLoss(rank int) {
	n := s.g.Node
	if n.Members.Leaving() {
		return
	}
	if n.Settings.Quorum.Or(true) && n.Members.Isolated() && !n.Members.Ended(s.g.World(rank)) {
		s.fail(errCutOff)
	}
	if s.losses.Add(1) == 1 {
		n.Progress.Go(s.moveAll)
	}
}

func (s *set) fail(err error) {
	s.locks.Fail(err)
	(*owner)(s).Stop()
}

func (s *set) moveAll() {
	for losses := s.losses.Load(); losses > 0; losses = s.losses.Add(-losses) {
		for len(s.g.Failed()) > s.agreed {
			verdict, err := s.core.Comm().Survivors()
			if err != nil {
				s.fail(err)
				return
			}
			s.move(verdict)
		}
	}
}

// move gives each shard whose home has failed to the next rank that has not.
func (s *set) move(verdict membership.Ballot) {
	size := len(s.homes)
	var notBefore time.Duration
	s.agreed = 0
	for rank := range size {
		if !verdict.Failed(rank) {
			continue
		}
		if s.agreed++; !verdict.Ended(rank) && !s.verdict.Failed(rank) {
			notBefore = sys.Now() + s.g.Node.Members.CutOffTime()
		}
	}
	s.verdict = verdict
	s.locks.Agreed(verdict.Failed, notBefore)
	for shard := range size {
		old := s.homes[shard].latest.Load()
		if old.count == 0 || !verdict.Failed(old.rank) {
			continue
		}
		h := &home{incomplete: old.incomplete, set: s, rank: old.rank, shard: shard, count: old.count, ended: make(chan struct{})}
		for verdict.Failed(h.rank) {
			h.rank = (h.rank + 1) % size
		}
		old.drain()
		s.replace(old, h)
	}
	s.g.Wake(eventMoved)
}

// freeze returns once no call is under way at a rank's homes, whose err is not nil.
func (s *set) freeze(rank int) {
	for h := range s.at(rank) {
		h.drain()
	}
}

func (h *home) drain() {
	h.stop()
	h.set.g.Node.Progress.WakeObject(h.set.g.ID)
	for backoff := (sys.Backoff{}); h.calls.Load() != 0; backoff.Pause() {
		runtime.Gosched()
	}
}

// replace moves this rank's holds from a home that is drained to a new one, and reports them there.
func (s *set) replace(old, h *home) {
	s.mu.Lock()
	defer s.mu.Unlock()
	moved := []*home{h}
	if others := s.moved.Load(); others != nil {
		moved = append(moved, *others...)
	}
	s.moved.Store(&moved)
	var facts []lock.Fact
	for m := range old.indexed() {
		facts = m.moveTo(facts, func() *Mutex { return h.mutex(m.cell.Index()) })
	}
	for key, m := range s.keys.byKey {
		if m.home == old {
			delete(s.keys.byKey, key)
			facts = m.moveTo(facts, func() *Mutex { return s.addKey(h, key) })
		}
	}
	s.locks.Move(h.shard, old.rank, h.rank, facts)
	if s.homes[h.shard].latest.Store(h); h.err() != nil {
		h.stop()
	} else if s.locks.Keyed {
		h.open(cached)
	}
}

// holdings are all that a rank has of a mutex.
type holdings struct {
	holding   uint32
	readers   int32
	permits   int64
	inCache   bool // the hold is the cache's
	wasCached bool
}

// surrender takes this rank's holdings from a handle whose home is drained. A Lock or Unlock on the fast path may
// have the cell for a moment, and only a hold that the program has counts.
func (m *Mutex) surrender() (all holdings) {
	all.readers = m.reading.Swap(0)
	if d := m.more.Load(); d != nil {
		all.permits = d.permits.Swap(0)
	}
	if all.holding = m.holding.Swap(notHeld); m.cell.Cache != nil && all.holding == notHeld {
		var drawn bool
		all.wasCached, all.inCache, drawn = m.cell.Cache.Drop()
		all.holding = holdingOf(all.inCache, drawn)
	}
	for backoff := (sys.Backoff{}); all.holding == notHeld && m.cell.Mapped() && m.cell.HeldBy(int(m.rank)); backoff.Pause() {
		if h := m.hold(); h != 0 && m.cell.Claim(int(m.rank), h) {
			all.holding = holdingOf(true, h&fastToken != 0)
		} else {
			all.holding = m.holding.Swap(notHeld)
		}
	}
	return all
}

func holdingOf(held, drawn bool) uint32 {
	switch {
	case !held:
		return notHeld
	case drawn:
		return tokenDrawn
	}
	return locked
}

// quit gives up the mutex when its group is closed and drained.
func (m *Mutex) quit() {
	if d := m.more.Load(); d != nil && d.releasing.Swap(false) {
		_, _ = m.release() // it does not wait, as the group is closed
	}
	all := m.surrender()
	if all.permits > 0 {
		_ = m.cell.Give(all.permits, false) // it does not wait
	}
	if all.holding != notHeld {
		m.home.set.locks.Abandon()
	}
	m.cell.Quit(int(all.readers), all.holding != notHeld)
}

// moveTo gives this rank's holdings to the handle that successor makes, and appends them to a report.
func (m *Mutex) moveTo(facts []lock.Fact, successor func() *Mutex) []lock.Fact {
	if m.home.set.left {
		return facts
	}
	all := m.surrender()
	if all == (holdings{}) {
		return facts
	}
	next := successor()
	report := func(kind lock.FactKind, value int64) {
		facts = append(facts, lock.Fact{Kind: kind, Name: next.cell.Name(), Value: uint64(value)})
	}
	switch {
	case all.permits > 0:
		report(lock.Has, all.permits)
		next.details().permits.Store(all.permits)
	case all.holding == repairing:
		report(lock.Repairs, 0)
	case all.holding != notHeld:
		report(lock.Writes, 0)
	case all.wasCached:
		report(lock.Intact, 0)
	}
	if next.reading.Store(all.readers); all.readers > 0 {
		report(lock.Reads, int64(all.readers))
	}
	if all.holding != notHeld {
		next.resume(all.holding, m.more.Load())
	}
	return facts
}

// resume begins a writer's hold that has moved here, with the details that it had, if any.
func (m *Mutex) resume(holding uint32, old *details) {
	if old != nil {
		m.details().token.Store(old.token.Load())
		m.details().held.Store(old.held.Swap(nil))
		m.details().releasing.Store(old.releasing.Load())
	}
	inCache := m.cell.Cache != nil && holding != repairing
	if m.cell.Resume(inCache); !inCache {
		m.local.Store(taken)
		m.holding.Store(holding)
	} else if holding == tokenDrawn {
		m.cell.Cache.Mark()
	}
}

// awaitMove returns once a home has been replaced.
func (h *home) awaitMove(ctx context.Context) (err error) {
	s := h.set
	w := s.g.Wait(eventMoved, "a mutex to move to another home", -1, nil)
	defer w.End()
	for err == nil && s.homes[h.shard].latest.Load() == h {
		if err = s.locks.Err(); err == nil && s.g.Node.Members.Leaving() { // the job is ending, and nothing moves
			err = s.g.Gone(h.rank)
		}
		if err == nil {
			err = w.Pause(ctx)
		}
	}
	return err
}

// settled returns the error of a step that ends a hold. One that the home has not heard of is ended by the move.
func settled(err error) error {
	if errors.Is(err, lock.ErrMoving) {
		return nil
	}
	return err
}
