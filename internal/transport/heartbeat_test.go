package transport

import (
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/onesided/onesided/arch"
)

// stalledPulse has every heartbeat wait, as one does that is preempted on a busy rank.
type stalledPulse struct {
	beats, expiries atomic.Int64
	resume          chan struct{}
}

func (p *stalledPulse) Beat() {
	p.beats.Add(1)
	<-p.resume
}

func (*stalledPulse) Sense(int, time.Duration) (Contact, bool) { return Connected, false }
func (p *stalledPulse) Expire(int, error)                      { p.expiries.Add(1) }

func TestHeartbeatsGoOnWhileEarlierOnesAreStalled(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const timeout, timeouts = time.Second, 20
		p, stop := &stalledPulse{resume: make(chan struct{})}, make(chan struct{})
		var running sync.WaitGroup
		Heartbeat(&Config{Timeout: timeout, Arch: make([]arch.Descriptor, 2)}, timeout, stop, p, running.Go)
		time.Sleep(timeouts * timeout)
		close(p.resume)
		synctest.Wait()
		close(stop)
		running.Wait()
		if p.expiries.Load() > 0 {
			t.Error("the time for which this rank was stalled counts as a peer's silence")
		}
		beats := p.beats.Load()
		if beats < timeouts*beatsPerTimeout {
			t.Errorf("%d heartbeats in %d timeouts", beats, timeouts)
		}
		if time.Sleep(timeouts * timeout); p.beats.Load() != beats {
			t.Errorf("%d heartbeats after the stop", p.beats.Load()-beats)
		}
	})
}

// All timers fire at once when a stopped process goes on.
func TestTimersThatFireTogetherMakeOneTick(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var ticks atomic.Int64
		ticker := startTicker(time.Second, func(*ticker) { ticks.Add(1) })
		defer ticker.stop()
		time.Sleep(time.Second)
		for range ticker.timers {
			go ticker.fire()
		}
		if synctest.Wait(); ticks.Load() != 1 {
			t.Errorf("%d ticks in one period", ticks.Load())
		}
	})
}

// The test takes a ticker's timers away, as if another's tick always took the place of its own.
func TestATickStartsAnotherThatIsOverdue(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var ticks atomic.Int64
		first, second := startTicker(time.Second, func(*ticker) { ticks.Add(1) }), startTicker(time.Second, func(*ticker) {})
		defer first.stop()
		defer second.stop()
		for period := range int64(3) {
			for _, timer := range &first.timers {
				timer.Stop()
			}
			time.Sleep(time.Second)
			if synctest.Wait(); ticks.Load() != period+1 {
				t.Fatalf("%d ticks in %d periods", ticks.Load(), period+1)
			}
		}
	})
}
