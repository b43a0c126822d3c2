//go:build linux

package comm_test

import (
	"context"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/onesided/onesided/comm"
	"github.com/onesided/onesided/rma"
)

// buffered is a count of int64 that fits in a send buffer, but not in an inbox.
const buffered = 12_000

// awaitBuffering returns once a message from rank 0 to rank 1 has gone through the send buffer.
func awaitBuffering(c *comm.Comm) {
	for data, done := make([]int64, buffered), false; !done; {
		var req *rma.Request
		if c.Rank() == 0 {
			req = must(comm.Isend(c, data, 1, 0))
			done = must(req.Test())
		}
		if done = must(comm.AllreduceValue(c, done, rma.LogicalOr)); c.Rank() == 1 {
			must(comm.Recv(c, data, 0, 0))
		}
		check(req.Wait(context.Background()))
	}
}

// The messages may be more than the buffer holds. Each source is overwritten as soon as it is the program's again.
func TestBufferedMessagesArriveInAnyOrder(t *testing.T) {
	rapid.Check(t, func(rt *rapid.T) {
		lengths := rapid.SliceOfN(rapid.IntRange(600, 34_000), 1, 24).Draw(rt, "lengths")
		var tags []int
		for tag := range lengths {
			tags = append(tags, tag)
		}
		tags = rapid.Permutation(tags).Draw(rt, "tags")
		message := func(tag int) []int64 { return part(tag, 1, lengths[tag]+tag%8)[tag%8:] }
		local(t, 2, func(c *comm.Comm) {
			var pending []*rma.Request
			awaitBuffering(c)
			for tag := 0; tag < len(lengths) && c.Rank() == 0; tag++ {
				data := message(tag)
				if req := must(comm.Isend(c, data, 1, tag)); must(req.Test()) {
					clear(data)
				} else {
					pending = append(pending, req)
				}
			}
			check(c.Barrier())
			for i := 0; i < len(tags) && c.Rank() == 1; i++ {
				if got, _, err := comm.RecvNew[int64](t.Context(), c, 0, tags[i]); err != nil || !slices.Equal(got, message(tags[i])) {
					rt.Errorf("message %d is wrong: %v", tags[i], err)
				}
			}
			check(rma.WaitAll(t.Context(), pending...))
		}, comm.WithTransport("shm"))
	})
}

func TestUnreceivedMessagesFreeTheSendBuffer(t *testing.T) {
	local(t, 2, func(c *comm.Comm) {
		awaitBuffering(c)
		for round := range 100 {
			dup := must(c.Dup())
			if c.Rank() == 0 {
				if !must(must(comm.Isend(dup, make([]int64, buffered), 1, 0)).Test()) {
					t.Errorf("round %d found no room", round)
				}
			}
			check(c.Barrier())
			check(dup.Close())
		}
	}, comm.WithTransport("shm"))
}

func TestSurvivorsUseTheSendBuffer(t *testing.T) {
	local(t, 3, func(c *comm.Comm) {
		if c.Rank() == 2 {
			die(c)
			return
		}
		awaitDeath(c, 2)
		awaitBuffering(must(c.Shrink()))
	}, comm.WithTransport("shm"))
}

func TestOneCopyServesACollective(t *testing.T) {
	const size = 5
	local(t, size, func(c *comm.Comm) {
		inside(c).Node.Packed = true
		for round := range 40 {
			n, root := 1000+round*round*90, round%size
			data, all := part(c.Rank(), round, n), make([]int64, size*n)
			check(comm.Allgather(c, all, data))
			check(comm.Bcast(c, data, root))
			equal(t, slices.Equal(data, part(root, round, n)), true)
			for rank := range size {
				equal(t, slices.Equal(all[rank*n:][:n], part(rank, round, n)), true)
			}
		}
	}, comm.WithTransport("shm"))
}
