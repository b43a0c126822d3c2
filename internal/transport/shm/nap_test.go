package shm

import (
	"testing"
	"time"

	"github.com/onesided/onesided/internal/transport"
	"github.com/onesided/onesided/internal/transport/transporttest"
)

// Each event comes at the last moment before the sleep, which the kernel refuses once the flag is clear.
func TestWhatEndsANap(t *testing.T) {
	w := transporttest.Open(t, open, 2)
	w.Start()
	napper, sender := shmOf(w[0]), shmOf(w[1])
	napper.Attend(true)
	defer napper.Attend(false)
	for _, c := range []struct {
		name  string
		event func()
		ends  bool
	}{
		{"a message", func() { sender.Send(0, transport.Header{}, nil, transport.Wait) }, true},
		{"a quiet message", func() { sender.Send(0, transport.Header{}, nil, transport.Wait|transport.Quiet) }, false},
		{"EndNap", napper.EndNap, true},
	} {
		asked := false
		napper.Nap(time.Millisecond, func() bool {
			asked = true
			if c.event(); (napper.inbox.napping.Load() == 0) != c.ends {
				t.Errorf("%s ends a nap: want %v", c.name, c.ends)
			}
			return true
		})
		if napper.Poll(); !asked || napper.inbox.napping.Load() != 0 {
			t.Errorf("%s: the nap did not begin, or did not end", c.name)
		}
	}
}
