package progress

import (
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/onesided/onesided/internal/sys"
)

// StallPeriod is how long a goroutine sleeps before its wait counts as stalled.
const StallPeriod = 200 * time.Millisecond

// watch sets the timer of OnStall. The caller holds mu.
func (e *Engine) watch() {
	if e.watching = true; e.watchdog != nil {
		e.watchdog.Reset(StallPeriod)
		return
	}
	e.watchdog = time.AfterFunc(StallPeriod, func() {
		if e.OnStall == nil || !e.AddWorker() {
			return
		}
		defer e.WorkerDone()
		e.OnStall()
		e.mu.Lock()
		defer e.mu.Unlock()
		if e.watching = false; len(e.sleepers) > 0 || e.expected > 0 {
			e.watch()
		}
	})
}

// each calls f with every sleeper, under the lock.
func (e *Engine) each(f func(*sleeper)) {
	e.mu.Lock()
	defer e.mu.Unlock()
	for _, s := range e.sleepers {
		for ; s != nil; s = s.next {
			f(s)
		}
	}
}

// Sleepers returns the goroutines that sleep.
func (e *Engine) Sleepers() (all []Sleeper) {
	e.each(func(s *sleeper) { all = append(all, s.Sleeper) })
	return all
}

// Requests returns the number of pending requests whose channel the program has asked for.
func (e *Engine) Requests() int {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.expected - int(e.sleeping.Load())
}

// TakeStalled returns the sleepers that have stalled since the last call.
func (e *Engine) TakeStalled() (stalled []Sleeper) {
	before := sys.Now() - StallPeriod
	e.each(func(s *sleeper) {
		if !s.stalled && s.Since <= before {
			s.stalled, stalled = true, append(stalled, s.Sleeper)
		}
	})
	return stalled
}

// Version returns a number that rises whenever a sleep begins, is woken or ends.
func (e *Engine) Version() uint64 {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.version
}

// Interrupt gives an error to all who have slept since before some sys.Now.
func (e *Engine) Interrupt(before time.Duration, err error) {
	e.each(func(s *sleeper) {
		if s.Since < before {
			s.failure.Store(&err)
			e.rouse(s)
		}
	})
}

// Timed says that a timer of the library may end some rank's wait, until some sys.Now.
func (e *Engine) Timed(until time.Duration) {
	for old := e.timedUntil.Load(); old < int64(until) && !e.timedUntil.CompareAndSwap(old, int64(until)); {
		old = e.timedUntil.Load()
	}
}

// TimedUntil returns the latest time that Timed was given.
func (e *Engine) TimedUntil() time.Duration { return time.Duration(e.timedUntil.Load()) }

// Waits describes what this rank's goroutines sleep for, one line each.
func (e *Engine) Waits() (lines []string) {
	waits := e.Sleepers()
	// Each detail is asked for once, and all at the same time: an answer may wait for a stopped rank.
	details := map[Detailer]func() string{}
	for _, w := range waits {
		if d := w.Detail; d != nil && details[d] == nil {
			details[d] = sync.OnceValue(d.Detail)
			go details[d]()
		}
	}
	for _, w := range waits {
		line := "waits for " + w.What
		if w.Peer >= 0 {
			line += fmt.Sprintf(" (world rank %d)", w.Peer)
		}
		if w.Detail != nil {
			line += ": " + details[w.Detail]()
		}
		lines = append(lines, fmt.Sprintf("%s, since %v", line, (sys.Now()-w.Since).Round(time.Millisecond)))
	}
	if requests := e.Requests(); requests > 0 {
		lines = append(lines, fmt.Sprintf("waits for requests: %d", requests))
	}
	slices.Sort(lines)
	return lines
}
