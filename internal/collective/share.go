package collective

import (
	"cmp"
	"context"
	"encoding/binary"

	"github.com/onesided/onesided/internal/errcodec"
	"github.com/onesided/onesided/internal/group"
	"github.com/onesided/onesided/internal/membership"
	"github.com/onesided/onesided/rma"
)

// Share is a constructor's Allgatherv. It returns every rank's record, or else fails on all ranks,
// even if one dies in it. A status that is not nil fails it with that cause, rank and text.
func (c *Team) Share(record []byte, status error) (records [][]byte, err error) {
	c.begin(tagShare, byteType)
	defer c.end(&err)
	if e, ok := status.(*rma.Error); ok { //nolint:errorlint // the caller's own wrapping is left out
		status = e.Err
	}
	if status != nil {
		record = errcodec.Encode(status)
	}
	records, culprit := c.share(record, status != nil)
	if c.confirm(); c.err == nil && culprit != nobody {
		c.err = group.Blame(culprit, errcodec.Decode(records[culprit]))
	}
	if c.err != nil {
		return nil, nil
	}
	return records, nil
}

// share returns all records, and the first rank that failed. Short records travel with their lengths.
func (c *Team) share(record []byte, failed bool) (records [][]byte, culprit int) {
	const slotSize, start = 144, 9
	size, me := c.g.Size(), c.g.Me
	slot := make([]byte, slotSize)
	binary.LittleEndian.PutUint64(slot, uint64(len(record)))
	copy(slot[start:], record)
	if failed {
		slot[start-1] = 1
	}
	slots := blocks{buf: make([]byte, size*slotSize), size: slotSize}
	c.allgather(slots, slot)
	if c.err != nil {
		return nil, nobody
	}
	records, culprit = make([][]byte, size), nobody
	sizes, long := make([]uint64, size), false
	for i := range size {
		slot, rank := slots.run(i, i+1), wrap(me+i, size)
		if sizes[i] = binary.LittleEndian.Uint64(slot); sizes[i] > slotSize-start {
			long = true
		} else {
			records[rank] = slot[start:][:sizes[i]:sizes[i]]
		}
		if slot[start-1] != 0 && (culprit == nobody || rank < culprit) {
			culprit = rank
		}
	}
	if long {
		b := c.uneven(sizes, byteType, true)
		c.allgather(b, record)
		records = b.parts(me)
	}
	return records, culprit
}

// confirm makes the collective fail on every rank if it broke on one. A rank that got through waits for
// the verdict: it has heard from all others, so they are sure to vote. The others need not wait, and
// never get through a collective again.
func (c *Team) confirm() {
	if c.broken && !c.abstained {
		c.abstained = true
		c.g.Vote(membership.TopicConstruct, []byte{1})
	}
	if c.err != nil {
		return
	}
	verdict, err := c.g.Agree(membership.TopicConstruct, nil, tagName(c.tag))
	if err != nil || len(verdict) == 0 {
		c.err = err
		return
	}
	c.giveUp(c.awaitTrouble())
}

// awaitTrouble returns the trouble that another rank has met, once it is known here.
func (c *Team) awaitTrouble() error {
	w := c.g.Wait(eventToken, "news of a failure", nobody, nil)
	defer w.End()
	for {
		if err := cmp.Or(c.g.Err(), c.g.Failure(), c.stepErr(nobody)); err != nil {
			return err
		}
		_ = w.Pause(context.Background())
	}
}
