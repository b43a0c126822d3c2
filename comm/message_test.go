//go:build linux

package comm_test

import (
	"context"
	"math"
	"slices"
	"sync"
	"testing"

	"pgregory.net/rapid"

	"github.com/onesided/onesided/comm"
	"github.com/onesided/onesided/rma"
)

func TestRingOfEveryLength(t *testing.T) {
	for _, size := range []int{1, 2, 3} {
		onEach(t, size, func(t *testing.T, c *comm.Comm) {
			next, prev := (c.Rank()+1)%size, (c.Rank()+size-1)%size
			for _, n := range []int{0, 1, 2, 3, 4095, 4096, 4097, 65536, 65537, long} {
				buf := part(c.Rank(), next, n)
				equal(t, must(comm.Sendrecv(c, buf, next, n, buf, prev, n)), comm.Status{Source: prev, Tag: n, Count: n})
				if !slices.Equal(buf, part(prev, c.Rank(), n)) {
					t.Errorf("%d elements arrived wrong", n)
				}
			}
		})
	}
}

type envelope struct{ source, tag int }

func (e envelope) matches(m envelope) bool {
	return (e.source == comm.AnySource || e.source == m.source) && (e.tag == comm.AnyTag || e.tag == m.tag)
}

// Whether the receives or the messages come first, each receive gets the oldest that it matches.
func TestMatchingFollowsTheModel(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		tags := rapid.SliceOfN(rapid.IntRange(0, 5), 1, 60).Draw(t, "tags")
		sizes := rapid.SliceOfN(rapid.SampledFrom([]int{1, 1, 1, 5000}), len(tags), len(tags)).Draw(t, "sizes")
		var patterns []envelope
		var want []int
		for used := make([]bool, len(tags)); len(want) < len(tags); {
			p := envelope{
				rapid.SampledFrom([]int{0, comm.AnySource}).Draw(t, "source"),
				rapid.SampledFrom(append(slices.Clip(tags), comm.AnyTag)).Draw(t, "tag"),
			}
			i := 0
			for ; i < len(tags) && (used[i] || !p.matches(envelope{0, tags[i]})); i++ {
			}
			if i == len(tags) {
				i = slices.Index(used, false)
				p.tag = tags[i]
			}
			used[i], patterns, want = true, append(patterns, p), append(want, i)
		}
		early := rapid.IntRange(0, len(tags)).Draw(t, "receives that are posted first")
		got := make([]int, len(tags))
		if err := comm.Local(2, func(c *comm.Comm) error {
			var reqs []*rma.Request
			if c.Rank() == 0 {
				check(c.Barrier())
				for i, tag := range tags {
					reqs = append(reqs, must(comm.Isend(c, slices.Repeat([]int64{int64(i)}, sizes[i]), 1, tag)))
				}
				return rma.WaitAll(t.Context(), reqs...)
			}
			bufs := make([][]int64, len(tags))
			for i, p := range patterns[:early] {
				bufs[i] = make([]int64, sizes[want[i]])
				reqs = append(reqs, must(comm.Irecv(c, bufs[i], p.source, p.tag)).Request)
			}
			check(c.Barrier())
			for i := early; i < len(tags); i++ {
				bufs[i] = make([]int64, sizes[want[i]])
				must(comm.Recv(c, bufs[i], patterns[i].source, patterns[i].tag))
			}
			check(rma.WaitAll(t.Context(), reqs...))
			for i, buf := range bufs {
				got[i] = int(buf[len(buf)-1])
			}
			return nil
		}, comm.WithTransport(transports.Draw(t, "transport"))); err != nil || !slices.Equal(got, want) {
			t.Fatalf("got %v, %v; want %v", got, err, want)
		}
	})
}

func TestMessagesStayApart(t *testing.T) {
	onEach(t, 2, func(t *testing.T, c *comm.Comm) {
		dup, buf := must(c.Dup()), []int64{0}
		if c.Rank() == 0 {
			check(comm.Send(dup, []int64{1}, 1, 1))
			check(comm.Bcast(c, []int64{2}, 0))
			check(comm.Send(c, []int64{3}, 1, 1))
			return
		}
		must(comm.Recv(c, buf, 0, comm.AnyTag))
		equal(t, buf[0], 3)
		check(comm.Bcast(c, buf, 0))
		equal(t, buf[0], 2)
		must(comm.Recv(dup, buf, 0, comm.AnyTag))
		equal(t, buf[0], 1)
	})
}

func TestGoroutinesShareARank(t *testing.T) {
	const goroutines, rounds = 8, 200
	onEach(t, 2, func(t *testing.T, c *comm.Comm) {
		var all sync.WaitGroup
		for tag := range goroutines {
			all.Go(func() {
				buf, peer := make([]int64, 1+tag/7*5000), 1-c.Rank()
				for round := range int64(2 * rounds) {
					if buf[0] = round; int(round%2) == c.Rank() {
						is(t, comm.Send(c, buf, peer, tag), nil)
					} else {
						buf[0] = -1
						is(t, errOf(comm.Recv(c, buf, peer, tag)), nil)
						equal(t, buf[0], round)
					}
				}
			})
		}
		all.Wait()
	})
}

func TestBadMessagesAreUsedUp(t *testing.T) {
	onEach(t, 2, func(t *testing.T, c *comm.Comm) {
		for _, n := range []int{4, long} {
			if c.Rank() == 0 {
				for range 4 {
					check(comm.Send(c, part(0, 1, n), 1, 0))
				}
				continue
			}
			buf := make([]int64, n)
			status, err := comm.Recv(c, buf[:n-1], 0, 0)
			says(t, err, rma.ErrTruncated, "comm.Recv")
			equal(t, status.Count, n-1)
			equal(t, slices.Equal(buf, append(part(0, 1, n-1), 0)), true)
			is(t, must(comm.Irecv[int64](c, nil, 0, 0)).Wait(t.Context()), rma.ErrTruncated)
			says(t, errOf(comm.Recv(c, make([]float64, n), 0, 0)), rma.ErrMismatch, "float64")
			equal(t, must(comm.Recv(c, make([][2]int64, n), 0, 0)).Count, n/2)
		}
	})
}

func TestProbe(t *testing.T) {
	onEach(t, 2, func(t *testing.T, c *comm.Comm) {
		if c.Rank() == 0 {
			check(c.Barrier())
			check(comm.Send(c, part(0, 1, 3), 1, 7))
			check(comm.Send(c, part(0, 1, long), 1, 8))
			return
		}
		_, found, err := comm.Iprobe[int64](c, comm.AnySource, comm.AnyTag)
		is(t, err, nil)
		equal(t, found, false)
		check(c.Barrier())
		equal(t, must(comm.Probe[int64](c, 0, 8)), comm.Status{Source: 0, Tag: 8, Count: long})
		is(t, errOf(comm.Probe[float32](c, 0, 8)), rma.ErrMismatch)
		for _, want := range []comm.Status{{Tag: 7, Count: 3}, {Tag: 8, Count: long}} {
			status, found, err := comm.Iprobe[int64](c, comm.AnySource, comm.AnyTag)
			is(t, err, nil)
			equal(t, found, true)
			equal(t, status, want)
			equal(t, must(comm.Recv(c, make([]int64, status.Count), status.Source, status.Tag)), want)
		}
	})
}

// A message that races with a Cancel goes to that receive or to the next, and never to neither.
func TestCancelLosesNoMessage(t *testing.T) {
	onEach(t, 2, func(t *testing.T, c *comm.Comm) {
		for round := range int64(200) {
			buf := make([]int64, 1+round%2*5000)
			if check(c.Barrier()); c.Rank() == 0 {
				buf[0] = round + 1
				check(comm.Send(c, buf, 1, 0))
				continue
			}
			r := must(comm.Irecv(c, buf, 0, 0))
			for range round {
				must(r.Test())
			}
			cancelled := r.Cancel()
			if check(r.Wait(t.Context())); cancelled {
				equal(t, r.Status(), comm.Status{Source: comm.AnySource, Tag: comm.AnyTag})
				equal(t, buf[0], 0)
				must(comm.Recv(c, buf, 0, 0))
			}
			equal(t, r.Cancel(), false)
			equal(t, buf[0], round+1)
		}
	})
}

func TestRequestsNeedNoFurtherCall(t *testing.T) {
	onEach(t, 2, func(t *testing.T, c *comm.Comm) {
		ended, end := context.WithCancel(t.Context())
		end()
		for _, n := range []int{1, 5000, long} {
			buf, peer := make([]int64, n), 1-c.Rank()
			r := must(comm.Irecv(c, buf, peer, 0))
			is(t, r.Wait(ended), context.Canceled)
			equal(t, r.Status().Source, comm.AnySource)
			check(c.Barrier())
			<-must(comm.Isend(c, part(c.Rank(), peer, n), peer, 0)).Done()
			<-r.Done()
			equal(t, r.Status(), comm.Status{Source: peer, Count: n})
			equal(t, slices.Equal(buf, part(peer, c.Rank(), n)), true)
		}
	})
}

// The receiver has posted its receive, and makes no call until the send is over.
func TestSendToARankThatMakesNoCall(t *testing.T) {
	eachLink(t, func(t *testing.T, link string) {
		sent := make(chan struct{})
		local(t, 2, func(c *comm.Comm) {
			if c.Rank() == 0 {
				defer close(sent)
				check(c.Barrier())
				check(comm.Send(c, part(0, 1, long), 1, 0))
				return
			}
			buf := make([]int64, long)
			r := must(comm.Irecv(c, buf, 0, 0))
			check(c.Barrier())
			<-sent
			check(r.Wait(t.Context()))
			equal(t, slices.Equal(buf, part(0, 1, long)), true)
		}, comm.WithTransport(link))
	})
}

func TestProcNull(t *testing.T) {
	local(t, 1, func(c *comm.Comm) {
		buf, null := []int32{5}, comm.Status{Source: comm.ProcNull, Tag: comm.AnyTag}
		check(comm.Send(c, buf, comm.ProcNull, 0))
		equal(t, must(rma.WaitAny(t.Context(), nil, must(comm.Isend(c, buf, comm.ProcNull, 0)))), 1)
		equal(t, must(rma.WaitAny(t.Context(), must(comm.Irecv(c, buf, comm.ProcNull, 0)).Request)), 0)
		equal(t, must(comm.Recv(c, buf, comm.ProcNull, 0)), null)
		equal(t, must(comm.Irecv(c, buf, comm.ProcNull, 0)).Status(), null)
		equal(t, must(comm.Probe[int32](c, comm.ProcNull, 0)), null)
		equal(t, must(comm.Sendrecv(c, []int32{6}, 0, 1, buf, comm.ProcNull, 1)), null)
		equal(t, buf[0], 5)
		equal(t, must(comm.Sendrecv(c, nil, comm.ProcNull, 1, buf, 0, 1)).Count, 1)
		equal(t, buf[0], 6)
	})
}

func TestBadMessageArguments(t *testing.T) {
	local(t, 2, func(c *comm.Comm) {
		buf := []byte{0}
		for _, rank := range []int{-1, 2, math.MaxInt} {
			says(t, comm.Send(c, buf, rank, 0), rma.ErrRank, "comm.Send", "0 to 1")
			is(t, errOf(comm.Recv(c, buf, rank, 0)), rma.ErrRank)
			is(t, errOf(comm.Isend(c, buf, rank, 0)), rma.ErrRank)
			is(t, errOf(comm.Irecv(c, buf, rank, 0)), rma.ErrRank)
			is(t, errOf(comm.Probe[byte](c, rank, 0)), rma.ErrRank)
			equal(t, blamed(errOf(comm.Sendrecv(c, buf, rank, 0, buf, 0, 0))), rank)
			equal(t, blamed(errOf(comm.Sendrecv(c, buf, 0, 0, buf, rank, 0))), rank)
		}
		is(t, comm.Send(c, buf, comm.AnySource, 0), rma.ErrRank)
		is(t, comm.Send(c, buf, 0, comm.AnyTag), rma.ErrArg)
		is(t, errOf(comm.Recv(c, buf, 0, -1)), rma.ErrArg)
		is(t, comm.Send(c, []*int{nil}, 0, 0), rma.ErrType)
		is(t, comm.Send(c, []struct{}{{}}, 0, 0), rma.ErrType)
		_, found, _ := comm.Iprobe[byte](c, comm.AnySource, comm.AnyTag)
		equal(t, found, false)

		var none *comm.Receive
		equal(t, none.Cancel(), false)
		equal(t, none.Status(), new(comm.Receive).Status())
	})
}
