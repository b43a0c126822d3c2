package comm

import (
	"cmp"
	"context"
	"os"

	"github.com/onesided/onesided/arch"
	"github.com/onesided/onesided/internal/communicator"
	"github.com/onesided/onesided/internal/group"
)

// Comm is a communicator: an ordered group of ranks, with messages and collectives of its own. Any
// call may come from any goroutine.
type Comm communicator.Comm

func (c *Comm) core() *communicator.Comm { return (*communicator.Comm)(c) }
func (c *Comm) group() *group.Group      { return c.core().Group() }

func (c *Comm) has(rank int) bool { return rank >= 0 && rank < c.Size() }

// Rank returns the caller's rank, from 0; -1 for a nil communicator.
func (c *Comm) Rank() int {
	if c.Size() == 0 {
		return -1
	}
	return c.group().Me
}

// Size returns the number of ranks, failed ones included; 0 for a nil communicator.
func (c *Comm) Size() int { return c.group().Size() }

// Arch returns how a rank represents data, or 0 if there is no such rank.
func (c *Comm) Arch(rank int) arch.Descriptor {
	if !c.has(rank) {
		return 0
	}
	return c.group().Peer(rank).Arch
}

// Transport returns what reaches a rank: "shm", "tcp" or "ib"; "" if there is no such rank. For the
// caller's own rank it is the forced transport, or else "shm".
func (c *Comm) Transport(rank int) string {
	if !c.has(rank) {
		return ""
	}
	return c.group().Transport(rank)
}

// Translate returns the number in to of a rank of c, if it is in both. ProcNull stays ProcNull.
// Both communicators must be the caller's.
func (c *Comm) Translate(rank int, to *Comm) (int, bool) {
	if c.Size() == 0 || to.Size() == 0 || c.group().Node != to.group().Node {
		return -1, false
	}
	if rank == ProcNull {
		return ProcNull, true
	}
	if c.has(rank) {
		if there, ok := to.group().RankOf(c.group().World(rank)); ok {
			return there, true
		}
	}
	return -1, false
}

// Dup is collective, and returns a communicator of the same ranks. Its messages, collectives and
// revocation are its own.
func (c *Comm) Dup() (*Comm, error) {
	call := c.group().Begin("comm.Dup", -1)
	g, err := c.core().Dup()
	return (*Comm)(g), call.End(0, err)
}

// Self returns the communicator of the caller alone. It need not be closed.
func (c *Comm) Self() *Comm { return (*Comm)(c.core().Self()) }

// Split is collective, and returns the communicator of the ranks that gave this color, ordered by
// key and then by their rank in c. A negative color gives a nil communicator.
func (c *Comm) Split(color, key int) (*Comm, error) {
	call := c.group().Begin("comm.Split", -1)
	g, err := c.core().Split(color, key)
	return (*Comm)(g), call.End(0, err)
}

// Subset returns the communicator of some ranks of c, numbered in the order of the list. Only those ranks call
// it, all with the same list; the others may be busy, or dead. A caller that is not listed gets a nil communicator.
//
// It waits for all members, so a goroutine that makes several subsets does so in the same order on all ranks. Ranks
// whose lists name different members wait for each other, until rma.ErrDeadlock.
func (c *Comm) Subset(ranks []int) (*Comm, error) {
	call := c.group().Begin("comm.Subset", -1)
	g, err := c.core().Subset(ranks)
	return (*Comm)(g), call.End(0, err)
}

// SplitShared is collective, and returns the communicator of the ranks that share memory with the
// caller. When another transport is forced, each rank is alone.
func (c *Comm) SplitShared() (*Comm, error) {
	call := c.group().Begin("comm.SplitShared", -1)
	g, err := c.core().SplitShared()
	return (*Comm)(g), call.End(0, err)
}

// Barrier returns once every rank has called it. What a rank did before its call happens before any
// rank's return. It completes no operation on a window.
func (c *Comm) Barrier() error {
	call := c.group().Begin("comm.Barrier", -1)
	err := c.group().Usable()
	if err == nil {
		err = c.core().Team().Barrier()
	}
	return call.End(0, err)
}

// Abort ends the whole job with a status, whichever communicator c is. It returns only under [Local].
func (c *Comm) Abort(code int) {
	if c.Size() == 0 {
		os.Exit(code)
	}
	c.group().Node.Abort(code)
}

// Close ends the use of c: its pending and later calls return rma.ErrClosed. Every rank must call it.
//
// Closing the world closes this rank's other communicators, windows and mutexes at once. It serves
// the other ranks until all live ones have closed the world too, and then frees all that this rank
// holds; during a panic it does that in the background. Closing any other communicator does not wait, and leaves what was made from it usable.
func (c *Comm) Close() error {
	g := c.group()
	call := g.Begin("comm.Close", -1)
	err := g.Close()
	if g.HasLeft() {
		err = nil
	} else if err == nil && g.IsWorld() {
		err = c.core().Team().Leftover()
	}
	err = call.End(0, err)
	if g.IsWorld() && g.Node.Progress.Closed() {
		return cmp.Or(err, group.Named("comm.Close", -1, c.core().Finish()))
	}
	return err
}

// Leave takes this rank out of the job, while the others go on. It is called on the world, and is not collective.
// It closes all that the rank has, as [Comm.Close] does, but waits only until the other ranks have heard. Close then
// returns nil.
//
// The mutexes and semaphores that the rank hosts move to other ranks intact. In all else it counts as failed there:
// calls that need it return rma.ErrRankFailed, and [Comm.Shrink] leaves it out. The launcher does not end the job.
//
// If ctx ends first, the rank is gone all the same, and its mutexes may move as those of a dead rank do.
func (c *Comm) Leave(ctx context.Context) error {
	g := c.group()
	err := g.Begin("comm.Leave", -1).End(0, g.LeaveJob(ctx))
	if g.IsWorld() && g.Node.Progress.Closed() {
		return cmp.Or(err, group.Named("comm.Leave", -1, c.core().Finish()))
	}
	return err
}
