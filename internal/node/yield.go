package node

import (
	"math/rand/v2"
	"sync/atomic"
	"time"

	"github.com/onesided/onesided/internal/sys"
)

const (
	// A yield that takes this long went to another thread. The core counts as shared until so many
	// yields in a row have not.
	takenYield  = 1500 * time.Nanosecond
	quickYields = 8
	// A yield that takes this long went to a thread that computes. Yielding to that costs a
	// scheduler tick each time, while a sleeper is let in at once.
	slowYield = time.Millisecond
	shunTime  = 20 * time.Millisecond
	// With more ranks than this to a core, a yield takes that long though nobody computes. If they all
	// slept then, each wake-up would restart the runtime's monitor thread, and yields would stay slow.
	throng = 16

	// Linux leaves two threads that yield to each other on one core for many milliseconds, beside an
	// idle one. So a waiter moves after some taken yields in a row: a random number, lest both move.
	// While that does not help, the pause between moves doubles.
	takenYields  = 4
	shortestStay = 200 * time.Microsecond
	longestStay  = 100 * time.Millisecond
)

// A seat is what a rank's waiters have learnt of their core.
type seat struct {
	crowded   bool
	thronged  bool
	shunUntil atomic.Int64 // nobody yields before this time
	shared    atomic.Int32 // the quick yields to go until the core counts as this rank's own

	// These belong to the waiter that leads.
	taken     int // yields in a row
	stay      time.Duration
	stayUntil time.Duration
}

// hasCore reports whether spinning here keeps no other thread from running.
func (s *seat) hasCore() bool { return !s.crowded && s.shared.Load() == 0 }

// yield offers the core to other threads and learns from how long they keep it. It reports false
// if that is shunned.
func (s *seat) yield() bool {
	before := sys.Now()
	if int64(before) < s.shunUntil.Load() {
		return false
	}
	sys.Yield()
	switch now := sys.Now(); {
	case s.thronged:
	case now-before > slowYield:
		shun := shunTime
		if !s.crowded { // then the core went to a stranger, and will again
			shun = min(max(shun, 20*(now-before)), time.Second)
		}
		s.shunUntil.Store(int64(now + shun))
		s.shared.Store(0) // no quick yield could say so while they are shunned
	case s.crowded:
	case now-before > takenYield:
		s.shared.Store(quickYields)
		s.considerMoving(now)
	default:
		s.taken = 0
		s.shared.Store(max(s.shared.Load()-1, 0))
	}
	return true
}

func (s *seat) considerMoving(now time.Duration) {
	if s.taken++; s.taken < takenYields || now < s.stayUntil || rand.N(takenYields) != 0 {
		return
	}
	if now > s.stayUntil+s.stay {
		s.stay = 0 // the last move lasted
	}
	s.taken, s.stay = 0, min(max(2*s.stay, shortestStay), longestStay)
	sys.Move()
	s.stayUntil = sys.Now() + s.stay
}
