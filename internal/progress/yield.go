package progress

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
	slowYield   = time.Millisecond
	backoffTime = 20 * time.Millisecond
	// No backoff follows a slow yield if there was none for this many times its length.
	rareSlowYield = 4
	// With more ranks than this to a core, a yield takes that long though nobody computes. If they all
	// slept then, each wake-up would restart the runtime's monitor thread, and yields would stay slow.
	oversubscription = 16

	// Linux leaves two threads that yield to each other on one core for many milliseconds, beside an
	// idle one. So a waiter moves after some taken yields in a row: a random number, so that both do not move.
	// While that does not help, the pause between moves doubles.
	takenYields  = 4
	shortestStay = 200 * time.Microsecond
	longestStay  = 100 * time.Millisecond
)

// A yieldState is what a rank's waiters have learnt of their core.
type yieldState struct {
	backoffUntil atomic.Int64 // nobody yields before this time
	shared       atomic.Int32 // the quick yields to go until the core counts as this rank's own

	// These belong to the waiter that leads.
	slowUntil time.Duration // the end of the last slow yield, or of its backoff
	taken     int           // yields in a row
	stay      time.Duration
	stayUntil time.Duration
}

// hasCore reports whether spinning here keeps no other thread from running.
func (e *Engine) hasCore() bool { return !e.Crowded() && e.shared.Load() == 0 }

// watchesPeers reports whether a waiter that shares its core spins for a peer that is running on another. That
// peer's answer comes sooner than a context switch, and two ranks that talk then keep their cores together.
func (e *Engine) watchesPeers() bool {
	return e.Rivals > e.Cores && e.Cores > 1 && !e.Throttled && !e.InProcess
}

// yield offers the core to other threads and learns from how long they keep it. It reports false
// during a backoff.
func (e *Engine) yield() bool {
	before := sys.Now()
	if int64(before) < e.backoffUntil.Load() {
		return false
	}
	e.Shared.Yielding(true)
	sys.Yield()
	e.Shared.Yielding(false)
	switch now := sys.Now(); {
	case e.Rivals > oversubscription*e.Cores:
	case now-before > slowYield && before-e.slowUntil > rareSlowYield*(now-before):
		e.slowUntil = now
	case now-before > slowYield:
		backoff := backoffTime
		if !e.Crowded() { // then the core went to a stranger, and will again
			backoff = min(max(backoff, 20*(now-before)), time.Second)
		}
		e.backoffUntil.Store(int64(now + backoff))
		e.slowUntil = now + backoff
		e.shared.Store(0) // no quick yield could say so during the backoff
	case e.Crowded():
	case now-before > takenYield:
		e.shared.Store(quickYields)
		e.considerMoving(now)
	default:
		e.taken = 0
		e.shared.Store(max(e.shared.Load()-1, 0))
	}
	return true
}

func (e *Engine) considerMoving(now time.Duration) {
	if e.taken++; e.taken < takenYields || now < e.stayUntil || rand.N(takenYields) != 0 {
		return
	}
	if now > e.stayUntil+e.stay {
		e.stay = 0 // the last move lasted
	}
	e.taken, e.stay = 0, min(max(2*e.stay, shortestStay), longestStay)
	sys.Move()
	e.stayUntil = sys.Now() + e.stay
}
