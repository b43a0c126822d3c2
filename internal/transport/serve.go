package transport

import (
	"time"

	"github.com/onesided/onesided/internal/sys"
)

// Source is the receiving side of a transport, as [Serve] drives it.
type Source interface {
	// Sleep blocks until a message may have arrived while nobody busy-polls. It reports false once
	// the transport is closed.
	Sleep() bool
	// Drain delivers what has arrived, and reports whether there was anything.
	Drain() bool
	// BusyPolled reports whether another goroutine has taken over the polling.
	BusyPolled() bool
	// Idle passes a moment between two calls of Drain that found nothing.
	Idle()
}

// Serve is the progress loop of a transport's own goroutine. It delivers messages while no other
// goroutine polls, and returns when the transport closes.
//
// After a message it keeps polling for a time that grows with how long it has been busy. A stream
// thus outlasts its gaps, and a lone message costs little. On a crowded host it sleeps at once.
func Serve(cfg *Config, s Source) {
	const shortestPoll, mostExtra = 30 * time.Microsecond, 250 * time.Microsecond
	for s.Sleep() {
		cfg.Woken.Call()
		for first, last := sys.Now(), time.Duration(0); !s.BusyPolled(); {
			if s.Drain() {
				cfg.Served.Call()
				last = sys.Now()
			} else if cfg.Crowded || last == 0 || sys.Now()-last > shortestPoll+min(last-first, mostExtra) {
				break
			} else {
				s.Idle()
			}
		}
	}
}

// Await waits for a channel for as long as the mode of a Send allows, and reports whether it is ready.
func Await(ready <-chan struct{}, mode Mode) bool {
	var expired <-chan time.Time
	select {
	case <-ready:
		return true
	default:
		if mode&Wait == 0 {
			return false
		} else if mode&Briefly != 0 {
			expired = time.After(Moment)
		}
	}
	select {
	case <-ready:
		return true
	case <-expired:
		return false
	}
}
