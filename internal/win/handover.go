package win

import (
	"context"
	"sync/atomic"

	"github.com/onesided/onesided/internal/transport"
)

// A mutex's Unlock completes the operations of passive epochs. It must not wait for an epoch lock, whose
// holder may be waiting for that very mutex. So a target says when it cannot grant one at once. If a probe
// shows that it still cannot, the operations behind that lock are left alone.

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
	if !wait {
		if l.mu.TryLock() {
			l.askToComplete()
		}
		return
	}
	_ = l.flushRDMA()
	for last := false; !last; {
		var number uint64
		if l.mu.TryLock() {
			number, last = l.askToComplete()
		} else if number, last = l.askInTurn(); number == 0 {
			return
		}
		if l.answered.Load() < number && !l.awaitUnlessQueued(func() bool { return l.answered.Load() >= number }) {
			return
		}
	}
	if l.mu.TryLock() {
		l.forgetIfComplete()
		l.mu.Unlock()
	}
}

// askInTurn is askToComplete while another goroutine holds mu, and may be waiting for the epoch lock. It returns
// 0 if there is nothing to wait for.
func (l *link) askInTurn() (number uint64, last bool) {
	var answer struct {
		number uint64
		last   bool
		ready  atomic.Bool
	}
	ask := func() {
		l.mu.Lock()
		answer.number, answer.last = l.askToComplete()
		answer.ready.Store(true)
		l.w.g.Wake(eventReply + uint64(l.rank))
	}
	if !l.awaitUnlessQueued(func() bool { return !l.awaitsLock() }) || !l.w.n.Progress.Go(ask) || !l.awaitUnlessQueued(answer.ready.Load) {
		return 0, true
	}
	return answer.number, answer.last
}

// askToComplete returns the next reply to wait for, and whether that shows all complete. It unlocks mu.
func (l *link) askToComplete() (number uint64, last bool) {
	defer l.mu.Unlock()
	switch {
	case l.forgetIfComplete():
		return 0, true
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

// awaitUnlessQueued waits until done says true. It reports false if the link is broken, or a lock is in the way.
func (l *link) awaitUnlessQueued(done func() bool) bool {
	wait := l.w.g.Wait(eventReply+uint64(l.rank), "a window's reply, in a mutex's Unlock", l.rank, nil)
	defer wait.End()
	var probe, about uint64
	for !done() {
		if l.broken.Load() != nil || probe != 0 && l.stillQueued.Load() >= probe {
			return false
		}
		if queued := l.queued.Load(); queued != about && l.awaitsLock() { // the grant may be on its way
			about, probe = queued, l.probes.Add(1)
			l.w.g.Post(l.rank, transport.Header{Kind: kindProbe, X: probe}, nil, 0)
		}
		_ = wait.Pause(context.Background()) // the target needs no call to answer
	}
	return true
}

func (l *link) onQueued(h *transport.Header) {
	l.queued.Store(h.Y)
	l.stillQueued.Store(max(l.stillQueued.Load(), h.X))
	l.w.g.Wake(eventReply + uint64(l.rank))
}

// tellIfQueued tells an origin that its batch waits for the lock, in answer to a probe or to none.
func (s *server) tellIfQueued(o *origin, probe uint64) {
	if o.batch != nil {
		s.w.g.Post(o.rank, transport.Header{Kind: kindQueued, X: probe, Y: o.head.Y}, nil, transport.Quiet)
	}
}
