package progress

import (
	"fmt"
	"runtime"
	"slices"
	"sync"
	"time"

	"github.com/onesided/onesided/internal/sys"
)

func (e *Engine) addSleeper(key Key, purpose Purpose) *sleeper {
	s := spareSleepers.Get().(*sleeper)
	s.purpose, s.since = purpose, sys.Now()
	e.mu.Lock()
	defer e.mu.Unlock()
	if s.next = e.sleepers[key]; s.next != nil {
		s.next.prev = s
	}
	if e.sleepers == nil {
		e.sleepers = map[Key]*sleeper{}
	}
	e.sleepers[key] = s
	e.sleeping.Add(1)
	e.expect(1)
	return s
}

func (e *Engine) removeSleeper(key Key, s *sleeper) {
	e.mu.Lock()
	switch {
	case s.prev != nil:
		s.prev.next = s.next
	case s.next != nil:
		e.sleepers[key] = s.next
	default:
		delete(e.sleepers, key)
	}
	if s.next != nil {
		s.next.prev = s.prev
	}
	e.sleeping.Add(-1)
	e.expect(-1)
	e.mu.Unlock()
	select {
	case <-s.wakeup:
	default:
	}
	*s = sleeper{wakeup: s.wakeup}
	spareSleepers.Put(s)
}

// Expect implements request.Driver.
func (e *Engine) Expect(delta int) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.expect(delta); delta < 0 {
		e.woke.Store(true)
	}
}

func (e *Engine) expect(delta int) {
	before := e.expected > 0
	e.expected += delta
	if now := e.expected > 0; now != before {
		e.Shared.Expect(now)
		for _, l := range e.Network {
			l.Expect(now)
		}
	}
}

// Wake ends the sleep of those who wait for an event.
func (e *Engine) Wake(key Key) {
	if e.sleeping.Load() != 0 || e.futexWaiting.Load() {
		e.wake(key)
	}
}

func (e *Engine) wake(key Key) {
	e.futexWake()
	e.mu.Lock()
	defer e.mu.Unlock()
	e.signal(e.sleepers[key])
}

// WakeAll makes every waiter look at its condition again.
func (e *Engine) WakeAll() { e.wakeIf(func(Key) bool { return true }) }

// WakeObject is WakeAll for the waiters of one object, and for those of the rank's own events, who
// may be waiting on its behalf.
func (e *Engine) WakeObject(id uint32) {
	e.wakeIf(func(key Key) bool { return key.Object == id || key.Object <= RankObject })
}

func (e *Engine) wakeIf(wanted func(Key) bool) {
	e.futexWake()
	e.mu.Lock()
	defer e.mu.Unlock()
	for key, s := range e.sleepers {
		if wanted(key) {
			e.signal(s)
		}
	}
}

func (e *Engine) signal(s *sleeper) {
	for ; s != nil; s = s.next {
		select {
		case s.wakeup <- struct{}{}:
			e.woke.Store(true)
		default:
		}
	}
}

// RunWoken runs the goroutines that a delivery has woken, here and now. It must not do so idly, as the
// scheduler then wakes another thread, which takes a core from some rank.
func (e *Engine) RunWoken() {
	if e.woke.Load() && e.woke.Swap(false) {
		runtime.Gosched()
	}
}

// Waits describes what this rank's goroutines sleep for, one line each.
func (e *Engine) Waits() (lines []string) {
	var waits []sleeper
	e.mu.Lock()
	for _, s := range e.sleepers {
		for ; s != nil; s = s.next {
			waits = append(waits, *s)
		}
	}
	requests := e.expected - len(waits)
	e.mu.Unlock()
	// Each detail is asked for once, and all at the same time: an answer may wait for a stopped rank.
	details := map[Detailer]func() string{}
	for _, w := range waits {
		if d := w.purpose.Detail; d != nil && details[d] == nil {
			details[d] = sync.OnceValue(d.Detail)
			go details[d]()
		}
	}
	for _, w := range waits {
		line := "waits for " + w.purpose.What
		if w.purpose.Peer >= 0 {
			line += fmt.Sprintf(" (world rank %d)", w.purpose.Peer)
		}
		if w.purpose.Detail != nil {
			line += ": " + details[w.purpose.Detail]()
		}
		lines = append(lines, fmt.Sprintf("%s, since %v", line, (sys.Now()-w.since).Round(time.Millisecond)))
	}
	if requests > 0 {
		lines = append(lines, fmt.Sprintf("waits for requests: %d", requests))
	}
	slices.Sort(lines)
	return lines
}
