package communicator

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"slices"

	"github.com/onesided/onesided/internal/group"
	"github.com/onesided/onesided/rma"
)

// newComm returns a communicator without members, even with an error. It is revoked with parent,
// unless that is nil.
func (r *rank) newComm(parent *group.Group) (*Comm, error) {
	c := &Comm{rank: r}
	c.team.Init(&c.group, &c.messages, r.flow)
	return c, r.registry.Init(&c.group, parent)
}

// shareIDs is collective, and returns every rank's record, each with the id of its child at the end.
func (c *Comm) shareIDs(child *Comm, record []byte, status error) ([][]byte, error) {
	record = binary.LittleEndian.AppendUint32(record, child.group.ID)
	records, err := c.team.Share(record, status)
	if odd := slices.IndexFunc(records, func(r []byte) bool { return len(r) != len(record) }); odd >= 0 {
		err = group.Blame(odd, fmt.Errorf("%w: it is in another constructor", rma.ErrMismatch))
	}
	if err != nil {
		child.group.Abandon()
	}
	return records, err
}

// Dup is collective, and returns an independent duplicate.
func (c *Comm) Dup() (*Comm, error) {
	if err := c.Group().Usable(); err != nil {
		return nil, err
	}
	child, status := c.rank.newComm(nil)
	records, err := c.shareIDs(child, nil, status)
	if err != nil {
		return nil, err
	}
	child.group.Open(&c.group, nil, takeIDs(records))
	return child, nil
}

// takeIDs cuts the id off each record.
func takeIDs(records [][]byte) []uint32 {
	ids := make([]uint32, len(records))
	for rank, record := range records {
		records[rank] = record[:max(len(record)-4, 0)]
		if len(record) >= 4 {
			ids[rank] = binary.LittleEndian.Uint32(record[len(record)-4:])
		}
	}
	return ids
}

// Fork is collective, and opens a window's duplicate, which is revoked with c but not closed with it. The
// ranks share their records and statuses, as in collective.Team.Share, and each passes those to attach.
// That returns the window, or else fails on all ranks.
func (c *Comm) Fork(record []byte, status error, attach func(child *Comm, records [][]byte) (group.Resource, error)) error {
	child, err := c.rank.newComm(c.Group())
	records, err := c.team.Share(binary.LittleEndian.AppendUint32(record, child.group.ID), cmp.Or(status, err))
	ids := takeIDs(records)
	var window group.Resource
	if err == nil {
		window, err = attach(child, records)
	}
	if err != nil {
		child.group.Abandon()
		return err
	}
	child.group.Attach(group.ResourceKinds, window)
	child.group.Open(&c.group, nil, ids)
	return nil
}

// Split is collective, and returns the communicator of the members with this color, ordered by key
// and then by rank; nil for a negative color.
func (c *Comm) Split(color, key int) (*Comm, error) { return c.SplitAlike(color, key, "", nil) }

// SplitAlike is Split that fails on all ranks unless their shapes are the same, and their statuses nil.
func (c *Comm) SplitAlike(color, key int, shape string, status error) (*Comm, error) {
	if err := c.Group().Usable(); err != nil {
		return nil, err
	}
	le := binary.LittleEndian
	child, err := c.rank.newComm(nil)
	mine := le.AppendUint32(le.AppendUint64(le.AppendUint64(nil, uint64(color)), uint64(key)), crc32.ChecksumIEEE([]byte(shape)))
	records, err := c.shareIDs(child, mine, cmp.Or(status, err))
	for rank := 0; rank < len(records) && err == nil; rank++ {
		if le.Uint32(records[rank][16:]) != le.Uint32(mine[16:]) {
			err = group.Blame(rank, fmt.Errorf("%w: its arguments differ from rank %d's %s", rma.ErrMismatch, c.group.Me, cmp.Or(shape, "Split")))
		}
	}
	if err != nil || color < 0 {
		child.group.Abandon()
		return nil, err
	}
	var ranks []int
	for rank, record := range records {
		if le.Uint64(record) == uint64(color) {
			ranks = append(ranks, rank)
		}
	}
	slices.SortStableFunc(ranks, func(a, b int) int {
		return cmp.Compare(int64(le.Uint64(records[a][8:])), int64(le.Uint64(records[b][8:])))
	})
	ids := make([]uint32, len(ranks))
	for i, rank := range ranks {
		ids[i] = le.Uint32(records[rank][20:])
	}
	child.group.Open(&c.group, ranks, ids)
	return child, nil
}

// SplitShared is Split into the communicators whose members can map each other's memory.
func (c *Comm) SplitShared() (*Comm, error) {
	if err := c.Group().Usable(); err != nil {
		return nil, err
	}
	first := 0
	for !c.group.Peer(first).Shared {
		first++
	}
	return c.Split(first, 0)
}

// Self returns the communicator of this rank alone: the same one, until it is closed or revoked.
func (c *Comm) Self() *Comm {
	if c.Group().Size() == 0 {
		return c
	}
	r := c.rank
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.self.Group().Err() != nil {
		r.self, _ = r.newComm(nil) // its calls return the error
		r.self.group.Open(nil, []int{r.node.Rank}, []uint32{r.self.group.ID})
	}
	return r.self
}
