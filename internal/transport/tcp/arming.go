package tcp

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/onesided/onesided/internal/sys"
)

// A rank that waits again and again, as in a loop of collectives, gets many of its messages between
// two waits. Waking the background goroutine for those costs several round trips. So after a run of
// short gaps the poller stays disarmed for a lease, which later waits renew before it ends. It grows
// with the run, since each renewal is a system call; a gap is short if it is under half of it.
const (
	shortestLease = 250 * time.Microsecond
	longestLease  = 2 * time.Millisecond
	shortGaps     = 4
)

// arming decides whether an arrival wakes the background goroutine.
type arming struct {
	armMu       sync.Mutex
	busyPollers int
	forced      int         // reasons to read in the background whoever busy-polls
	expected    bool        // somebody sleeps
	disarmed    atomic.Bool // written under armMu
	closed      bool
	due         atomic.Int64 // when a long send next polls

	began  time.Duration // when the run of short gaps did
	left   time.Duration // when a busy-poller last left
	gaps   int           // the short ones in a row, up to shortGaps
	leased bool
	until  time.Duration // the timer fires no sooner
}

// busyPoll counts the goroutines that poll in a loop.
func (p *poller) busyPoll(delta int) {
	p.armMu.Lock()
	defer p.armMu.Unlock()
	p.busyPollers += delta
	now := sys.Now()
	switch lease := min(max((p.left-p.began)/8, shortestLease), longestLease); {
	case delta < 0:
		p.left, p.leased = now, p.gaps == shortGaps && !p.expected && !p.closed
		if p.leased && p.until-now < lease/2 {
			p.until = now + lease
			p.set.SetTimer(lease)
		}
	case p.busyPollers > 1 || now-p.left < lease/2:
		p.gaps = min(p.gaps+1, shortGaps)
	default:
		p.gaps, p.began = 0, now
	}
	p.arm()
}

// forceProgress counts the reasons not to rely on them.
func (p *poller) forceProgress(delta int) {
	p.armMu.Lock()
	defer p.armMu.Unlock()
	p.forced += delta
	p.arm()
}

func (p *poller) expect(on bool) {
	p.armMu.Lock()
	defer p.armMu.Unlock()
	p.expected, p.leased = on, false
	p.arm()
}

func (p *poller) endLease() {
	p.armMu.Lock()
	defer p.armMu.Unlock()
	if p.set.TakeTimer() { // else it has been renewed meanwhile
		p.leased = false
		p.arm()
	}
}

func (p *poller) arm() {
	disarm := (p.busyPollers > 0 || p.leased) && p.forced == 0
	if p.closed || disarm == p.disarmed.Load() {
		return
	}
	p.disarmed.Store(disarm)
	p.set.Arm(!disarm)
}
