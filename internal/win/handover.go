package win

import (
	"context"

	"github.com/onesided/onesided/internal/sys"
)

// A mutex's Unlock completes the operations of passive epochs. It must not wait for an epoch lock, whose
// holder may be waiting for that very mutex. So a target says when it cannot grant one at once, and the
// operations behind such a lock are left alone.

// markIncomplete comes with each operation that does not join an open batch. The caller holds mu.
func (l *link) markIncomplete() {
	if !l.incomplete && l.access()&epochPassive != 0 && l.broken.Load() == nil {
		l.incomplete = true
		l.w.n.Incomplete.Set(l, true)
	}
}

// forgetIfComplete undoes markIncomplete, unless something is under way. The caller holds mu.
func (l *link) forgetIfComplete() bool {
	complete := l.broken.Load() != nil ||
		l.buffer == nil && !l.unasked && l.answered.Load() >= l.asked.Load() && l.flushed.Load() >= l.moved.Load()
	if complete && l.incomplete {
		l.incomplete = false
		l.w.n.Incomplete.Set(l, false)
	}
	return complete
}

func (l *link) awaitsLock() bool { return l.queued.Load() > l.answered.Load() }

// Complete implements node.Completer. Errors are left for the window's own flush.
func (l *link) Complete(wait bool) {
	if wait {
		_ = l.flushRDMA()
	}
	for last := false; !last; {
		for backoff := (sys.Backoff{}); !l.mu.TryLock(); backoff.Pause() { // its holder may be waiting for the lock
			if !wait || l.awaitsLock() {
				return
			}
		}
		if l.forgetIfComplete() {
			l.mu.Unlock()
			return
		}
		var number uint64
		number, last = l.askToComplete()
		if l.mu.Unlock(); !wait || !l.awaitUnlessQueued(number) {
			return
		}
	}
	if l.mu.TryLock() {
		l.forgetIfComplete()
		l.mu.Unlock()
	}
}

// askToComplete returns the next reply to wait for, and whether that shows all complete. The caller holds mu.
func (l *link) askToComplete() (number uint64, last bool) {
	switch {
	case l.answered.Load() < l.grant:
		return l.grant, false
	case l.w.g.Err() != nil: // Leave completes them, and then breaks the link
		return ^uint64(0), true
	case l.buffer != nil || l.unasked && l.lazyLock.Load() == 0:
		if err := l.push(flagAsk); err != nil {
			l.keepFault(err)
			return ^uint64(0), true
		}
	}
	return l.asked.Load(), true
}

// awaitUnlessQueued waits for a reply, or until the link is broken. It reports false if a lock is in the way.
func (l *link) awaitUnlessQueued(number uint64) bool {
	wait := l.w.g.Wait(eventReply+uint64(l.rank), "a window's reply, in a mutex's Unlock", l.rank, nil)
	defer wait.End()
	for l.answered.Load() < number && l.broken.Load() == nil {
		if l.awaitsLock() {
			return false
		}
		_ = wait.Pause(context.Background()) // the target needs no call to answer
	}
	return true
}
