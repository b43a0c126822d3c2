package transport

import (
	"math"
	"sync"
	"sync/atomic"
	"time"
)

// A ticker calls a function once in each period, even while thousands of goroutines wait for a processor.
// Calls may overlap, and periods that are missed are dropped.
//
// A goroutine that a timer starts runs next on its processor. But if another is woken just after it, or if
// it is preempted, it waits behind all that can run, and that may take longer than the timeout. So no tick
// depends on the one before it: each is a new goroutine, and sets a timer for each of the periods that follow.
type ticker struct {
	period time.Duration
	tick   func()
	start  time.Time
	timers [beatsPerTimeout]*time.Timer
	last   atomic.Int64 // the number of the last period that had its call
	active sync.RWMutex // each tick read-locks it, and stop locks it for good
}

func startTicker(period time.Duration, tick func()) *ticker {
	t := &ticker{period: period, tick: tick, start: time.Now()}
	for i := range t.timers {
		t.timers[i] = time.AfterFunc(math.MaxInt64, t.fire)
	}
	t.setTimers()
	return t
}

func (t *ticker) setTimers() {
	next := t.period - time.Since(t.start)%t.period
	for i, timer := range &t.timers {
		timer.Reset(next + time.Duration(i)*t.period)
	}
}

func (t *ticker) fire() {
	if !t.active.TryRLock() {
		return
	}
	defer t.active.RUnlock()
	t.setTimers()
	if last, now := t.last.Load(), int64(time.Since(t.start)/t.period); now > last && t.last.CompareAndSwap(last, now) {
		t.tick()
	}
}

// stop returns once no call runs, and none will.
func (t *ticker) stop() {
	t.active.Lock()
	for _, timer := range &t.timers {
		timer.Stop()
	}
}
