//go:build linux

package comm_test

import (
	"errors"
	"runtime"
	"slices"
	"sync"
	"testing"

	"github.com/onesided/onesided/arch"
	"github.com/onesided/onesided/comm"
	"github.com/onesided/onesided/internal/transport/transporttest"
	"github.com/onesided/onesided/rma"
)

// members returns the world ranks of a communicator.
func members(c, world *comm.Comm) (ranks []int) {
	for rank := range c.Size() {
		there, _ := c.Translate(rank, world)
		ranks = append(ranks, there)
	}
	return ranks
}

func TestSplit(t *testing.T) {
	onEach(t, 7, func(t *testing.T, c *comm.Comm) {
		color := []int{5, 0, 5, -1, 0, 5, 5}[c.Rank()]
		part := must(c.Split(color, []int{3, 1, -9, 0, 1, 3, 2}[c.Rank()]))
		if color < 0 {
			equal(t, part, nil)
			return
		}
		want := map[int][]int{5: {2, 6, 0, 5}, 0: {1, 4}}[color]
		equal(t, members(part, c), want)
		equal(t, part.Rank(), slices.Index(want, c.Rank()))
		got := make([]int, part.Size())
		check(comm.Allgather(part, got, []int{c.Rank()}))
		equal(t, got, want)
		_, found := c.Translate(3, part)
		equal(t, found, false)

		inner := must(part.Dup())
		check(part.Close())
		check(errors.Join(collective(inner, "Alltoall", 2, 0), inner.Barrier(), inner.Close()))
	})
}

func TestIdentity(t *testing.T) {
	eachLink(t, func(t *testing.T, link string) {
		local(t, 3, func(c *comm.Comm) {
			equal(t, c.Transport((c.Rank()+1)%3), link)
			equal(t, c.Arch(2), arch.Local())
			equal(t, c.Transport(3), "")
			equal(t, c.Arch(-1), 0)
			equal(t, must(c.SplitShared()).Size(), map[string]int{"shm": 3, "tcp": 1}[link])
			equal(t, members(c.Self(), c), []int{c.Rank()})
			check(c.Self().Close())
			check(collective(c.Self(), "Allreduce", 3, 0))
		}, comm.WithTransport(link))
	})
}

// everyCall returns the errors of the calls that need a usable communicator.
func everyCall(c *comm.Comm) []error {
	buf := []int64{0}
	_, _, probed := comm.Iprobe[int64](c, 0, 0)
	return []error{
		c.Barrier(), errOf(c.Dup()), errOf(c.Split(0, 0)), errOf(c.SplitShared()),
		comm.Send(c, buf, 0, 0), errOf(comm.Recv(c, buf, 0, 0)), errOf(comm.Isend(c, buf, 0, 0)),
		errOf(comm.Irecv(c, buf, 0, 0)), errOf(comm.Sendrecv(c, buf, 0, 0, buf, 0, 0)), errOf(comm.Probe[int64](c, 0, 0)), probed,
		comm.Bcast(c, buf, 0), comm.Reduce(c, buf, buf, rma.Sum, 0), comm.Allreduce(c, buf, buf, rma.Sum),
		comm.AllreduceFunc(c, buf, buf, func(a, _ int64) int64 { return a }),
		comm.Scan(c, buf, buf, rma.Sum), comm.Exscan(c, buf, buf, rma.Sum),
		comm.Gather(c, buf, buf, 0), comm.Scatter(c, buf, buf, 0), comm.Allgather(c, buf, buf), comm.Alltoall(c, buf, buf),
		errOf(comm.Gatherv(c, buf, 0)), errOf(comm.Scatterv[int64](c, nil, 0)),
		errOf(comm.Allgatherv(c, buf)), errOf(comm.Alltoallv[int64](c, nil)),
	}
}

func refusesAll(t *testing.T, c *comm.Comm, cause error) {
	t.Helper()
	c.Revoke()
	for _, err := range append(everyCall(c), errOf(c.Agree(true)), errOf(c.Shrink()), c.Close()) {
		is(t, err, cause)
	}
	equal(t, c.AckFailed(), c.Failed())
}

func TestUnusableCommunicators(t *testing.T) {
	var none *comm.Comm
	refusesAll(t, none, rma.ErrArg)
	refusesAll(t, none.Self(), rma.ErrArg)
	refusesAll(t, new(comm.Comm), rma.ErrClosed)
	equal(t, []int{none.Rank(), none.Size()}, []int{-1, 0})
	onEach(t, 2, func(t *testing.T, c *comm.Comm) {
		closed, open := must(c.Dup()), must(c.Dup())
		check(closed.Close())
		refusesAll(t, closed, rma.ErrClosed)
		check(c.Close())
		refusesAll(t, c, rma.ErrClosed)
		refusesAll(t, open, rma.ErrClosed)
		refusesAll(t, c.Self(), rma.ErrClosed)
	})
}

// blocked starts every kind of wait for a peer that will not answer, and returns a function that
// checks how they all end. The calls race with whatever ends them.
func blocked(t *testing.T, c *comm.Comm, peer int) (ended func(cause error)) {
	receive, err := comm.Irecv(c, []byte{0}, peer, 1)
	check(err)
	send := must(comm.Isend(c, make([]int64, long), peer, 2))
	waits := []func() error{
		c.Barrier,
		func() error { return errOf(comm.Recv(c, []byte{0}, peer, 1)) },
		func() error { return errOf(comm.Recv(c, []byte{0}, comm.AnySource, 1)) },
		func() error { return errOf(comm.Probe[byte](c, peer, 1)) },
		func() error { return comm.Send(c, make([]int64, long), peer, 2) },
		func() error { return receive.Wait(t.Context()) },
		func() error { return send.Wait(t.Context()) },
	}
	errs := make([]error, len(waits))
	var all sync.WaitGroup
	for i, wait := range waits {
		all.Go(func() { errs[i] = wait() })
	}
	const asleep = 5 // those that do not wait for a request, and a line for the others
	for len(inside(c).Node.Progress.Waits()) <= asleep {
		runtime.Gosched()
	}
	return func(cause error) {
		t.Helper()
		all.Wait()
		for _, err := range errs {
			is(t, err, cause)
		}
	}
}

func TestCloseEndsPendingCalls(t *testing.T) {
	onEach(t, 2, func(t *testing.T, c *comm.Comm) {
		dup, last := must(c.Dup()), must(c.Dup())
		if c.Rank() == 0 {
			ended := blocked(t, dup, 1)
			check(dup.Close())
			ended(rma.ErrClosed)
			ended = blocked(t, last, 1)
			check(errors.Join(comm.Send(c, []byte{}, 1, 0), c.Close()))
			ended(rma.ErrClosed)
		} else {
			must(comm.Recv(c, []byte{}, 0, 0)) // closing the world sooner would end rank 0's sends
		}
	})
}

func TestClosedCommunicatorsAreForgotten(t *testing.T) {
	onEach(t, 3, func(t *testing.T, c *comm.Comm) {
		before := len(inside(c).Node.Router.Objects())
		for range 300 { // enough for their numbers to be used again
			dup := must(c.Dup())
			check(errors.Join(collective(dup, "Allreduce", 1, 0), dup.Close()))
		}
		for len(inside(c).Node.Router.Objects()) > before {
			runtime.Gosched()
		}
	})
}

func TestLocalReportsHowRanksEnd(t *testing.T) {
	transporttest.CheckLeaks(t)
	errMine := errors.New("my own error")
	for text, end := range map[string]func() error{
		"rank 1: my own error":        func() error { return errMine },
		"rank 1: panic: my own error": func() error { panic(errMine) },
		"rank 1: its goroutine ended": func() error { runtime.Goexit(); return nil },
	} {
		err := comm.Local(3, func(c *comm.Comm) error {
			if c.Rank() == 1 {
				return end()
			}
			return c.Barrier()
		})
		says(t, err, rma.ErrRankFailed, text)
	}
	for _, n := range []int{-1, 0, 4097} {
		is(t, comm.Local(n, (*comm.Comm).Barrier), rma.ErrArg)
	}
	is(t, comm.Local(1, nil), rma.ErrArg)
}

func TestAbortEndsLocalRanks(t *testing.T) {
	eachLink(t, func(t *testing.T, link string) {
		transporttest.CheckLeaks(t)
		says(t, comm.Local(4, func(c *comm.Comm) error {
			if c.Rank() == 2 {
				c.Abort(7)
			}
			return errOf(comm.Recv[byte](c, nil, c.Rank(), 0))
		}, comm.WithTransport(link)), rma.ErrRankFailed, "status 7")
	})
}
