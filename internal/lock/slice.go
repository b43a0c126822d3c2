package lock

import (
	"sync/atomic"
	"time"

	"github.com/onesided/onesided/internal/sys"
)

// A Slice is the end of a time slice. The clock costs as much as a lock and an unlock, so a holder that is
// quick reads it only now and then. Should that one slow down, a timer must end its time slice.
type Slice struct {
	End     time.Duration // a sys.Now
	looked  time.Duration // when the clock was last read
	allowed uint32        // the unlocks that may then pass without a reading
	blind   atomic.Uint32 // what is left of those; an Unlock looks before it knows that it holds
}

// Set sets the end.
func (t *Slice) Set(end time.Duration) {
	t.End = end
	t.allow(0)
}

func (t *Slice) allow(unlocks uint32) {
	t.allowed = unlocks
	sys.StoreRelease(&t.blind, unlocks)
}

// Unchecked reports whether this unlock may take it that the time slice goes on.
func (t *Slice) Unchecked() bool {
	left := t.blind.Load()
	if left > 0 {
		sys.StoreRelease(&t.blind, left-1)
	}
	return left > 0
}

// Lasts reports whether the time slice goes on.
func (t *Slice) Lasts() bool {
	if t.Unchecked() {
		return true
	}
	const blindUnlocks, quickUnlock = 63, 250 * time.Nanosecond
	now := sys.Now()
	if now-t.looked < time.Duration(t.allowed+1)*quickUnlock && t.End-now > blindUnlocks*quickUnlock {
		t.allow(blindUnlocks)
	} else {
		t.allow(0)
	}
	t.looked = now
	return now < t.End
}
