package group

import (
	"cmp"
	"context"
	"encoding/binary"
	"fmt"

	"github.com/onesided/onesided/internal/node"
	"github.com/onesided/onesided/rma"
)

// Share is a constructor's Allgatherv. It returns every rank's card, or else fails on all ranks,
// even if one dies in it. A status that is not nil fails it with that cause, rank and text.
func (g *Group) Share(card []byte, status error) (cards [][]byte, err error) {
	if err := g.Usable(); err != nil {
		return nil, err
	}
	c := g.begin(tagShare, byteType)
	defer c.end(&err)
	if e, ok := status.(*rma.Error); ok { //nolint:errorlint // the caller's own wrapping is left out
		status = e.Err
	}
	if status != nil {
		card = node.EncodeError(status)
	}
	cards, culprit := c.share(card, status != nil)
	if c.confirm(); c.err == nil && culprit != nobody {
		c.err = blame(culprit, node.DecodeError(cards[culprit]))
	}
	if c.err != nil {
		return nil, nil
	}
	return cards, nil
}

// share returns all cards, and the first rank that failed. Short cards travel with their lengths.
func (c *turn) share(card []byte, failed bool) (cards [][]byte, culprit int) {
	const slotSize, start = 128, 9
	size, me := c.g.Size(), c.g.Me
	slot := append(binary.LittleEndian.AppendUint64(nil, uint64(len(card))), 0)
	if failed {
		slot[start-1] = 1
	}
	slots := blocks{buf: make([]byte, size*slotSize), size: slotSize}
	c.allgather(slots, append(slot, card[:min(len(card), slotSize-start)]...))
	if c.err != nil {
		return nil, nobody
	}
	cards, culprit = make([][]byte, size), nobody
	sizes, long := make([]uint64, size), false
	for i := range size {
		slot, rank := slots.run(i, i+1), wrap(me+i, size)
		if sizes[i] = binary.LittleEndian.Uint64(slot); sizes[i] > slotSize-start {
			long = true
		} else {
			cards[rank] = slot[start:][:sizes[i]:sizes[i]]
		}
		if slot[start-1] != 0 && (culprit == nobody || rank < culprit) {
			culprit = rank
		}
	}
	if long {
		b := c.uneven(sizes, byteType)
		c.allgather(b, card)
		cards = b.parts(me)
	}
	return cards, culprit
}

// confirm makes the turn fail on every rank if it broke on one. A rank that got through waits for
// the verdict: it has heard from all others, so they are sure to vote. The others need not wait, and
// never get through a collective again.
func (c *turn) confirm() {
	g := c.g
	if c.broken && !c.abstained {
		c.abstained = true
		g.vote(topicMaking, ballot(false))
	}
	if c.err != nil {
		return
	}
	verdict, err := g.agree(topicMaking, nil, tagName(c.tag))
	if err != nil || !hasBit(verdict, 0) {
		c.err = err
		return
	}
	c.giveUp(g.awaitTrouble())
}

// awaitTrouble returns the failure or revocation that another rank has met, once it is known here.
func (g *Group) awaitTrouble() error {
	w := g.Node.Wait(g.event(eventBarrier), g.purpose("news of a failure", nobody))
	defer w.End()
	for {
		if err := cmp.Or(g.Err(), g.failure(0)); err != nil {
			return err
		}
		_ = w.Pause(context.Background())
	}
}

func checkCards(cards [][]byte, size int) error {
	for rank, card := range cards {
		if len(card) != size {
			return blame(rank, fmt.Errorf("%w: it is in another constructor", rma.ErrMismatch))
		}
	}
	return nil
}
