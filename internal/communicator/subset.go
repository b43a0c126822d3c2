package communicator

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"

	"github.com/onesided/onesided/internal/errcodec"
	"github.com/onesided/onesided/internal/group"
	"github.com/onesided/onesided/internal/message"
	"github.com/onesided/onesided/rma"
)

// Subset returns the communicator of some ranks, in their order, and nil on any other rank. Only those take part.
//
// Each sends its id to the lowest, which answers with all ids or an error. The tag stands for the set, so
// that a rank which is already in its next Subset is not taken for a member of this one.
func (c *Comm) Subset(ranks []int) (*Comm, error) {
	if err := c.Group().Err(); err != nil {
		return nil, err
	}
	sorted := slices.Sorted(slices.Values(ranks))
	for i, rank := range sorted {
		if err := c.group.CheckRank(rank); err != nil {
			return nil, err
		}
		if i > 0 && rank == sorted[i-1] {
			return nil, fmt.Errorf("%w: rank %d is listed twice", rma.ErrArg, rank)
		}
	}
	if !slices.Contains(ranks, c.group.Me) {
		return nil, nil
	}
	tag, done := int(digest(sorted)&message.MaxTag), make(chan struct{})
	for other, busy := c.subsets.LoadOrStore(tag, done); busy; other, busy = c.subsets.LoadOrStore(tag, done) {
		<-other.(chan struct{})
	}
	defer close(done)
	defer c.subsets.Delete(tag)
	child, status := c.rank.newComm(nil)
	ids, err := c.collectIDs(ranks, sorted[0], tag, child.group.ID, status)
	if err != nil {
		child.group.Abandon()
		return nil, err
	}
	child.group.Open(&c.group, ranks, ids)
	// After a second round all have opened it, so a rank that fails even then can close it for the others to see.
	if _, err := c.collectIDs(ranks, sorted[0], tag, child.group.ID, nil); err != nil {
		_ = child.group.Close()
		return nil, err
	}
	return child, nil
}

func digest(ranks []int) uint64 {
	var b []byte
	for _, rank := range ranks {
		b = binary.LittleEndian.AppendUint32(b, uint32(rank))
	}
	sum := sha256.Sum256(b)
	return binary.LittleEndian.Uint64(sum[:])
}

func (c *Comm) collectIDs(ranks []int, leader, tag int, id uint32, status error) ([]uint32, error) {
	le := binary.LittleEndian
	const idSize = 4
	mine := le.AppendUint64(le.AppendUint32(nil, id), digest(ranks))
	var all []byte
	if c.group.Me != leader {
		if status = c.tell(leader, tag, mine, status); status == nil {
			all, status = c.hear(leader, tag)
		}
	} else {
		for _, rank := range ranks {
			its, err := mine, error(nil)
			if rank != leader {
				its, err = c.hear(rank, tag)
			}
			if err == nil && (len(its) != len(mine) || !bytes.Equal(its[idSize:], mine[idSize:])) {
				err = group.Blame(rank, fmt.Errorf("%w: its list of ranks differs from rank %d's", rma.ErrMismatch, leader))
			}
			if status = cmp.Or(status, err); status == nil {
				all = append(all, its[:idSize]...)
			}
		}
		for _, rank := range ranks {
			if rank != leader {
				_ = c.tell(rank, tag, all, status) // the next round, or the new communicator, finds a death
			}
		}
	}
	var ids []uint32
	for ; len(all) >= idSize; all = all[idSize:] {
		ids = append(ids, le.Uint32(all))
	}
	if status == nil && len(ids) != len(ranks) {
		status = group.Blame(leader, fmt.Errorf("%w: it is in another Subset", rma.ErrMismatch))
	}
	return ids, status
}

// tell sends a record, or else a status, behind one more than the rank to blame.
func (c *Comm) tell(to, tag int, record []byte, status error) error {
	var blamed uint32
	if e, ok := errors.AsType[*rma.Error](group.Blame(c.group.Me, status)); ok {
		blamed, record = uint32(max(e.Rank, 0)+1), errcodec.Encode(e.Err)
	}
	return group.Blame(to, c.messages.SendPrivate(append(binary.LittleEndian.AppendUint32(nil, blamed), record...), to, tag))
}

func (c *Comm) hear(from, tag int) ([]byte, error) {
	b, err := c.messages.ReceivePrivate(from, tag)
	if err != nil || len(b) < 4 {
		return nil, group.Blame(from, err)
	}
	if blamed := binary.LittleEndian.Uint32(b); blamed != 0 {
		return nil, group.Blame(int(blamed-1), errcodec.Decode(b[4:]))
	}
	return b[4:], nil
}
