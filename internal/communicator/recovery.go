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

// agree runs one agreement. The caller holds agreeing.
func (c *Comm) agree(t membership.Topic, value []byte, what string) (verdict membership.Ballot, err error) {
	if c.unagreed == nil {
		verdict, c.unagreed = c.group.Agree(t, value, what)
	}
	return verdict, c.unagreed
}

// ratify returns a verdict whose live ranks may go on, while no others can: the one that it is given, or a later one.
func (c *Comm) ratify(t membership.Topic, verdict membership.Ballot, what string) (membership.Ballot, error) {
	err := c.accept(verdict)
	if err == nil && c.group.Node.Settings.Quorum.Or(true) && verdict.Contested(c.group.Size()) {
		if verdict, err = c.agree(t, nil, what); err == nil {
			err = c.accept(verdict)
		}
	}
	return verdict, err
}

// Survivors agrees on who has failed, for the communicator of a mutex group. All survivors get the same
// sequence of verdicts. It needs a quorum.
func (c *Comm) Survivors() (membership.Ballot, error) {
	const what = "the survivors to move mutexes"
	c.agreeing.Lock()
	defer c.agreeing.Unlock()
	verdict, err := c.agree(membership.TopicMove, nil, what)
	if err != nil {
		return nil, err
	}
	return c.ratify(membership.TopicMove, verdict, what)
}

func (c *Comm) accept(verdict membership.Ballot) error {
	size, present, counted := c.group.Size(), 0, 0
	for rank := range size {
		switch failed, ended := verdict.Failed(rank), verdict.Ended(rank); {
		case ended && !failed:
			c.group.Node.Deserted.Store(true)
			return group.Blame(rank, fmt.Errorf("%w: it has called Close, or returned to Main, and takes no further part", rma.ErrClosed))
		case !failed:
			present++
			fallthrough
		case !ended:
			counted++
		}
	}
	if c.group.Node.Settings.Quorum.Or(true) && !verdict.Quorate(size) {
		return fmt.Errorf("%w: %d ranks are in touch, of %d that may be alive; RMA_QUORUM=0 would let them go on", rma.ErrNoQuorum, present, counted)
	}
	return c.adopt(verdict)
}

// adopt returns once this rank, too, has lost the ranks that a verdict lists.
func (c *Comm) adopt(verdict membership.Ballot) error {
	if verdict.Failed(c.group.Me) {
		return group.Blame(c.group.Me, fmt.Errorf("%w: the other ranks have given this one up", rma.ErrRankFailed))
	}
	for rank := range c.group.Size() {
		if verdict.Failed(rank) && c.group.Gone(rank) == nil {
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
	verdict, err := c.agree(membership.TopicUser, membership.NewBallot(0).Say(ok), "an agreement")
	if err == nil {
		_, err = c.ratify(membership.TopicUser, verdict, "an agreement")
	}
	return err == nil && verdict.OK(), err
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
		_, err = c.ratify(membership.TopicUser, verdict, "the survivors to shrink")
	}
	for rank := 0; err == nil && verdict.OK() && rank < len(ids); rank++ {
		if ids[rank] == 0 && !verdict.Failed(rank) {
			err = group.Blame(rank, fmt.Errorf("%w: it called Agree, not Shrink", rma.ErrMismatch))
		}
	}
	if err == nil && !verdict.OK() {
		err = fmt.Errorf("%w: a rank has too many communicators, windows and mutex groups", rma.ErrNoMemory)
	}
	if err != nil {
		child.group.Abandon()
		return nil, err
	}
	var ranks []int
	var survivors []uint32
	for rank, id := range ids {
		if !verdict.Failed(rank) {
			ranks, survivors = append(ranks, rank), append(survivors, id)
		}
	}
	child.group.Open(&c.group, ranks, survivors)
	return child, nil
}

// agreeOnIDs returns the members' ids for a new communicator, and the last verdict. That takes one
// agreement for as many ranks as fit in a message. A rank that the last verdict does not list as
// failed has voted in all of them.
func (c *Comm) agreeOnIDs(ok bool, id uint32) (ids []uint32, verdict membership.Ballot, err error) {
	const idSize = 4
	ids, start := make([]uint32, c.group.Size()), len(membership.NewBallot(c.group.Size()))
	batch := (transport.MinPayload - start) / idSize
	if batch <= 0 {
		return nil, nil, fmt.Errorf("%w: Shrink of %d ranks", rma.ErrUnsupported, c.group.Size())
	}
	for first := 0; first < len(ids) && err == nil; first += batch {
		part := ids[first:min(first+batch, len(ids))]
		value := make([]byte, start+idSize*len(part))
		membership.Ballot(value).Say(ok)
		if i := c.group.Me - first; i >= 0 && i < len(part) {
			binary.LittleEndian.PutUint32(value[start+idSize*i:], id)
		}
		verdict, err = c.agree(membership.TopicUser, value, "the survivors to shrink")
		for i := 0; i < len(part) && len(verdict) == len(value); i++ {
			part[i] = binary.LittleEndian.Uint32(verdict[start+idSize*i:])
		}
	}
	return ids, verdict, err
}
