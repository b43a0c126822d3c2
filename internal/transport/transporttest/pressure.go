package transporttest

import (
	"runtime"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/onesided/onesided/internal/transport"
)

// maxInFlight bounds the bytes that are sent and not delivered, the kernel's buffers included.
const maxInFlight = 48 << 20

// stall makes the rank's first Deliver close stalled and block until release. Messages must be
// numbered, and each puts a token in delivered.
func stall(t *testing.T, r *Rank) (stalled <-chan struct{}, release func(), delivered <-chan struct{}) {
	first, gate, each := make(chan struct{}), make(chan struct{}), make(chan struct{}, 1<<20)
	next := 0
	r.OnDeliver = func(_ int, h transport.Header, _ []byte) {
		if next == 0 {
			close(first)
			<-gate
		}
		if h != numbered(next) {
			t.Errorf("wanted message %d, got %+v", next, h)
		}
		next++
		each <- struct{}{}
	}
	release = sync.OnceFunc(func() { close(gate) })
	t.Cleanup(release)
	return first, release, each
}

// fill sends to a stalled rank until there is no room, and returns how many messages it has sent.
func fill(t *testing.T, r *Rank, to int, stalled <-chan struct{}) (sent int) {
	payload := make([]byte, transport.MinPayload)
	r.MustSend(to, numbered(0), nil)
	Await(t, stalled, "the first message")
	sent = 1
	for refusals := 0; refusals < 1000; runtime.Gosched() {
		if !r.Send(to, numbered(sent), payload, 0) {
			refusals++
		} else if sent++; sent*len(payload) > maxInFlight {
			t.Fatalf("%d bytes were accepted for a rank that takes none", sent*len(payload))
		}
	}
	return sent
}

func slowReceiver(t *testing.T, open transport.Opener) {
	w := Open(t, open, 2)
	stalled, release, delivered := stall(t, w[1])
	w.Start()
	sent := fill(t, w[0], 1, stalled)
	wait := background(t, "a Send that waits for room", func() {
		w[0].MustSend(1, numbered(sent), make([]byte, transport.MinPayload))
	})
	release()
	wait()
	for range sent + 1 {
		Await(t, delivered, "a message that was accepted")
	}
}

// flood has two ranks send to each other at once, and neither polls. Rank 0 and then both have
// said that they busy-poll, as a waiter that sends has.
func flood(t *testing.T, open transport.Opener) {
	const volume = 2 * maxInFlight
	w := Open(t, open, 2)
	size := w[0].MaxPayload()
	count := volume / size
	var inFlight [2]atomic.Int64
	done := make(chan struct{}, 2)
	for rank, r := range w {
		next := 0
		r.OnDeliver = func(_ int, h transport.Header, payload []byte) {
			if h != numbered(next) || len(payload) != size {
				t.Errorf("wanted message %d, got %+v with %d bytes", next, h, len(payload))
			}
			inFlight[rank].Add(-int64(size))
			if next++; next == count {
				done <- struct{}{}
			}
		}
	}
	w.Start()
	for rank, r := range w {
		defer background(t, "a flood to end", func() {
			payload, peak := make([]byte, size), int64(0)
			for i := range count {
				if i == (rank+1)*count/4 {
					r.BusyPoll(true)
				}
				r.MustSend(1-rank, numbered(i), payload)
				peak = max(peak, inFlight[1-rank].Add(int64(size)))
			}
			r.BusyPoll(false)
			if peak > maxInFlight {
				t.Errorf("%d bytes were on their way at once", peak)
			}
		})()
	}
	for range w {
		Await(t, done, "the last message of a flood")
	}
}
