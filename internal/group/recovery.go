package group

import (
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/onesided/onesided/internal/transport"
	"github.com/onesided/onesided/rma"
)

// A value of topicUser begins with a set of bits: bit 0 says no, and bit r+1 that rank r has failed.
// Each rank adds the failures that it knows as it passes the votes on, so the verdict lists every
// rank whose vote is missing from it.

func hasBit(set []byte, bit int) bool { return bit/8 < len(set) && set[bit/8]&(1<<(bit%8)) != 0 }

func (g *Group) setSize() int { return g.Size()/8 + 1 }

func (g *Group) failedSet() (set []byte) {
	for _, rank := range g.Failed() {
		if set == nil {
			set = make([]byte, g.setSize())
		}
		set[(rank+1)/8] |= 1 << ((rank + 1) % 8)
	}
	return set
}

func ballot(ok bool) []byte {
	if ok {
		return nil
	}
	return []byte{1}
}

// adopt returns once this rank, too, has lost the ranks that a verdict lists.
func (g *Group) adopt(verdict []byte) error {
	if hasBit(verdict, g.Me+1) {
		return blame(g.Me, fmt.Errorf("%w: the other ranks have given this one up", rma.ErrRankFailed))
	}
	for rank := range min(g.Size(), 8*len(verdict)) {
		if hasBit(verdict, rank+1) && !g.isGone(rank) {
			g.Node.Evict(g.World(rank), errors.New("another rank lost it"))
			if err := g.Node.AwaitLoss(g.World(rank)); !errors.Is(err, rma.ErrRankFailed) {
				return err
			}
		}
	}
	return nil
}

// Agree returns, on all survivors alike, whether all of them said ok.
func (g *Group) Agree(ok bool) (bool, error) {
	if err := g.Usable(); err != nil {
		return false, err
	}
	g.agreeing.Lock()
	defer g.agreeing.Unlock()
	verdict, err := g.agree(topicUser, ballot(ok), "an agreement")
	if err == nil {
		err = g.adopt(verdict)
	}
	return err == nil && !hasBit(verdict, 0), err
}

// Shrink returns a group of the survivors.
func (g *Group) Shrink() (*Group, error) {
	if err := g.Usable(); err != nil {
		return nil, err
	}
	g.agreeing.Lock()
	defer g.agreeing.Unlock()
	child := g.office.newGroup(nil)
	ids, verdict, err := g.agreeOnIDs(child.register() == nil, child.ID)
	if err == nil {
		err = g.adopt(verdict)
	}
	if err == nil && hasBit(verdict, 0) {
		err = fmt.Errorf("%w: a rank has too many communicators, windows and mutex groups", rma.ErrNoMemory)
	}
	if err != nil {
		child.abandon()
		return nil, err
	}
	var members []int32
	for rank, world := range g.members {
		if rank == g.Me {
			child.Me = len(members)
		}
		if !hasBit(verdict, rank+1) {
			members, child.ids = append(members, world), append(child.ids, ids[rank])
		}
	}
	child.roster = newRoster(g.Node, members)
	child.open()
	return child, nil
}

// agreeOnIDs returns the members' ids for a new group, and the last verdict. That takes one
// agreement for as many ranks as fit in a message. A rank that the last verdict does not list as
// failed has voted in all of them.
func (g *Group) agreeOnIDs(ok bool, id uint32) (ids []uint32, verdict []byte, err error) {
	const idSize = 4
	ids, start := make([]uint32, g.Size()), g.setSize()
	batch := (transport.MinPayload - start) / idSize
	if batch == 0 {
		return nil, nil, fmt.Errorf("%w: Shrink of %d ranks", rma.ErrUnsupported, g.Size())
	}
	for first := 0; first < len(ids) && err == nil; first += batch {
		part := ids[first:min(first+batch, len(ids))]
		value := make([]byte, start+idSize*len(part))
		copy(value, ballot(ok))
		if i := g.Me - first; i >= 0 && i < len(part) {
			binary.LittleEndian.PutUint32(value[start+idSize*i:], id)
		}
		verdict, err = g.agree(topicUser, value, "the survivors to shrink")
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
			return nil, nil, blame(rank, fmt.Errorf("%w: it called Agree, not Shrink", rma.ErrMismatch))
		}
	}
	return ids, verdict, nil
}
