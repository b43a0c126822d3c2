//go:build linux

package transporttest

import (
	"bytes"
	"errors"
	"runtime"
	"syscall"
	"testing"

	"github.com/onesided/onesided/internal/sys/debug"
	"github.com/onesided/onesided/internal/transport"
)

// RunProcesses runs the part of the suite whose ranks are processes.
func RunProcesses(t *testing.T, open transport.Opener) {
	t.Run("Exchange", func(t *testing.T) { Exchange(t, Job{Open: open, Size: 3}) })
	t.Run("Killed", func(t *testing.T) { killed(t, open) })
	t.Run("Stopped", func(t *testing.T) { stopped(t, open) })
}

// Echo sends every message back, for ever.
func Echo(r *Rank) {
	for {
		m := r.Next()
		r.Send(m.From, m.Header, m.Payload, transport.Wait)
	}
}

// Ping has a message go to a rank that runs [Echo], and come back.
func (r *Rank) Ping(to int) {
	r.t.Helper()
	r.MustSend(to, numbered(to), nil)
	if m := r.Next(); m.From != to || m.Header != numbered(to) {
		r.t.Fatalf("wanted the echo of rank %d, got %+v", to, m)
	}
}

// Exchange launches a job in which every rank sends payloads of all sizes to every other at once,
// and checks what it gets.
func Exchange(t *testing.T, j Job) {
	const rounds = 4
	done := transport.Header{}
	run := func(r *Rank) (finished int) {
		me := r.Config.Rank
		var sizes []int
		for range rounds {
			sizes = append(sizes, Sizes(transport.MinPayload)...)
		}
		for step := 1; step < j.Size; step++ {
			defer background(t, "a sender", func() { sendNumbered(r, (me+step)%j.Size, sizes) })()
		}
		next := make([]int, j.Size)
		for left := (j.Size - 1) * len(sizes); left > 0; {
			m := r.Next()
			i := next[m.From]
			if m.Header == done {
				finished++
				continue
			}
			if m.Header != numbered(i) || !bytes.Equal(m.Payload, Pattern(uint64(i), sizes[i])) {
				t.Errorf("rank %d wanted message %d of rank %d, and got %+v or other bytes", me, i, m.From, m.Header)
			}
			next[m.From]++
			left--
		}
		return finished
	}
	j.Peer = func(r *Rank) {
		run(r)
		r.MustSend(0, done, nil)
	}
	r, _ := j.Launch(t)
	for finished := run(r); finished < j.Size-1; finished++ {
		if m := r.Next(); m.Header != done {
			t.Fatalf("got %+v after the last message", m.Header)
		}
	}
}

// killed kills ranks while they send. What they sent arrives whole and in order, and the last rank
// is heard afterwards.
func killed(t *testing.T, open transport.Opener) {
	const size = 6
	payload := Pattern(1, transport.MinPayload)
	busy := make(chan int, size)
	answer := make(chan struct{}, 1)
	r, processes := Job{
		Open: open, Size: size,
		Prepare: func(r *Rank) {
			if r.Config.Rank != 0 {
				return
			}
			var next [size]int
			r.OnDeliver = func(from int, h transport.Header, got []byte) {
				if h != numbered(next[from]) || !bytes.Equal(got, payload) {
					t.Errorf("wanted message %d of rank %d, and got %+v or other bytes", next[from], from, h)
				}
				if next[from]++; from == size-1 {
					answer <- struct{}{}
				} else if next[from] == 50 {
					busy <- from
				}
			}
		},
		Peer: func(r *Rank) {
			if r.Config.Rank == size-1 {
				Echo(r)
			}
			for i := 0; r.Send(0, numbered(i), payload, transport.Wait); {
				i++
			}
		},
	}.Launch(t)
	for range size - 2 {
		victim := Await(t, busy, "a rank to be sending")
		processes[victim].MustSignal(t, syscall.SIGKILL)
		if cause := r.Loss(victim); errors.Is(cause, transport.ErrLeft) || errors.Is(cause, transport.ErrSilent) {
			t.Errorf("the cause is: %v", cause)
		}
		expectRefusal(t, r, victim)
	}
	r.MustSend(size-1, numbered(0), payload)
	Await(t, answer, "the survivor's echo")
}

// stopped stops a rank that a sender waits for, while another computes and makes no call.
func stopped(t *testing.T, open transport.Opener) {
	r, processes := Job{Open: open, Size: 3, Timeout: shortTimeout, Peer: func(r *Rank) {
		if r.Config.Rank == 2 {
			go func() {
				for !r.HasLost(0) {
					Pattern(0, 1<<10)
				}
			}()
		}
		Echo(r)
	}}.Launch(t)
	r.Ping(2)
	r.Ping(1)
	processes[1].MustSignal(t, syscall.SIGSTOP)
	background(t, "a Send to a stopped rank", func() {
		for payload := make([]byte, transport.MinPayload); r.Send(1, transport.Header{}, payload, transport.Wait); {
			runtime.Gosched()
		}
	})()
	if cause := r.Loss(1); !errors.Is(cause, transport.ErrSilent) {
		t.Errorf("the cause is: %v", cause)
	}
	for more := true; more; { // the echoes from before the signal took hold
		_, more = r.Take()
	}
	r.Ping(2)
}

// NoAllocation checks that round trips between two processes allocate nothing.
func NoAllocation(t *testing.T, open transport.Opener) {
	p := launchPlayers(t, open, asleep)
	p.patient = true
	for _, size := range []int{8, 1000, p.MaxPayload()} {
		// The race detector makes sync.Pool drop what it is given.
		if n := testing.AllocsPerRun(50, func() { p.serve(size, size) }); n > 0 && !debug.Race {
			t.Errorf("a round trip of %d bytes allocates %v times", size, n)
		}
	}
}
