package lock

import (
	"fmt"
	"slices"
	"testing"

	"github.com/onesided/onesided/internal/datatype"
)

// wakes is a Waker that records whom it was to wake.
type wakes struct{ ranks, proxied []int }

func (w *wakes) Wake(_ ID, rank int, proxied bool) {
	if proxied {
		w.proxied = append(w.proxied, rank)
	} else {
		w.ranks = append(w.ranks, rank)
	}
}

func memory(ranks int, readers bool) []byte {
	return datatype.Bytes(make([]uint64, Size(ranks, readers)/8))
}

// A script drives one cell through an interleaving of whole steps.
type script struct {
	Cell
	t *testing.T
	wakes
}

func newScript(t *testing.T, ranks int) *script {
	s := &script{t: t}
	s.Cell = At(memory(ranks, true), ranks, true, &s.wakes, ID{})
	return s
}

func is[T comparable](s *script, got, want T) {
	s.t.Helper()
	if got != want {
		s.t.Fatalf("got %v, want %v; the cell is %v", got, want, &s.Cell)
	}
}

// wait makes ranks sleeping waiters.
func (s *script) wait(mode Mode, ranks ...int) {
	s.t.Helper()
	for _, rank := range ranks {
		s.Enqueue(rank, mode, Asleep)
		is(s, s.Step(rank, mode), Busy)
	}
}

// woke checks who was woken since the last check.
func (s *script) woke(want ...int) {
	s.t.Helper()
	is(s, fmt.Sprint(slices.Compact(s.wakes.ranks)), fmt.Sprint(want))
	s.wakes.ranks = nil
}

func (s *script) isIdle() {
	s.t.Helper()
	for rank := range int(s.Cell.ranks) {
		is(s, s.Troubled(rank), false)
	}
}

func TestSizeIsWholeLines(t *testing.T) {
	for _, c := range []struct{ ranks, plain, withReaders int }{{1, 64, 64}, {9, 64, 64}, {10, 64, 128}, {48, 64, 256}, {49, 128, 320}} {
		if plain, rw := Size(c.ranks, false), Size(c.ranks, true); plain != c.plain || rw != c.withReaders {
			t.Errorf("got %d and %d, want %+v", plain, rw, c)
		}
	}
}

func TestEachRankHasOneByte(t *testing.T) {
	mem := memory(7, false)
	c := At(mem, 7, false, nil, ID{})
	c.set(5, wantWrite|Asleep)
	if want := []byte{5: byte(wantWrite | Asleep), 7: 0}; !slices.Equal(mem[bytesAt:][:8], want) {
		t.Errorf("got %v, want %v", mem[bytesAt:][:8], want)
	}
}

func TestScanFindsTheNextInTheRing(t *testing.T) {
	const ranks = 10
	for waiters := range 1 << ranks {
		c := At(memory(ranks, false), ranks, false, nil, ID{})
		for rank := range ranks {
			c.set(rank, Flags(waiters>>rank&1))
		}
		for after := range ranks {
			want := -1
			for step := ranks; step > 0; step-- {
				if rank := (after + step) % ranks; waiters>>rank&1 != 0 {
					want = rank
				}
			}
			if got, _, found := c.scan(after); found != (want >= 0) || found && got != want {
				t.Fatalf("waiters %010b, after %d: got %d, %v, want %d", waiters, after, got, found, want)
			}
		}
	}
}

func TestUncontended(t *testing.T) {
	s := newScript(t, 2)
	is(s, s.FastAcquire(1) != 0, true)
	is(s, s.String(), "held by rank 1")
	is(s, s.FastAcquire(0) != 0, false)
	is(s, s.Try(0, Write), Busy)
	is(s, s.Try(0, Read), Busy)
	is(s, [3]uint64{s.Token(0), s.Token(9), s.Token(5)}, [3]uint64{1, 9, 10})
	is(s, s.Drop(1), true)
	is(s, s.String(), "free")
	s.isIdle()
}

func TestWaitersGoInRingOrder(t *testing.T) {
	s := newScript(t, 9)
	is(s, s.FastAcquire(4) != 0, true)
	s.wait(Write, 0, 8, 3, 5)
	is(s, s.Drop(4), false)
	s.Release(4)
	is(s, s.FastAcquire(4) != 0, false)
	is(s, s.Try(4, Write), Busy)
	s.wait(Write, 4)
	for _, rank := range []int{5, 8, 0, 3, 4} {
		s.woke(rank)
		is(s, s.String(), fmt.Sprint("offered to rank ", rank))
		is(s, s.Step(rank, Write), Granted)
		s.Release(rank)
	}
	s.isIdle()
}

func TestOnlySleepersAreWoken(t *testing.T) {
	s := newScript(t, 3)
	is(s, s.FastAcquire(0) != 0, true)
	s.Enqueue(1, Write, 0)
	s.Enqueue(2, Write, Proxied)
	s.Release(0)
	s.woke()
	s.Sleep(1) // too late for the offer, which the Step that follows finds
	is(s, s.Step(1, Write), Granted)
	s.Release(1)
	s.woke()
	is(s, fmt.Sprint(s.proxied), "[2]")
}

func TestCancelPassesAnOfferOn(t *testing.T) {
	s := newScript(t, 3)
	is(s, s.FastAcquire(0) != 0, true)
	s.wait(Write, 1, 2)
	s.Release(0)
	s.Cancel(1)
	s.woke(1, 2)
	s.Cancel(2)
	s.isIdle()
}

func TestOldLookFailsItsSwap(t *testing.T) {
	s := newScript(t, 3)
	is(s, s.FastAcquire(0) != 0, true)
	s.wait(Write, 1)
	s.Release(0)
	old := s.load()
	is(s, s.Step(1, Write), Granted)
	s.Release(1)
	is(s, s.FastAcquire(0) != 0, true)
	s.wait(Write, 1)
	s.Release(0)
	is(s, s.load().String(), old.String())
	is(s, s.pass(old), false)
}

func TestAWaiterCountThatWrapsStillCounts(t *testing.T) {
	s := newScript(t, 2)
	is(s, s.FastAcquire(0) != 0, true)
	s.words[0].Or(uint64(waiterMask))
	s.wait(Write, 1)
	is(s, s.Drop(0), false)
}

func TestHandOverRestartsTheWaiterCount(t *testing.T) {
	s := newScript(t, 3)
	is(s, s.FastAcquire(0) != 0, true)
	s.wait(Write, 1, 2)
	s.Release(0)
	is(s, s.load()&waiterMask, oneWaiter)
}

func TestReadersAndWritersTakeTurns(t *testing.T) {
	s := newScript(t, 4)
	is(s, s.Enter(0) && s.Enter(3) && s.Enter(0), true)
	is(s, s.String(), "read by ranks [0 3]")
	is(s, s.FastAcquire(1) != 0, false)
	s.wait(Write, 1)
	is(s, s.Enter(2), false)
	s.wait(Read, 2)
	s.Leave(0)
	s.Leave(3)
	is(s, s.Step(1, Write), Busy)
	s.wakes.ranks = nil
	s.Leave(0)
	s.woke(1)
	is(s, s.Step(1, Write), Granted)
	s.wait(Read, 3)
	s.wait(Write, 0)
	s.Release(1)
	is(s, s.Step(2, Read), Granted)
	is(s, s.Step(3, Read), Granted)
	s.woke(2, 3, 0)
	is(s, s.Try(1, Read), Busy)
	s.Leave(2)
	s.Leave(3)
	is(s, s.Step(0, Write), Granted)
}

func TestBargePassesAWriterThatWaitsForReaders(t *testing.T) {
	s := newScript(t, 3)
	is(s, s.Enter(0), true)
	s.wait(Write, 1)
	s.wait(Read, 2)
	is(s, s.Bypass(2), true)
	s.Leave(0)
	is(s, s.Step(1, Write), Busy)
	s.Leave(2)
	is(s, s.Step(1, Write), Granted)
	s.wait(Read, 2)
	is(s, s.Bypass(2), false)
	is(s, s.Reads(2), false)
}

func TestParkedCellWaitsForItsHolder(t *testing.T) {
	s := newScript(t, 2)
	is(s, s.FastAcquire(0) != 0, true)
	is(s, s.Contended() || s.Awaited(0), false)
	s.wait(Write, 1)
	is(s, s.Contended() && s.Awaited(0), true)
	s.Reserve(0)
	s.Park(0)
	is(s, s.Step(1, Write), Busy)
	is(s, s.FastAcquire(0) != 0, true)
	s.Expire(0)
	s.woke()
	s.Park(0)
	s.woke(1)
}

func TestTryHardEndsAReservation(t *testing.T) {
	s := newScript(t, 2)
	is(s, s.FastAcquire(0) != 0, true)
	s.Reserve(0)
	s.Park(0)
	is(s, s.Try(1, Write), Busy)
	is(s, s.TryHard(1, Write), Granted)
}

func TestOrphanNeedsRepair(t *testing.T) {
	s := newScript(t, 4)
	is(s, s.FastAcquire(0) != 0, true)
	s.wait(Write, 1)
	s.wait(Read, 2)
	s.Evict(0, true)
	s.woke(1, 2)
	is(s, s.String(), "rank 0 died holding it")
	is(s, s.Step(1, Write), OwnerDied)
	is(s, s.Step(2, Read), OwnerDied)
	is(s, s.FastAcquire(3) != 0 || s.Enter(3) || s.Adopt(3, 1), false)

	is(s, s.Adopt(3, 0), true)
	is(s, s.Adopt(1, 0), false)
	is(s, s.Try(2, Write), OwnerDied)
	s.wait(Repair, 1)
	s.Abandon(0)
	s.woke(1)
	is(s, s.Step(1, Repair), OwnerDied)

	is(s, s.Adopt(1, 0), true)
	s.Evict(1, true)
	dead, died := s.Holder()
	is(s, dead == 1 && died, true)

	is(s, s.Adopt(2, 1), true)
	s.wait(Repair, 3)
	s.Release(2)
	is(s, s.Dirty(), false)
	is(s, s.Step(3, Repair), Granted)
}

func TestEvictSkips(t *testing.T) {
	for name, before := range map[string]func(s *script){
		"a reader":                   func(s *script) { s.Enter(1); s.Enter(1); s.wait(Write, 2) },
		"a waiter that has an offer": func(s *script) { s.FastAcquire(0); s.wait(Write, 1, 2); s.Release(0) },
		"a rank that has parked":     func(s *script) { s.FastAcquire(1); s.wait(Write, 2); s.Reserve(1); s.Park(1) },
		"half a cancellation":        func(s *script) { s.FastAcquire(0); s.wait(Write, 1, 2); s.Release(0); s.clear(1, waiting) },
		"half a release":             func(s *script) { s.FastAcquire(1); s.wait(Write, 2); s.pass(s.load()) },
	} {
		t.Run(name, func(t *testing.T) {
			s := newScript(t, 3)
			before(s)
			s.wakes.ranks = nil
			is(s, s.Troubled(1), true)
			s.Evict(1, true)
			s.woke(2)
			is(s, s.Step(2, Write), Granted)
		})
	}
}

func TestEvictPassesOnWhatCannotBeRepaired(t *testing.T) {
	s := newScript(t, 2)
	is(s, s.FastAcquire(0) != 0, true)
	s.wait(Write, 1)
	s.Evict(0, false)
	s.woke(1)
	is(s, s.Step(1, Write), Granted)
}
