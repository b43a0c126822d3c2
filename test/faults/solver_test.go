//go:build linux

package faults

import (
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/onesided/onesided/comm"
	"github.com/onesided/onesided/rma"
	"github.com/onesided/onesided/window"
)

var solver = map[string]program{
	"a death ends the calls around RMA": {ranks: 4, keepGoing: true, body: deathEndsWaits},
	"a subset leaves out the dead":      {ranks: 4, keepGoing: true, body: subsetOfSurvivors},
	"a collective ends during a sleep":  {ranks: 4, body: progressWithoutCalls},
}

func deathEndsWaits(c *comm.Comm) error {
	w := must(window.Allocate[int64](c, 1))
	if must(c.Agree(true)); c.Rank() == 3 {
		time.Sleep(20 * time.Millisecond)
		return killSelf(c)
	}
	long := make([]int64, 1<<16)
	reqs := []*rma.Request{must(c.Ibarrier()), must(comm.Iallreduce(c, long, long, rma.Sum))}
	is(errOf(w.WaitUntil(forever, 0, func(v int64) bool { return v != 0 })), rma.ErrRankFailed)
	is(errOf(w.WaitNotifyAny(forever, 0, 1)), rma.ErrRankFailed)
	for _, req := range reqs {
		is(req.Wait(forever), rma.ErrRankFailed)
	}
	_, _, err := comm.RecvNew[byte](forever, c, 3, 0)
	is(err, rma.ErrRankFailed)
	is(errOf(comm.NewCart(c, []int{4}, nil)), rma.ErrRankFailed)
	return nil
}

func subsetOfSurvivors(c *comm.Comm) error {
	if must(c.Agree(true)); c.Rank() == 1 {
		return killSelf(c)
	}
	is(errOf(c.Subset([]int{0, 1, 2, 3})), rma.ErrRankFailed)
	is(errOf(c.Subset([]int{1, c.Rank()})), rma.ErrRankFailed)
	sum := must(comm.AllreduceValue(must(c.Subset([]int{3, 2, 0})), c.Rank(), rma.Sum))
	expect(sum == 5, "the sum is %d", sum)
	return nil
}

// progressWithoutCalls has rank 0 make no call until the others, which need its steps, have signalled its process.
func progressWithoutCalls(c *comm.Comm) error {
	pid, signals := must(comm.BcastValue(c, os.Getpid(), 0)), make(chan os.Signal, 1)
	signal.Notify(signals, syscall.SIGUSR1)
	for _, n := range []int{1, 1 << 16} {
		check(c.Barrier())
		if data := make([]int64, n); c.Rank() == 0 {
			must(comm.Iallreduce(c, data, data, rma.Sum))
			must(c.Ibarrier())
			<-signals
		} else if check(comm.Allreduce(c, data, data, rma.Sum), c.Barrier()); c.Rank() == 1 {
			check(syscall.Kill(pid, syscall.SIGUSR1))
		}
	}
	return nil
}
