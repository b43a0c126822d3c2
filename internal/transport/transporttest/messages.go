package transporttest

import (
	"bytes"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/onesided/onesided/internal/transport"
)

// expectNumbered takes the messages that sendNumbered sent.
func expectNumbered(t *testing.T, r *Rank, from int, sizes []int) {
	t.Helper()
	for i, n := range sizes {
		m := r.Next()
		if m.From != from || m.Header != numbered(i) || !bytes.Equal(m.Payload, Pattern(uint64(i), n)) {
			t.Fatalf("message %d, of %d bytes, came from rank %d as %+v with %d bytes, or with others",
				i, n, m.From, m.Header, len(m.Payload))
		}
	}
}

func sendNumbered(r *Rank, to int, sizes []int) {
	for i, n := range sizes {
		payload := Pattern(uint64(i), n)
		r.MustSend(to, numbered(i), payload)
		clear(payload) // it is the sender's again
	}
}

// payloads also shows passive progress: nobody polls.
func payloads(t *testing.T, open transport.Opener) {
	w := Open(t, open, 2).Start()
	if limit := w[0].MaxPayload(); limit < transport.MinPayload {
		t.Fatalf("MaxPayload is %d", limit)
	}
	for from := range w {
		sizes := Sizes(w[from].MaxPayload())
		sendNumbered(w[from], 1-from, sizes)
		expectNumbered(t, w[1-from], from, sizes)
	}
}

func place(t *testing.T, open transport.Opener) {
	w := Open(t, open, 2)
	sizes := Sizes(w[0].MaxPayload())
	w[1].OnPlace = func(from int, h transport.Header, n int) []byte {
		if i := int(h.A); from != 0 || h != numbered(i) || n != sizes[i] {
			t.Errorf("Place(%d, %+v, %d) is about no message that was sent", from, h, n)
		}
		if h.A%3 == 0 {
			return nil
		}
		return make([]byte, n+1)[1:]
	}
	w.Start()
	sendNumbered(w[0], 1, sizes)
	expectNumbered(t, w[1], 0, sizes)
}

// order has all ranks begin at once, so that both ends of a pair connect together.
func order(t *testing.T, open transport.Opener) {
	const size, count = 4, 1500
	w := Open(t, open, size).Start()
	length := func(i int) int { return i * i % 700 }
	var senders sync.WaitGroup
	for from := range size {
		for step := 1; step < size; step++ {
			senders.Go(func() {
				for i := range count {
					w[from].MustSend((from+step)%size, numbered(i), Pattern(uint64(from*count+i), length(i)))
				}
			})
		}
	}
	for to, r := range w {
		var next [size]int
		for range (size - 1) * count {
			m := r.Next()
			i := next[m.From]
			if m.Header != numbered(i) || !bytes.Equal(m.Payload, Pattern(uint64(m.From*count+i), length(i))) {
				t.Fatalf("rank %d wanted message %d of rank %d, and got %+v or other bytes", to, i, m.From, m.Header)
			}
			next[m.From]++
		}
	}
	senders.Wait()
}

// goroutines has many send while several poll.
func goroutines(t *testing.T, open transport.Opener) {
	const senders, count = 16, 200
	w := Open(t, open, 2).Start()
	length := func(g, i int) int { return []int{0, 8, 100, 3000, transport.MinPayload}[(g+i)%5] }
	var all sync.WaitGroup
	var done atomic.Bool
	for g := range senders {
		all.Go(func() {
			for i := range count {
				w[0].MustSend(1, transport.Header{A: uint32(g), B: uint32(i)}, bytes.Repeat([]byte{byte(g + i)}, length(g, i)))
			}
		})
	}
	for range 3 {
		all.Go(func() {
			for !done.Load() {
				w[1].Poll()
				runtime.Gosched()
			}
		})
	}
	defer done.Store(true)
	var next [senders]int
	for range senders * count {
		m := w[1].Next()
		g, i := int(m.Header.A), int(m.Header.B)
		if i != next[g] || !bytes.Equal(m.Payload, bytes.Repeat([]byte{byte(g + i)}, length(g, i))) {
			t.Fatalf("wanted message %d of goroutine %d, and got %d or other bytes", next[g], g, i)
		}
		next[g]++
	}
	done.Store(true)
	all.Wait()
}

// withoutWait shows that a refused Send sends nothing, and that Deliver may send.
func withoutWait(t *testing.T, open transport.Opener) {
	const count = 2000
	w := Open(t, open, 2)
	echoed := make(chan []int, 1)
	var next int
	var answers []int
	w[1].OnDeliver = func(from int, h transport.Header, payload []byte) {
		if h != numbered(next) {
			t.Errorf("wanted message %d, got %+v", next, h)
		}
		if w[1].Send(from, h, payload, 0) {
			answers = append(answers, next)
		}
		if next++; next == count {
			echoed <- answers
		}
	}
	w.Start()
	w[1].MustSend(0, transport.Header{}, nil)
	w[0].Next()
	background(t, "sends without Wait", func() {
		for i := range count {
			for payload := Pattern(uint64(i), i); !w[0].Send(1, numbered(i), payload, 0); {
				runtime.Gosched()
			}
		}
	})()
	accepted := Await(t, echoed, "the last message")
	if len(accepted) == 0 {
		t.Error("every Send from Deliver was refused")
	}
	for _, i := range accepted {
		if m := w[0].Next(); m.Header != numbered(i) || !bytes.Equal(m.Payload, Pattern(uint64(i), i)) {
			t.Fatalf("wanted answer %d, and got %+v or other bytes", i, m.Header)
		}
	}
}

// pollFor polls until a message has been delivered.
func pollFor(t *testing.T, r *Rank) Message {
	t.Helper()
	for start := time.Now(); time.Since(start) < eventTimeout; runtime.Gosched() {
		r.Poll()
		if m, ok := r.Take(); ok {
			return m
		}
	}
	t.Fatal("polled in vain for a message")
	return Message{}
}

func quiet(t *testing.T, open transport.Opener) {
	w := Open(t, open, 2).Start()
	sent, received := 0, 0
	send := func(mode transport.Mode) {
		if !w[0].Send(1, numbered(sent), nil, transport.Wait|mode) {
			t.Fatal("a Send was refused")
		}
		sent++
	}
	check := func(m Message) {
		if m.Header != numbered(received) {
			t.Fatalf("wanted message %d, got %+v", received, m.Header)
		}
		received++
	}
	for range 50 {
		send(transport.Quiet) // its target polls
		check(pollFor(t, w[1]))

		send(transport.Quiet) // its target expects it later
		w[1].Expect(true)
		check(w[1].Next())
		send(transport.Quiet) // or already does
		check(w[1].Next())
		w[1].Expect(false)

		send(transport.Quiet) // a loud one follows
		send(0)
		check(w[1].Next())
		check(w[1].Next())
	}
	// More than any queue holds must not leave the sender stuck.
	background(t, "many quiet sends", func() {
		for i := range 20000 {
			w[0].Send(1, numbered(sent+i), nil, transport.Wait|transport.Quiet)
		}
	})()
	w[1].Expect(true)
	for range 20000 {
		check(w[1].Next())
	}
}

// busyPoll looks for a message that is overlooked when it comes just as its target stops polling.
func busyPoll(t *testing.T, open transport.Opener) {
	const rounds = 1000
	w := Open(t, open, 2).Start()
	w.connect(0, 1)
	turn := make(chan int)
	wait := background(t, "the sender", func() {
		for i := range turn {
			w[0].MustSend(1, numbered(i), nil)
		}
	})
	defer wait()
	defer close(turn)
	for i := range rounds {
		var m Message
		w[1].BusyPoll(true)
		turn <- i
		if i%4 == 0 {
			m = pollFor(t, w[1])
			w[1].BusyPoll(false)
		} else {
			for range i % 64 {
				w[1].Poll()
			}
			w[1].BusyPoll(false)
			m = w[1].Next()
		}
		if m.Header != numbered(i) {
			t.Fatalf("wanted message %d, got %+v", i, m.Header)
		}
	}
	for polls := 1; w[1].Poll(); polls++ {
		if polls == 3 {
			t.Fatal("Poll keeps reporting arrivals, and there are none")
		}
	}
}

// lateStart sends to a rank that has not yet been given the addresses.
func lateStart(t *testing.T, open transport.Opener) {
	w := Open(t, open, 2)
	w[0].MustStart(w.Addresses())
	w[0].Watch(1)
	sizes := []int{0, 8, 1000}
	wait := background(t, "the sender", func() { sendNumbered(w[0], 1, sizes) })
	runtime.Gosched()
	w[1].MustStart(w.Addresses())
	expectNumbered(t, w[1], 0, sizes)
	wait()
}
