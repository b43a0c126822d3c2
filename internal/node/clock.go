package node

import (
	"sync/atomic"
	"time"
)

// Clock is the time that fencing tokens follow, in nanoseconds since 1970. It never goes back, and never
// behind another rank's that it has been shown, even if the host's clock does.
type Clock struct {
	offset atomic.Int64 // from the monotonic clock
}

var clockStart = time.Now()

// Now reads the clock.
func (c *Clock) Now() uint64 {
	now := time.Now()
	return c.raise(now, now.UnixNano())
}

// Observe moves the clock on to a reading of another's.
func (c *Clock) Observe(theirs uint64) { c.raise(time.Now(), int64(theirs)) }

func (c *Clock) raise(now time.Time, to int64) uint64 {
	for since := int64(now.Sub(clockStart)); ; {
		offset := c.offset.Load()
		if since+offset >= to || c.offset.CompareAndSwap(offset, to-since) {
			return uint64(max(since+offset, to))
		}
	}
}
