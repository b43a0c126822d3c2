package window

import (
	"context"
	"sync/atomic"
	"unsafe"

	"github.com/onesided/onesided/internal/datatype"
	"github.com/onesided/onesided/internal/lock"
	"github.com/onesided/onesided/internal/node"
	"github.com/onesided/onesided/internal/transport"
)

const cacheLine = 64

// A header is the shared words of one rank's part. Only that rank, and ranks of its architecture on
// its host, touch them; it acts for the others.
//
// Ordering: but for the release of a stripe, every access is a sequentially consistent atomic. That
// publishes the data written before a count rises, and settles the race of a count against a waiter
// who falls asleep: each side writes its own word and then reads the other's.
type header struct {
	*control
	counts []atomic.Uint64 // one for each notification slot, then two for each rank
	cell   lock.Cell       // the epoch lock
}

type control struct {
	// These seldom change, and so come first: the compiler checks a pointer by loading its first byte.
	sleepers   atomic.Uint32 // the goroutines that want a message when a count rises
	generation atomic.Uint32 // rises at each Detach
	mappable   atomic.Uint32 // how many attached regions peers can map
	_          [cacheLine - 12]byte

	stripes [stripeCount]stripe
}

const controlSize = (stripeCount + 1) * cacheLine

var _ [controlSize]byte = [unsafe.Sizeof(control{})]byte{}

func (c *core) countsSize() int { return roundUp(8*(c.slots+2*len(c.peers)), cacheLine) }

func (c *core) headerSize() int { return controlSize + c.countsSize() + lock.Size(len(c.peers), true) }

func (c *core) headerAt(mem []byte, home *peer) header {
	return header{
		control: &datatype.Slice[control](mem)[0],
		counts:  datatype.Slice[atomic.Uint64](mem[controlSize:][:c.countsSize()]),
		cell:    lock.At(mem[controlSize+c.countsSize():], len(c.peers), true, (*waker)(home)),
	}
}

func roundUp[N int | uint64](n, unit N) N { return (n + unit - 1) / unit * unit }

// postsOf and completesOf return the indexes of the counts of a rank's calls that named the owner.
func (c *core) postsOf(rank int) int     { return c.slots + 2*rank }
func (c *core) completesOf(rank int) int { return c.slots + 2*rank + 1 }

// raise adds one to a count in the header of a rank, and wakes that rank if it sleeps.
func (c *core) raise(h *header, rank, count int) {
	c.n.ShowOrder()
	h.counts[count].Add(1)
	switch {
	case h.sleepers.Load() == 0:
	case rank == c.me:
		c.n.Wake(c.event(eventCount, 0))
	default:
		c.g.Post(rank, transport.Header{Kind: kindCounted}, nil, 0)
	}
}

// awaitCounts waits until done, which looks at this rank's counts, says true or fails.
func (c *core) awaitCounts(ctx context.Context, purpose node.Purpose, done func() (bool, error)) error {
	c.waiters.RLock()
	defer c.waiters.RUnlock()
	w, asleep := c.n.Wait(c.event(eventCount, 0), purpose), false
	defer func() {
		if w.End(); asleep {
			c.head.sleepers.Add(^uint32(0))
		}
	}()
	for {
		if err := c.g.Err(); err != nil {
			return err
		}
		if w.Sleepy() && !asleep {
			asleep = true
			c.head.sleepers.Add(1)
		}
		if ok, err := done(); ok || err != nil {
			return err
		}
		if err := w.Pause(ctx); err != nil {
			return err
		}
	}
}

// awaitCount waits until a count that a rank raises has reached n.
func (c *core) awaitCount(what string, rank, count int, n uint64) error {
	if c.head.counts[count].Load() >= n {
		return nil
	}
	return c.awaitCounts(context.Background(), c.purpose(what, rank), func() (bool, error) {
		return c.counted(rank, count, n)
	})
}

// counted reports whether a count has reached n, and fails if it never will.
func (c *core) counted(rank, count int, n uint64) (bool, error) {
	gone := c.g.Gone(rank) // first, as a rank's last message comes before its loss
	if c.head.counts[count].Load() >= n {
		return true, nil
	}
	return false, blame(rank, gone)
}
