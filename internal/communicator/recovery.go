package communicator

import (
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/onesided/onesided/internal/group"
	"github.com/onesided/onesided/internal/membership"
	"github.com/onesided/onesided/internal/transport"
	"github.com/onesided/onesided/rma"
)

// A value of membership.TopicUser begins with a set of bits: bit 0 says no, and bit r+1 that rank r has failed.
// Each rank adds the failures that it knows as it passes the votes on, so the verdict lists every
// rank whose vote is missing from it.

func hasBit(set []byte, bit int) bool { return bit/8 < len(set) && set[bit/8]&(1<<(bit%8)) != 0 }

func (c *Comm) setSize() int { return c.group.Size()/8 + 1 }

func ballot(ok bool) []byte {
	if ok {
		return nil
	}
	return []byte{1}
}

// adopt returns once this rank, too, has lost the ranks that a verdict lists.
func (c *Comm) adopt(verdict []byte) error {
	if hasBit(verdict, c.group.Me+1) {
		return group.Blame(c.group.Me, fmt.Errorf("%w: the other ranks have given this one up", rma.ErrRankFailed))
	}
	for rank := range min(c.group.Size(), 8*len(verdict)) {
		if hasBit(verdict, rank+1) && c.group.Gone(rank) == nil {
			c.group.Evict(rank, errors.New("another rank lost it"))
			if err := c.group.AwaitLoss(rank); !errors.Is(err, rma.ErrRankFailed) {
				return err
			}
		}
	}
	return nil
}

// Agree returns, on all survivors alike, whether all of them said ok.
func (c *Comm) Agree(ok bool) (bool, error) {
	if err := c.Group().Usable(); err != nil {
		return false, err
	}
	c.agreeing.Lock()
	defer c.agreeing.Unlock()
	verdict, err := c.group.Agree(membership.TopicUser, ballot(ok), "an agreement")
	if err == nil {
		err = c.adopt(verdict)
	}
	return err == nil && !hasBit(verdict, 0), err
}

// Shrink returns a communicator of the survivors.
func (c *Comm) Shrink() (*Comm, error) {
	if err := c.Group().Usable(); err != nil {
		return nil, err
	}
	c.agreeing.Lock()
	defer c.agreeing.Unlock()
	child, status := c.rank.newComm(nil)
	ids, verdict, err := c.agreeOnIDs(status == nil, child.group.ID)
	if err == nil {
		err = c.adopt(verdict)
	}
	if err == nil && hasBit(verdict, 0) {
		err = fmt.Errorf("%w: a rank has too many communicators, windows and mutex groups", rma.ErrNoMemory)
	}
	if err != nil {
		child.group.Abandon()
		return nil, err
	}
	var ranks []int
	var survivors []uint32
	for rank, id := range ids {
		if !hasBit(verdict, rank+1) {
			ranks, survivors = append(ranks, rank), append(survivors, id)
		}
	}
	child.group.Open(&c.group, ranks, survivors)
	return child, nil
}

// agreeOnIDs returns the members' ids for a new communicator, and the last verdict. That takes one
// agreement for as many ranks as fit in a message. A rank that the last verdict does not list as
// failed has voted in all of them.
func (c *Comm) agreeOnIDs(ok bool, id uint32) (ids []uint32, verdict []byte, err error) {
	const idSize = 4
	ids, start := make([]uint32, c.group.Size()), c.setSize()
	batch := (transport.MinPayload - start) / idSize
	if batch == 0 {
		return nil, nil, fmt.Errorf("%w: Shrink of %d ranks", rma.ErrUnsupported, c.group.Size())
	}
	for first := 0; first < len(ids) && err == nil; first += batch {
		part := ids[first:min(first+batch, len(ids))]
		value := make([]byte, start+idSize*len(part))
		copy(value, ballot(ok))
		if i := c.group.Me - first; i >= 0 && i < len(part) {
			binary.LittleEndian.PutUint32(value[start+idSize*i:], id)
		}
		verdict, err = c.group.Agree(membership.TopicUser, value, "the survivors to shrink")
		for i := 0; i < len(part) && len(verdict) == len(value); i++ {
			part[i] = binary.LittleEndian.Uint32(verdict[start+idSize*i:])
		}
	}
	if err != nil {
		return nil, nil, err
	}
	verdict = verdict[:min(start, len(verdict))]
	for rank, id := range ids {
		if id == 0 && !hasBit(verdict, rank+1) && !hasBit(verdict, 0) {
			return nil, nil, group.Blame(rank, fmt.Errorf("%w: it called Agree, not Shrink", rma.ErrMismatch))
		}
	}
	return ids, verdict, nil
}
