package node

import (
	"math/bits"
	"sync/atomic"
	"time"
)

// A Way is how a long transfer moves between two processes of one host.
//
// Between cores that share a cache, the two copies through an inbox overlap, and take half as long as the
// kernel's one. Between others they take twice as long. A virtual machine cannot tell which it has, and that
// may change; nor is it known whether the peer has time to help. So each way is timed.
type Way uint8

// The ways.
const (
	Across   Way = iota // the kernel copies for this rank
	Streamed            // through the inbox
	Halved              // the kernel copies one half for each of the two ranks
)

// A Timing is what each way has lately cost, for one peer and one range of sizes.
type Timing struct {
	count atomic.Uint32
	cost  [Halved + 1]atomic.Uint32 // nanoseconds for 64 KiB
}

// Timings has a Timing for each factor of 4 in size.
type Timings [6]Timing

// For returns the timing of a size.
func (t *Timings) For(size int) *Timing { return &t[min(bits.Len(uint(size>>16))/2, len(t)-1)] }

// Choose returns the cheapest way up to last. Now and then it returns another, and so it does at first.
func (t *Timing) Choose(last Way) (way Way) {
	const period, trial = 256, 2 // the first of a trial finds the data in the wrong cache
	least, n, ways := t.cost[Across].Load(), t.count.Add(1)-1, uint32(last+1)
	for other := Streamed; other <= last; other++ {
		if cost := t.cost[other].Load(); cost < least {
			way, least = other, cost
		}
	}
	switch {
	case n < trial*ways:
		return Way(n / trial)
	case n%period < trial:
		return (way + 1 + Way(n/period%uint32(last))) % (last + 1)
	}
	return way
}

// Record believes a low cost at once, and a high one slowly: a rank may have lost its core meanwhile.
func (t *Timing) Record(way Way, size int, took time.Duration) {
	cost, old := uint32(min(min(took, time.Minute)<<16/time.Duration(size), time.Second)), t.cost[way].Load()
	if old != 0 {
		cost = min(cost, old+old/8+1)
	}
	t.cost[way].Store(cost)
}
