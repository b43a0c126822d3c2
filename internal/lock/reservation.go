package lock

import (
	"sync"
	"time"

	"github.com/onesided/onesided/internal/sys"
)

// A Proxied client that keeps coming straight back has its place in the ring reserved while its next
// request travels. Without that, the ranks near the home would have the mutex to themselves. A client
// that does not come back gives the reservation up, so the home's own limit is only for one that has
// lost its core or its connection.
const (
	onTime          = 100 * time.Microsecond // from an unlock to the next request
	reservationTime = 20 * time.Millisecond
	// idleCheck is how often the client looks whether it has a reservation to give up.
	idleCheck = time.Millisecond
	// A client that is late keeps its reservation once for every eight requests that were on time,
	// since it has more likely stalled than changed its ways.
	lateCost   = 8
	mostCredit = 8 * lateCost
)

type reservation struct {
	mu       sync.Mutex
	unlocked time.Duration // when the last unlock returned
	earned   bool          // the last request was on time, or was paid for
	credit   int
	kept     bool // the home may be keeping it, and no request has come since
	watched  bool // the timer is set
	timer    *time.Timer
}

// requested comes before a request for the mutex.
func (r *reservation) requested() {
	if r == nil {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.kept = false; r.unlocked != 0 && sys.Now()-r.unlocked < onTime {
		r.earned, r.credit = true, min(r.credit+1, mostCredit)
	} else {
		r.earned, r.credit = r.credit >= lateCost, max(r.credit-lateCost, 0)
	}
}

// wanted returns how long the home is to keep a reservation after this hold.
func (r *reservation) wanted() time.Duration {
	if r.earned { // only the goroutine that has acquired the client changes it
		return reservationTime
	}
	return 0
}

// released comes after an unlock.
func (c *Client) released(kept bool) {
	r := c.reservation
	r.mu.Lock()
	defer r.mu.Unlock()
	r.unlocked, r.earned, r.kept = sys.Now(), false, kept
	if kept && !r.watched {
		if r.watched = true; r.timer == nil {
			r.timer = time.AfterFunc(idleCheck, c.checkIdle)
		} else {
			r.timer.Reset(idleCheck)
		}
	}
}

func (c *Client) checkIdle() {
	r := c.reservation
	r.mu.Lock()
	defer r.mu.Unlock()
	switch r.watched = false; {
	case !r.kept:
	case sys.Now()-r.unlocked < idleCheck:
		r.watched = true
		r.timer.Reset(idleCheck)
	default:
		r.kept = false
		c.post(verbUnreserve, Write)
	}
}
