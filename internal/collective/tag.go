package collective

import (
	"fmt"
	"slices"

	"github.com/onesided/onesided/internal/group"
	"github.com/onesided/onesided/rma"
)

// A tag says which collective a message belongs to: its kind, operator and root. It travels with the
// collective's number in every header, so ranks that agree send nothing more to find that out.
const (
	tagBarrier = iota
	tagBcast
	tagReduce
	tagAllreduce
	tagScan
	tagExscan
	tagGather
	tagScatter
	tagAllgather
	tagAlltoall
	tagGatherv
	tagScatterv
	tagAllgatherv
	tagAlltoallv
	tagReduceScatter
	tagShare
	tagRefused // the rank has refused its arguments
	tagCount

	kindMask   = 1<<5 - 1
	tagMore    = 1 << 5 // added if another piece of the data is to follow
	tagLong    = 1 << 6 // added if the second part is to follow
	opShift    = 7
	opMask     = (1<<5 - 1) << opShift
	rootShift  = 12
	tagByHosts = 1 << rootShift // of an Allreduce, which has no root
	tagBits    = rootShift + maxSteps
)

var tagNames = [tagCount]string{
	"Barrier", "Bcast", "Reduce", "Allreduce", "Scan", "Exscan", "Gather", "Scatter", "Allgather", "Alltoall",
	"Gatherv", "Scatterv", "Allgatherv", "Alltoallv", "ReduceScatter", "a constructor", "a collective with a bad argument",
}

func tagName(tag int) string { return tagNames[uint(tag&kindMask)%tagCount] }

func withRoot(tag, root int) int    { return tag | root<<rootShift }
func withOp(tag int, op rma.Op) int { return tag | int(op)<<opShift&opMask }

// sameSchedule reports whether two tags' collectives begin with the same steps.
func sameSchedule(a, b int) bool { return (a^b)&^(tagMore|tagLong|opMask) == 0 }

func describe(tag int) string {
	text := tagName(tag)
	if op := rma.Op(tag & opMask >> opShift); op != 0 {
		text += " by " + op.String()
	}
	if slices.Contains([]int{tagBcast, tagReduce, tagGather, tagScatter, tagGatherv, tagScatterv}, tag&kindMask) {
		text += fmt.Sprint(" with root ", tag>>rootShift)
	}
	return text
}

// mismatch returns the error for a peer whose call differs from this rank's.
func (c *Team) mismatch(peer, theirs, mine int) error {
	return group.Blame(peer, fmt.Errorf("%w: it called %s, and rank %d %s", rma.ErrMismatch, describe(theirs), c.g.Me, describe(mine)))
}

// outOfStep returns the error for a peer that has sent a message which no step receives, or has not sent one.
func (c *Team) outOfStep(peer int) error {
	return group.Blame(peer, fmt.Errorf("%w: its collectives and rank %d's differ in kind, root or order", rma.ErrMismatch, c.g.Me))
}

// unreceived returns the error for a message that is left over from a collective up to a number, or nil.
func (c *Team) unreceived(number uint64) error {
	const recent = 1 << 12
	if from, its, ok := c.m.Oldest(); ok && uint16(number)-its < recent {
		return c.outOfStep(from)
	}
	return nil
}

// Leftover returns the mismatch that no collective of a closed group has reported, or nil.
func (c *Team) Leftover() error {
	if !c.mu.TryLock() { // Close has cut one short
		return nil
	}
	defer c.mu.Unlock()
	if c.aborted.Load() != nil || c.head.Load() != nil || c.erred || c.g.Revoked() {
		return nil
	}
	return c.unreceived(c.number)
}
