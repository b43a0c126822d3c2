package transporttest

import (
	"errors"
	"sync"
	"testing"
	"time"

	"github.com/onesided/onesided/internal/transport"
)

var errUnwanted = errors.New("the test has no more use for it")

func expectRefusal(t *testing.T, r *Rank, to int) {
	t.Helper()
	for _, mode := range []transport.Mode{0, transport.Wait} {
		if r.Send(to, transport.Header{}, nil, mode) {
			t.Errorf("rank %d's Send to rank %d was accepted in mode %d", r.Config.Rank, to, mode)
		}
	}
}

// leave closes a rank straight after its sends: in good order, and then not.
func leave(t *testing.T, open transport.Opener) {
	w := Open(t, open, 4).Start()
	for rank, orderly := range map[int]bool{1: true, 2: false} {
		sizes := Sizes(w[rank].MaxPayload())
		sendNumbered(w[rank], 0, sizes)
		w[rank].Close(orderly)
		if cause := w[0].Loss(rank); errors.Is(cause, transport.ErrLeft) != orderly || errors.Is(cause, transport.ErrSilent) {
			t.Errorf("after Close(%v), the cause is: %v", orderly, cause)
		}
		expectNumbered(t, w[0], rank, sizes)
		expectRefusal(t, w[0], rank)
		expectRefusal(t, w[rank], 0)
		expectRefusal(t, w[rank], 3)
		w[3].Send(rank, transport.Header{}, nil, transport.Wait) // they never were connected
		_ = w[3].Loss(rank)
		expectRefusal(t, w[3], rank)
	}
	w.connect(0, 3)
}

// closeWhileSending closes ranks under their senders. The survivor's traffic must stay whole.
func closeWhileSending(t *testing.T, open transport.Opener) {
	const size, senders = 5, 3
	w := Open(t, open, size)
	busy := make(chan struct{}, size)
	var next [size][senders]uint32
	w[0].OnDeliver = func(from int, h transport.Header, payload []byte) {
		want := &next[from][h.A]
		if h.B != *want || len(payload) != 2000 || payload[0] != byte(from) || payload[1999] != byte(from) {
			t.Errorf("wanted message %d of rank %d, and got %+v or other bytes", *want, from, h)
		}
		if *want++; h.A == 0 && *want == 100 {
			busy <- struct{}{}
		}
	}
	w.Start()
	var all sync.WaitGroup
	for rank := 1; rank < size; rank++ {
		payload := make([]byte, 2000)
		payload[0], payload[1999] = byte(rank), byte(rank)
		for g := range uint32(senders) {
			all.Go(func() {
				for h := (transport.Header{A: g}); w[rank].Send(0, h, payload, transport.Wait); {
					h.B++
				}
			})
		}
	}
	for range size - 1 {
		Await(t, busy, "every rank to be sending")
	}
	for rank := 1; rank < size; rank++ {
		w[rank].Close(true)
		if cause := w[0].Loss(rank); !errors.Is(cause, transport.ErrLeft) {
			t.Errorf("rank %d was lost because: %v", rank, cause)
		}
	}
	background(t, "the senders to be refused", all.Wait)()
}

func closeUnstarted(t *testing.T, open transport.Opener) {
	w := Open(t, open, 2)
	w[0].MustStart(w.Addresses())
	w[0].Watch(1)
	w[1].Close(false)
	if cause := w[0].Loss(1); errors.Is(cause, transport.ErrLeft) {
		t.Errorf("the cause is: %v", cause)
	}
}

// watch notices the end of a rank to which nothing was sent.
func watch(t *testing.T, open transport.Opener) {
	w := Open(t, open, 3).Start()
	for range 3 {
		w[0].Watch(1)
	}
	w[1].Close(false)
	_ = w[0].Loss(1)
	w[0].Watch(1)
	w.connect(0, 2)
}

func evict(t *testing.T, open transport.Opener) {
	w := Open(t, open, 3).Start()
	w.connect(0, 1)
	w[0].Evict(1, errUnwanted)
	w[0].Evict(1, errors.New("a second cause"))
	if cause := w[0].Loss(1); !errors.Is(cause, errUnwanted) {
		t.Errorf("the cause is: %v", cause)
	}
	expectRefusal(t, w[0], 1)
	w[1].Send(0, numbered(1), nil, transport.Wait) // it may not know yet, but must not be heard
	if cause := w[1].Loss(0); errors.Is(cause, transport.ErrLeft) {
		t.Errorf("the rank that was evicted is told: %v", cause)
	}
	expectRefusal(t, w[1], 0)
	w.connect(0, 2)
	if m, ok := w[0].Take(); ok {
		t.Errorf("%+v was delivered", m)
	}
}

func evictUnconnected(t *testing.T, open transport.Opener) {
	w := Open(t, open, 2).Start()
	w[0].Evict(1, errUnwanted)
	if cause := w[0].Loss(1); !errors.Is(cause, errUnwanted) {
		t.Errorf("the cause is: %v", cause)
	}
	w[1].Send(0, numbered(1), nil, transport.Wait)
	_ = w[1].Loss(0)
	if m, ok := w[0].Take(); ok {
		t.Errorf("%+v was delivered", m)
	}
}

func evictionFreesSender(t *testing.T, open transport.Opener) {
	w := Open(t, open, 2)
	stalled, _, _ := stall(t, w[1])
	w.Start()
	sent := fill(t, w[0], 1, stalled)
	wait := background(t, "a Send to a rank that was evicted", func() {
		for payload := make([]byte, transport.MinPayload); w[0].Send(1, numbered(sent), payload, transport.Wait); {
			sent++
		}
	})
	w[0].Evict(1, errUnwanted)
	wait()
	if cause := w[0].Loss(1); !errors.Is(cause, errUnwanted) {
		t.Errorf("the cause is: %v", cause)
	}
}

// silence has two ranks that never start, and so answer nothing. Rank 1 is idle for as long as it
// takes to lose one and then the other, and that is not silence.
func silence(t *testing.T, open transport.Opener) {
	w := Open(t, open, 4, func(cfg *transport.Config) {
		if cfg.Rank == 0 { // the others, though more patient, must keep up with it
			cfg.Timeout = shortTimeout
		}
	})
	w[0].MustStart(w.Addresses())
	w[1].MustStart(w.Addresses())
	w.connect(0, 1)
	for rank := 2; rank < len(w); rank++ {
		start := time.Now()
		w[0].Send(rank, transport.Header{}, nil, transport.Wait)
		if cause := w[0].Loss(rank); !errors.Is(cause, transport.ErrSilent) {
			t.Errorf("the cause is: %v", cause)
		}
		if waited := time.Since(start); waited < shortTimeout/2 {
			t.Errorf("rank %d was given up after only %v", rank, waited)
		}
	}
	if w[0].HasLost(1) {
		t.Fatalf("the idle rank was lost: %v", w[0].Loss(1))
	}
	w.connect(0, 1)
}

// shortTimeout is long enough for a live rank on a busy machine to be heard.
const shortTimeout = time.Second
