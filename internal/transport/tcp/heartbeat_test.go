//go:build linux

package tcp

import (
	"runtime"
	"testing"
	"time"

	"github.com/onesided/onesided/internal/sys/sockets"
	"github.com/onesided/onesided/internal/transport"
	"github.com/onesided/onesided/internal/transport/transporttest"
)

// The test holds the send lock, as a sender would that gets no processor.
func TestAStalledSenderShowsThatItLives(t *testing.T) {
	accepted := make(chan bool, 1)
	w := transporttest.Open(t, func(cfg transport.Config) (transport.Transport, error) {
		cfg.Timeout = 200 * time.Millisecond
		cfg.Judge = func(rank int, contact transport.Contact, _ time.Duration) error {
			if rank == 0 && contact == transport.Accepted && len(accepted) == 0 {
				accepted <- true
			}
			return nil
		}
		return Open(cfg)
	}, 2).Start()
	exchange(t, w, 0, 1)
	l := endpointOf(w[0]).peers[1].link.Load()
	l.lock(transport.Wait)
	transporttest.Await(t, accepted, "a new connection")
	l.unlock()
	exchange(t, w, 1, 0)
}

// connectedPair returns two connected ranks with no heartbeat, so that only the test senses.
func connectedPair(t *testing.T) (a, b *endpoint) {
	w := transporttest.Open(t, Open, 2, func(c *transport.Config) { c.Timeout = 0 }).Start()
	exchange(t, w, 0, 1)
	return endpointOf(w[0]), endpointOf(w[1])
}

// The test holds the poller's lock, as a reader would that gets no processor.
func TestAStalledReaderHidesNoEndOfAConnection(t *testing.T) {
	a, b := connectedPair(t)
	a.poller.mu.Lock()
	defer a.poller.mu.Unlock()
	b.peers[0].link.Load().disconnect()
	for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); runtime.Gosched() {
		if contact, _ := (pulse{a}).Sense(1, 0); contact != transport.Connected {
			return
		}
	}
	t.Error("the peer still counts as connected")
}

// An outage may last longer than the timeout, which is all the silence that a connected peer is allowed.
func TestAPeerIsHeardBeforeItCountsAsConnectedAgain(t *testing.T) {
	a, _ := connectedPair(t)
	deadline := time.Now().Add(time.Minute)
	for range 300 {
		before := a.counts.connections.Load()
		a.peers[1].link.Load().disconnect()
		for wasOut, wasHeard := false, false; ; {
			renewed := a.counts.connections.Load() > before
			contact, heard := pulse{a}.Sense(1, 0)
			wasOut = wasOut || contact != transport.Connected
			if wasHeard = wasHeard || wasOut && heard; contact == transport.Connected && wasOut && !wasHeard {
				t.Fatal("the silence of the outage goes on")
			}
			if contact == transport.Connected && renewed {
				break
			}
			if time.Now().After(deadline) {
				t.Fatal("no new connection")
			}
			runtime.Gosched()
		}
	}
}

// The test disconnects in the middle of a question, as a heartbeat would while the asker is preempted.
func TestAStalledQuestionKeepsNoMuteLinkOpen(t *testing.T) {
	a, _ := connectedPair(t)
	l := a.peers[1].link.Load()
	isMute := func(s sockets.Socket) bool { return s.Mute(-1) }
	for deadline := time.Now().Add(time.Minute); !ask(l, isMute); runtime.Gosched() {
		if time.Now().After(deadline) {
			t.Fatal("the link has something to send")
		}
	}
	if !ask(l, func(s sockets.Socket) bool { l.disconnectIfMute(-1); return s.Ended() }) {
		t.Error("the connection is still open")
	}
}
