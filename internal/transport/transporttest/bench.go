//go:build linux

package transporttest

import (
	"runtime"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/onesided/onesided/internal/sys"
	"github.com/onesided/onesided/internal/transport"
)

// bulk is the size of a large transfer.
const bulk = 1 << 20

// Benchmark measures round trips between two processes. Each needs a core to itself.
func Benchmark(b *testing.B, open transport.Opener) {
	for _, c := range []struct {
		name      string
		peer      habit
		out, back int
		toggle    bool
	}{
		{name: "RoundTrip8B", peer: polling, out: 8, back: 8},
		{name: "RoundTrip8BBusyPollEach", peer: polling, out: 8, back: 8, toggle: true},
		{name: "RoundTrip8BPassive", peer: asleep, out: 8, back: 8, toggle: true},
		{name: "OneWay1MiB", peer: polling, out: bulk}, // until it is acknowledged
	} {
		b.Run(c.name, func(b *testing.B) {
			p := launchPlayers(b, open, c.peer)
			b.ReportAllocs()
			b.SetBytes(int64(c.out))
			p.BusyPoll(true)
			Measure(b, func() {
				p.serve(c.out, c.back)
				if c.toggle {
					p.BusyPoll(false)
					p.BusyPoll(true)
				}
			})
			p.BusyPoll(false)
		})
	}
}

// Measure is a benchmark's loop. It also reports the median time of op over batches of a few calls,
// which other work on the machine disturbs far less than the mean.
func Measure(b *testing.B, op func()) {
	const batch = 4
	times := make([]time.Duration, 0, 1<<20)
	for i, last := 1, sys.Now(); b.Loop(); i++ {
		if op(); i%batch == 0 && len(times) < cap(times) {
			now := sys.Now()
			times, last = append(times, now-last), now
		}
	}
	if slices.Sort(times); len(times) > 0 {
		b.ReportMetric(float64(times[len(times)/2])/batch, "median-ns/op")
	}
}

// habit says how the far end of a round trip waits.
type habit bool

const polling, asleep habit = true, false

// player is a Receiver with no checks. Header.A is a payload's offset, Flags marks the last one of a
// transfer, and B is the size of the answer that it asks for.
type player struct {
	transport.Transport
	t        testing.TB
	rank     int
	patient  bool // it lets other goroutines run while it waits
	out, in  []byte
	answered atomic.Bool
}

func launchPlayers(t testing.TB, open transport.Opener, peer habit) *player {
	p := &player{t: t, out: Pattern(0, bulk), in: make([]byte, bulk)}
	Job{
		Size: 2,
		Open: func(cfg transport.Config) (_ transport.Transport, err error) {
			p.rank, cfg.Receiver = cfg.Rank, p
			p.Transport, err = open(cfg)
			return p.Transport, err
		},
		Peer: func(*Rank) {
			if peer == polling {
				for p.BusyPoll(true); ; {
					p.poll()
				}
			}
		},
	}.Launch(t)
	p.serve(0, 0)
	return p
}

func (p *player) poll() {
	switch {
	case p.Poll():
	case p.patient:
		runtime.Gosched()
	default:
		sys.Relax()
	}
}

// serve sends out bytes, and polls until back bytes have come in answer.
func (p *player) serve(out, back int) {
	limit := p.MaxPayload()
	for at, last := 0, false; !last; at += limit {
		h := transport.Header{A: uint32(at), B: uint32(back)}
		if last = at+limit >= out; last {
			h.Flags = 1
		}
		if !p.Send(1, h, p.out[at:min(at+limit, out)], transport.Wait) {
			p.t.Fatal("a Send was refused")
		}
	}
	for !p.answered.Load() {
		p.poll()
	}
	p.answered.Store(false)
}

func (p *player) Place(_ int, h transport.Header, n int) []byte { return p.in[h.A:][:n] }

func (p *player) Deliver(from int, h transport.Header, payload []byte) {
	if len(payload) > 0 && &payload[0] != &p.in[h.A] {
		copy(p.in[h.A:], payload)
	}
	switch {
	case p.rank == 0:
		p.answered.Store(true)
	case h.Flags != 0:
		if answer := p.out[:h.B]; !p.Send(from, transport.Header{}, answer, 0) {
			go p.Send(from, transport.Header{}, answer, transport.Wait)
		}
	}
}

func (p *player) Lost(peer int, cause error) {
	if p.rank == 0 {
		p.t.Errorf("rank %d was lost: %v", peer, cause)
		p.answered.Store(true)
	}
}
