//go:build linux

package comm_test

import (
	"slices"
	"testing"

	"github.com/onesided/onesided/comm"
	"github.com/onesided/onesided/rma"
)

// The ranks wait for a word from rank 0 on a communicator of its own, and make no other call.
func afterWord(side *comm.Comm) { must(comm.Recv[byte](side, nil, 0, 0)) }

func TestDeathEndsPendingCalls(t *testing.T) {
	onEach(t, 2, func(t *testing.T, c *comm.Comm) {
		side := must(c.Dup())
		if c.Rank() == 1 {
			afterWord(side)
			die(c)
			return
		}
		ended := blocked(t, c, 1)
		check(comm.Send[byte](side, nil, 1, 0))
		ended(rma.ErrRankFailed)
		equal(t, c.Failed(), []int{1})
		equal(t, blamed(comm.Send[byte](c, nil, 1, 0)), 1)
	})
}

func TestRevokeEndsPendingCalls(t *testing.T) {
	onEach(t, 5, func(t *testing.T, c *comm.Comm) {
		side := must(c.Dup())
		switch c.Rank() {
		case 0:
			ended := blocked(t, c, 1)
			check(comm.Send[byte](side, nil, 3, 0))
			ended(rma.ErrRevoked)
		case 3:
			afterWord(side)
			c.Revoke()
		default:
			is(t, errOf(comm.Recv[byte](c, nil, 0, 9)), rma.ErrRevoked)
		}
		for _, err := range everyCall(c) {
			is(t, err, rma.ErrRevoked)
		}
		check(side.Barrier())
		equal(t, must(c.Agree(true)), true)
		equal(t, must(c.Agree(c.Rank() != 4)), false)
		fresh := must(c.Shrink())
		equal(t, fresh.Size(), 5)
		check(collective(fresh, "Allgather", 1, 0))
	})
}

func TestSurvivorsGoOn(t *testing.T) {
	for victim := range 4 {
		onEach(t, 4, func(t *testing.T, c *comm.Comm) {
			living := must(c.Split(map[bool]int{true: 1}[c.Rank() == victim], 0))
			survivors := slices.Delete([]int{0, 1, 2, 3}, victim, victim+1)
			if c.Rank() == victim {
				for _, to := range survivors {
					check(comm.Send(c, []int{42}, to, 1))
					must(comm.Recv[byte](c, nil, to, 1))
				}
				die(c)
				return
			}
			must(comm.Probe[int](c, victim, 1))
			check(comm.Send[byte](c, nil, victim, 1))
			awaitDeath(c, victim)
			last := []int{0}
			must(comm.Recv(c, last, victim, 1))
			equal(t, last[0], 42)

			for _, name := range allNames {
				err := collective(c, name, 1, c.Rank())
				is(t, err, rma.ErrRankFailed)
				equal(t, blamed(err), victim)
				check(collective(living, name, 1, 0))
			}
			is(t, errOf(c.Dup()), rma.ErrRankFailed)
			equal(t, living.Failed(), nil)

			is(t, errOf(comm.Recv(c, last, comm.AnySource, 2)), rma.ErrRankFailed)
			equal(t, c.AckFailed(), []int{victim})
			check(living.Barrier())
			next := survivors[(living.Rank()+1)%3]
			equal(t, must(comm.Sendrecv(c, last, next, 2, last, comm.AnySource, 2)).Source, survivors[(living.Rank()+2)%3])

			equal(t, must(c.Agree(true)), true)
			equal(t, members(must(c.Shrink()), c), survivors)
		})
	}
}

func TestShrinkToOne(t *testing.T) {
	onEach(t, 6, func(t *testing.T, c *comm.Comm) {
		if c.Rank() != 4 {
			die(c)
			return
		}
		equal(t, must(c.Agree(true)), true)
		equal(t, c.Failed(), []int{0, 1, 2, 3, 5})
		equal(t, members(must(c.Shrink()), c), []int{4})
	})
}

func TestShrinkAgainstAgree(t *testing.T) {
	local(t, 3, func(c *comm.Comm) {
		if c.Rank() == 1 {
			must(c.Agree(true))
		} else {
			says(t, errOf(c.Shrink()), rma.ErrMismatch, "Agree")
		}
	})
}
