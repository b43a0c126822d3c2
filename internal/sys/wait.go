package sys

import (
	"time"
)

// Backoff paces the wait for a lock that is held for moments, unless its holder lost its core.
type Backoff struct{ pauses int }

// Pause spins, then yields, then sleeps. It reports whether the wait has become a long one.
func (b *Backoff) Pause() (long bool) {
	const spins, yields = 64, 256
	b.pauses++
	switch {
	case b.pauses <= spins:
		Relax()
	case b.pauses <= spins+yields:
		Yield()
	default:
		time.Sleep(time.Duration(min(b.pauses-spins-yields, 100)) * 50 * time.Microsecond)
		return true
	}
	return false
}

var epoch = time.Now()

// Now reads the monotonic clock, at half the cost of time.Now.
func Now() time.Duration { return time.Since(epoch) }
