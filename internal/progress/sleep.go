package progress

import (
	"context"
	"runtime"

	"github.com/onesided/onesided/internal/sys"
)

func (e *Engine) addSleeper(ctx context.Context, key Key, purpose Purpose, passive bool) *sleeper {
	s := spareSleepers.Get().(*sleeper)
	_, bounded := ctx.Deadline()
	s.Sleeper, s.passive = Sleeper{key, purpose, sys.Now(), bounded, ctx.Done() != nil}, passive
	e.mu.Lock()
	defer e.mu.Unlock()
	if s.next = e.sleepers[key]; s.next != nil {
		s.next.prev = s
	}
	if e.sleepers == nil {
		e.sleepers = map[Key]*sleeper{}
	}
	e.sleepers[key] = s
	if e.version++; !passive {
		e.sleeping.Add(1)
		e.expect(1)
	}
	if !e.watching {
		e.watch()
	}
	return s
}

func (e *Engine) removeSleeper(s *sleeper) {
	key := s.Key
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
	if e.version++; !s.passive {
		e.sleeping.Add(-1)
		e.expect(-1)
	}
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
	} else if !e.watching {
		e.watch()
	}
	e.version++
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
		if !s.passive {
			e.rouse(s)
		}
	}
}

func (e *Engine) rouse(s *sleeper) {
	e.version++
	select {
	case s.wakeup <- struct{}{}:
		e.woke.Store(true)
	default:
	}
}

// Block lists a goroutine among the sleepers while it runs wait, which must also return once interrupt
// has a value. Its error is that of Interrupt. Nothing else in wait may block.
func (e *Engine) Block(ctx context.Context, key Key, purpose Purpose, wait func(interrupt <-chan struct{})) error {
	s := e.addSleeper(ctx, key, purpose, true)
	defer e.removeSleeper(s)
	wait(s.wakeup)
	return s.takeFailure()
}

// Await implements request.Driver.
func (e *Engine) Await(ctx context.Context, wait func(interrupt <-chan struct{})) error {
	return e.Block(ctx, Key{}, Purpose{What: "a request", Peer: -1}, wait)
}

// RunWoken runs the goroutines that a delivery has woken, here and now. It must not do so idly, as the
// scheduler then wakes another thread, which takes a core from some rank.
func (e *Engine) RunWoken() {
	if e.woke.Load() && e.woke.Swap(false) {
		runtime.Gosched()
	}
}
