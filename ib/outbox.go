//go:build ib

package ib

import (
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/onesided/onesided/ib/internal/verbs"
	"github.com/onesided/onesided/internal/sys"
)

const (
	// spinTime is how long a goroutine polls a completion queue before it sleeps.
	spinTime = 50 * time.Microsecond
	// restTime is how long the send queue stays unarmed after an event that no sleeper needed. Waiters
	// that poll then cause few interrupts, and a failure is still seen soon.
	restTime = 10 * time.Millisecond
)

// outbox is the completion queue of all send queues. It never waits for the layer above, so a
// Receiver's methods may use a Remote.
type outbox struct {
	reaping  sync.Mutex
	queue    *verbs.Queue
	reaped   [verbs.Batch]verbs.Completion
	sleepers atomic.Int32
	wakeup   chan struct{}
}

func (o *outbox) detach() {
	o.reaping.Lock()
	defer o.reaping.Unlock()
	o.queue = nil
}

// reap takes one batch of completions, and reports whether there was any. The caller holds
// outbox.reaping.
func (e *endpoint) reap() bool {
	o := &e.outbox
	if o.queue == nil {
		return false
	}
	reaped := e.poll(o.queue, &o.reaped)
	for _, c := range reaped {
		index := int(c.ID >> 32)
		if l := &e.links[index/maxPairs]; c.Status != verbs.OK {
			l.failed(c.Status)
		} else if l.isUp.Load() {
			l.queuePairs[index%maxPairs].complete(uint32(c.ID))
		} else {
			l.noteOutcome(c.Status)
		}
	}
	return len(reaped) > 0
}

func (e *endpoint) tryReap() bool {
	if !e.outbox.reaping.TryLock() {
		return false
	}
	defer e.outbox.reaping.Unlock()
	return e.reap()
}

func (e *endpoint) reapAll() {
	e.outbox.reaping.Lock()
	defer e.outbox.reaping.Unlock()
	for e.reap() {
	}
}

func (e *endpoint) reapInBackground() {
	o := &e.outbox
	rest := time.NewTimer(restTime)
	defer rest.Stop()
	for {
		o.queue.Arm()
		e.reapAll()
		if !o.queue.Wait() {
			return
		}
		e.reapAll()
		if o.sleepers.Load() == 0 {
			rest.Reset(restTime)
			select {
			case <-o.wakeup:
			case <-rest.C:
			case <-e.stop:
				return
			}
		}
	}
}

// waiter paces one wait for a queue pair's completions.
type waiter struct{ since time.Duration }

// pause lets go of the queue pair's lock for a while. The caller then looks at its condition again.
func (w *waiter) pause(qp *queuePair) {
	e := qp.link.e
	now := sys.Now()
	if w.since == 0 {
		w.since = now
	}
	if now-w.since > spinTime {
		e.outbox.sleepers.Add(1)
		signal(e.outbox.wakeup)
		qp.changed.Wait()
		e.outbox.sleepers.Add(-1)
		return
	}
	qp.mu.Unlock()
	if !e.tryReap() && e.cfg.Crowded {
		runtime.Gosched()
	}
	qp.mu.Lock()
}
