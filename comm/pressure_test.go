//go:build linux

package comm_test

import (
	"sync/atomic"
	"testing"

	"github.com/onesided/onesided/comm"
	"github.com/onesided/onesided/rma"
)

// The limit that the package's documentation states.
const held, extra = 256 << 10, 64

func TestSlowReceiverHoldsLittle(t *testing.T) {
	eachLink(t, func(t *testing.T, link string) {
		for _, n := range []int{0, 8, 1000, 32 << 10} {
			most := int64(held / (n + extra))
			var sent atomic.Int64
			full := make(chan struct{})
			local(t, 2, func(c *comm.Comm) {
				buf := make([]byte, n)
				if c.Rank() == 1 {
					<-full
				}
				for i := range 5 * most {
					if c.Rank() == 0 {
						check(comm.Send(c, buf, 1, int(i)))
						if sent.Add(1) == most {
							close(full)
						}
						continue
					}
					if ahead := sent.Load() - i; ahead > most {
						t.Errorf("%d messages of %d bytes are under way; the limit is %d", ahead, n, most)
					}
					equal(t, must(comm.Recv(c, buf, 0, comm.AnyTag)).Tag, int(i))
				}
			}, comm.WithTransport(link))
		}
	})
}

// exhaust sends to rank 1 until a message has to wait, and returns that one's request.
func exhaust(c *comm.Comm) (left int, waiting *rma.Request) {
	for {
		if waiting = must(comm.Isend(c, make([]byte, 1000), 1, 0)); !must(waiting.Test()) {
			return left, waiting
		}
		left++
	}
}

func TestReceiverWithoutRoomCanStillChoose(t *testing.T) {
	onEach(t, 2, func(t *testing.T, c *comm.Comm) {
		if c.Rank() == 0 {
			left, waiting := exhaust(c)
			equal(t, left, held/(1000+extra))
			check(c.Barrier())
			check(comm.Send(c, append(make([]int, 200), left+1), 1, 1))
			check(waiting.Wait(t.Context()))
			return
		}
		check(c.Barrier())
		buf := make([]int, 201)
		must(comm.Recv(c, buf, 0, 1))
		for range buf[200] {
			must(comm.Recv(c, make([]byte, 1000), 0, 0))
		}
	})
}

func TestDroppedMessagesGiveRoomBack(t *testing.T) {
	onEach(t, 2, func(t *testing.T, c *comm.Comm) {
		for round := range 6 {
			dup := must(c.Dup())
			var waiting *rma.Request
			if c.Rank() == 0 {
				var left int
				if left, waiting = exhaust(dup); left < held/(1000+extra)/2 {
					t.Errorf("in round %d only %d messages leave at once", round, left)
				}
			}
			check(c.Barrier())
			cause := rma.ErrClosed
			if round%2 == 1 {
				cause = rma.ErrRevoked
				dup.Revoke()
			} else if c.Rank() == 1 {
				check(dup.Close())
			}
			if c.Rank() == 0 {
				is(t, waiting.Wait(t.Context()), cause)
			}
			check(c.Barrier())
		}
	})
}

func TestRanksFloodEachOther(t *testing.T) {
	const messages = 300
	onEach(t, 3, func(t *testing.T, c *comm.Comm) {
		var reqs []*rma.Request
		out, in := make([]byte, 40<<10), make([]byte, 40<<10)
		for i := range messages {
			for to := range c.Size() {
				reqs = append(reqs, must(comm.Isend(c, out[:i*131], to, i)))
			}
		}
		next := make([]int, c.Size())
		for range messages * c.Size() {
			status := must(comm.Recv(c, in, comm.AnySource, comm.AnyTag))
			i := next[status.Source]
			equal(t, status, comm.Status{Source: status.Source, Tag: i, Count: i * 131})
			next[status.Source]++
		}
		check(rma.WaitAll(t.Context(), reqs...))
	})
}

func TestRootCannotRunFarAhead(t *testing.T) {
	eachLink(t, func(t *testing.T, link string) {
		var done atomic.Int64
		local(t, 2, func(c *comm.Comm) {
			buf := make([]byte, 4<<10)
			for i := range int64(1000) {
				if ahead := done.Load() - i; c.Rank() == 1 && ahead*int64(len(buf)) > held {
					t.Errorf("the root is %d broadcasts ahead", ahead)
				}
				if check(comm.Bcast(c, buf, 0)); c.Rank() == 0 {
					done.Add(1)
				}
			}
		}, comm.WithTransport(link))
	})
}
