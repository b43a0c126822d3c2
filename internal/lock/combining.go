package lock

import (
	"sync"
	"sync/atomic"
)

// A CombiningLock lets a home take steps for other ranks, one at a time. A step may wake another waiter
// that the home acts for, so such steps are queued, and taken by whoever unlocks.
type CombiningLock[K any] struct {
	// Step takes the next step of a waiter, if it still is one. It runs under the lock.
	Step func(waiter K)

	mu      sync.Mutex
	pending atomic.Bool

	queueMu      sync.Mutex
	queue, spare []K
}

// Lock takes the lock.
func (d *CombiningLock[K]) Lock() { d.mu.Lock() }

// Unlock takes the queued steps, and releases the lock.
func (d *CombiningLock[K]) Unlock() {
	for {
		for d.pending.Load() {
			d.queueMu.Lock()
			d.queue, d.spare = d.spare[:0], d.queue
			d.pending.Store(false)
			d.queueMu.Unlock()
			for _, waiter := range d.spare {
				d.Step(waiter)
			}
		}
		d.mu.Unlock()
		if !d.pending.Load() || !d.mu.TryLock() {
			return
		}
	}
}

// Schedule has Step run for a waiter, now or at the next Unlock. The caller may hold the lock.
func (d *CombiningLock[K]) Schedule(waiter K) {
	d.queueMu.Lock()
	d.queue = append(d.queue, waiter)
	d.pending.Store(true)
	d.queueMu.Unlock()
	if d.mu.TryLock() {
		d.Unlock()
	}
}
