package transport

import (
	"math"
	"slices"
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
// The tickers of one process would still take each other's place, so each tick starts another that is overdue.
type ticker struct {
	period time.Duration
	tick   func(*ticker)
	start  time.Time
	timers [beatsPerTimeout]*time.Timer
	last   atomic.Int64 // the number of the last period that had its call
	active sync.RWMutex // each tick read-locks it, and stop locks it for good
}

// tickers lists those that run. Writers hold tickersMu and replace the list, so that a tick waits for no lock.
var (
	tickers   atomic.Pointer[[]*ticker]
	tickersMu sync.Mutex
)

func changeTickers(change func([]*ticker) []*ticker) {
	tickersMu.Lock()
	defer tickersMu.Unlock()
	var list []*ticker
	if old := tickers.Load(); old != nil {
		list = slices.Clone(*old)
	}
	tickers.Store(new(change(list)))
}

func startTicker(period time.Duration, tick func(*ticker)) *ticker {
	t := &ticker{period: period, tick: tick, start: time.Now()}
	for i := range t.timers {
		t.timers[i] = time.AfterFunc(math.MaxInt64, t.fire)
	}
	changeTickers(func(list []*ticker) []*ticker { return append(list, t) })
	t.setTimers()
	return t
}

func (t *ticker) setTimers() {
	next := t.period - time.Since(t.start)%t.period
	for i, timer := range &t.timers {
		timer.Reset(next + time.Duration(i)*t.period)
	}
}

// now returns the number of the current period.
func (t *ticker) now() int64 { return int64(time.Since(t.start) / t.period) }

func (t *ticker) fire() {
	if !t.active.TryRLock() {
		return
	}
	defer t.active.RUnlock()
	t.setTimers()
	last, now := t.last.Load(), t.now()
	isFirst := now > last && t.last.CompareAndSwap(last, now)
	for _, other := range *tickers.Load() {
		if other != t && other.now() > other.last.Load() {
			go other.fire() // it runs next, as soon as this goroutine ends or is preempted
			break
		}
	}
	if isFirst {
		t.tick(t)
	}
}

// stop returns once no call runs, and none will.
func (t *ticker) stop() {
	changeTickers(func(list []*ticker) []*ticker {
		return slices.DeleteFunc(list, func(other *ticker) bool { return other == t })
	})
	t.active.Lock()
	for _, timer := range &t.timers {
		timer.Stop()
	}
}
