//go:build linux && !portable

package shm

import (
	"sync/atomic"
	"testing"
	"time"

	"github.com/onesided/onesided/internal/transport"
	"github.com/onesided/onesided/internal/transport/transporttest"
)

// Each event comes while the flag is set that the kernel sleeps on.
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
		sleeper.inbox.futexWaiting.Store(yes)
		if c.event(); (sleeper.inbox.futexWaiting.Load() == 0) != c.ends {
			t.Errorf("%s ends a futex wait: want %v", c.name, c.ends)
		}
		sleeper.Poll()
	}
	// News before the sleep prevents it.
	if sleeper.FutexWait(time.Hour, new(atomic.Uint32), 1); sleeper.inbox.futexWaiting.Load() != 0 {
		t.Error("the flag stays set")
	}
}
