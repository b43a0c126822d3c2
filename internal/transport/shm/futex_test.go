package shm

import (
	"testing"
	"time"

	"github.com/onesided/onesided/internal/transport"
	"github.com/onesided/onesided/internal/transport/transporttest"
)

// Each event comes at the last moment before the sleep, which the kernel refuses once the flag is clear.
func TestWhatEndsAFutexWait(t *testing.T) {
	w := transporttest.Open(t, open, 2)
	w.Start()
	sleeper, sender := shmOf(w[0]), shmOf(w[1])
	sleeper.BusyPoll(true)
	defer sleeper.BusyPoll(false)
	for _, c := range []struct {
		name  string
		event func()
		ends  bool
	}{
		{"a message", func() { sender.Send(0, transport.Header{}, nil, transport.Wait) }, true},
		{"a quiet message", func() { sender.Send(0, transport.Header{}, nil, transport.Wait|transport.Quiet) }, false},
		{"FutexWake", sleeper.FutexWake, true},
	} {
		asked := false
		sleeper.FutexWait(time.Millisecond, func() bool {
			asked = true
			if c.event(); (sleeper.inbox.futexWaiting.Load() == 0) != c.ends {
				t.Errorf("%s ends a futex wait: want %v", c.name, c.ends)
			}
			return true
		})
		if sleeper.Poll(); !asked || sleeper.inbox.futexWaiting.Load() != 0 {
			t.Errorf("%s: the futex wait did not begin, or did not end", c.name)
		}
	}
}
