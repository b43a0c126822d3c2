package mutex

import (
	"time"

	"github.com/onesided/onesided/internal/lock"
	"github.com/onesided/onesided/internal/sys"
)

// A rank that the home acts for, and that keeps coming straight back, has its place in the ring kept
// while its next request travels. Without that, the ranks near the home would have the mutex to
// themselves. A rank that does not come back gives the place up, so the home's own limit is only for
// one that has lost its core or its link.
const (
	promptly  = 100 * time.Microsecond
	placeKept = 20 * time.Millisecond
	// placeCheck is how often the rank looks whether it has a place to give up.
	placeCheck = time.Millisecond
	// Each prompt return earns one credit. A late one is more likely a stall while there is enough.
	lateCost   = 8
	mostCredit = 8 * lateCost
)

// A place is guarded by the mu of its details.
type place struct {
	unlocked time.Duration // when the last Unlock returned
	prompt   bool          // the last Lock came right after that, or is excused
	credit   int
	kept     bool // the home may be keeping it, and no Lock has come since
	watched  bool // the timer is set
	timer    *time.Timer
}

// returnToPlace comes before a request for the mutex.
func (m *Mutex) returnToPlace() {
	d := m.details()
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.kept = false; d.unlocked != 0 && sys.Now()-d.unlocked < promptly {
		d.prompt, d.credit = true, min(d.credit+1, mostCredit)
	} else {
		d.prompt, d.credit = d.credit >= lateCost, max(d.credit-lateCost, 0)
	}
}

// releaseFromPlace needs the gate.
func (m *Mutex) releaseFromPlace() error {
	d, keep := m.details(), time.Duration(0)
	if d.prompt { // only the gate's holder changes it
		keep = placeKept
	}
	err := m.tell(verbRelease, keep)
	d.mu.Lock()
	defer d.mu.Unlock()
	d.unlocked, d.prompt, d.kept = sys.Now(), false, keep != 0
	if d.kept && !d.watched {
		if d.watched = true; d.timer == nil {
			d.timer = time.AfterFunc(placeCheck, m.checkPlace)
		} else {
			d.timer.Reset(placeCheck)
		}
	}
	return err
}

func (m *Mutex) checkPlace() {
	d := m.details()
	d.mu.Lock()
	defer d.mu.Unlock()
	switch d.watched = false; {
	case !d.kept || m.home.err() != nil:
	case sys.Now()-d.unlocked < placeCheck:
		d.watched = true
		d.timer.Reset(placeCheck)
	default:
		d.kept = false
		m.home.set.toAgent(m.home.rank, question(uint32(m.index), verbForgo, lock.Write, 0, 0))
	}
}
