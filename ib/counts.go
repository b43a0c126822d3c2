//go:build ib

package ib

import (
	"sync/atomic"

	"github.com/onesided/onesided/internal/transport"
)

type counts struct {
	pairs, posts, work, signalled, inline atomic.Uint64
	roundTrips, atomics                   atomic.Uint64
	bounced, direct                       atomic.Uint64
	short, medium, long, credits          atomic.Uint64
	creditStalls, queueStalls             atomic.Uint64
	hits, misses, evictions               atomic.Uint64
}

// Counters returns the counts that docs/infiniband.md describes.
func (e *endpoint) Counters() []transport.Counter {
	c := &e.counts
	return []transport.Counter{
		{Name: "queue pairs", Value: c.pairs.Load()},
		{Name: "post calls", Value: c.posts.Load()},
		{Name: "work requests", Value: c.work.Load()},
		{Name: "signalled requests", Value: c.signalled.Load()},
		{Name: "inline requests", Value: c.inline.Load()},
		{Name: "round trips", Value: c.roundTrips.Load()},
		{Name: "atomics", Value: c.atomics.Load()},
		{Name: "bounced bytes", Value: c.bounced.Load()},
		{Name: "zero-copy bytes", Value: c.direct.Load()},
		{Name: "short messages", Value: c.short.Load()},
		{Name: "medium messages", Value: c.medium.Load()},
		{Name: "long messages", Value: c.long.Load()},
		{Name: "credit messages", Value: c.credits.Load()},
		{Name: "credit stalls", Value: c.creditStalls.Load()},
		{Name: "queue stalls", Value: c.queueStalls.Load()},
		{Name: "cache hits", Value: c.hits.Load()},
		{Name: "cache misses", Value: c.misses.Load()},
		{Name: "cache evictions", Value: c.evictions.Load()},
	}
}
