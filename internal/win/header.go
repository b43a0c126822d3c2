package win

import (
	"context"
	"sync/atomic"

	"github.com/onesided/onesided/internal/datatype"
	"github.com/onesided/onesided/internal/group"
	"github.com/onesided/onesided/internal/lock"
	"github.com/onesided/onesided/internal/transport"
)

const cacheLine = 64

// A header is the shared words of one rank's part. Only that rank, and ranks of its architecture on
// its host, touch them; it acts for the others.
//
// Ordering: every access is a sequentially consistent atomic. That publishes the data written before
// a count rises.
type header struct {
	*control
	counts     []atomic.Uint64 // one for each notification slot, then two for each rank
	lockMemory []byte
	cell       lock.Cell // the epoch lock, in that memory
}

type control struct {
	generation atomic.Uint32 // rises at each Detach
	mappable   atomic.Uint32 // how many attached regions peers can map
	// watched says that WaitUntil sleeps for bytes between these offsets. It is cleared as the bit wanted is.
	watched   atomic.Uint32
	_         uint32
	low, high atomic.Uint64
}

// wanted is a bit of a count: somebody sleeps until it rises. Whoever raises the count clears the bit
// and sends one wake-up, so a sleeper that is slow to wake gets no more.
const wanted = 1 << 63

func (w *Window) countsSize() int { return roundUp(8*(w.slots+2*len(w.endpoints)), cacheLine) }

func (w *Window) headerSize() int {
	return cacheLine + w.countsSize() + lock.Size(len(w.endpoints), true)
}

func (w *Window) headerAt(mem []byte, home int) header {
	cell := mem[cacheLine+w.countsSize():]
	return header{
		control:    &datatype.Slice[control](mem)[0],
		counts:     datatype.Slice[atomic.Uint64](mem[cacheLine:][:w.countsSize()]),
		lockMemory: cell,
		cell:       lock.At(cell, len(w.endpoints), true, &w.Locks, lock.ID{Home: uint32(home)}),
	}
}

func roundUp[N int | uint64](n, unit N) N { return (n + unit - 1) / unit * unit }

// postsOf and completesOf return the indexes of the counts of a rank's calls that named the owner.
func (w *Window) postsOf(rank int) int     { return w.slots + 2*rank }
func (w *Window) completesOf(rank int) int { return w.slots + 2*rank + 1 }

// raise adds one to a count in the header of a rank, and wakes that rank if it sleeps.
func (w *Window) raise(h *header, rank, index int) {
	w.n.Order.Atomic()
	switch count := &h.counts[index]; {
	case count.Add(1)&wanted == 0 || count.And(wanted-1)&wanted == 0:
	case rank == w.me:
		w.wakeCount(index)
	default:
		w.g.PostOnce(rank, transport.Header{Kind: kindCounted, B: uint32(index)})
	}
}

func (w *Window) wakeCount(index int) {
	if w.g.Wake(eventCount + uint64(index)); index < w.slots {
		w.g.Wake(eventAnySlot)
	}
}

func (w *Window) count(index int) uint64 { return w.head.counts[index].Load() &^ wanted }

// awaitRise waits until done, which looks at one of this rank's counts, says true or fails. rank is
// the one that is to raise it, or -1.
func (w *Window) awaitRise(ctx context.Context, what string, rank, index int, done func() (bool, error)) error {
	wait := w.g.Wait(eventCount+uint64(index), what, rank, nil)
	defer wait.End()
	for {
		if err := w.g.Err(); err != nil {
			return err
		}
		if wait.Sleepy() {
			w.head.counts[index].Or(wanted)
		}
		if ok, err := done(); ok || err != nil {
			return err
		}
		if err := wait.Pause(ctx); err != nil {
			return err
		}
	}
}

// awaitCount waits until a count that a rank raises has reached n.
func (w *Window) awaitCount(what string, rank, index int, n uint64) error {
	if w.count(index) >= n {
		return nil
	}
	return w.awaitRise(context.Background(), what, rank, index, func() (bool, error) { return w.counted(rank, index, n) })
}

// counted reports whether a count has reached n, and fails if it never will.
func (w *Window) counted(rank, index int, n uint64) (bool, error) {
	gone := w.g.Absent(rank) // first, as a rank's last message comes before its loss
	if w.count(index) >= n {
		return true, nil
	}
	return false, group.Blame(rank, gone)
}
