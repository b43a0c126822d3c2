package progress

import (
	"sync/atomic"
	"time"
)

// A futex wait sleeps in the kernel alone, so one system call ends it. It keeps a thread and its P,
// and cannot see a context end. So a rank has one at a time, and a short one.
const (
	longestFutexWait = 5 * time.Millisecond // more than a scheduler tick, which makes its timer cheap
	futexRivals      = 4                    // for each core; with fewer, it is quicker that all yield
)

// FutexBeyond returns how many ranks must come before a waiter, for a futex wait to pay. It is 0 if
// that never does.
func (e *Engine) FutexBeyond() int {
	if e.InProcess || e.Network != nil || e.Rivals <= futexRivals*e.Cores {
		return 0
	}
	return futexRivals * e.Cores
}

// FutexWait is Pause for a wait that will not end at once. It returns early on a message, a Wake or
// WakeAll, and at once if news is no longer what the caller has seen.
func (w *Waiter) FutexWait(news *atomic.Uint32, seen uint32) {
	if e := w.e; w.lead() {
		e.futexWaiting.Store(true)
		e.Shared.FutexWait(longestFutexWait, news, seen)
		e.futexWaiting.Store(false)
		e.Poll()
	}
}

func (e *Engine) futexWake() {
	if e.futexWaiting.Load() {
		e.Shared.FutexWake()
	}
}
