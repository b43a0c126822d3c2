package collective

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/onesided/onesided/internal/datatype"
	"github.com/onesided/onesided/internal/datatype/bulk"
	"github.com/onesided/onesided/internal/group"
	"github.com/onesided/onesided/rma"
)

// Parts are one part for each rank: a List, or else the elements of Buf that Counts and Disps pick. Without
// Disps, those follow each other.
type Parts struct {
	List          [][]byte
	Picked        bool
	Buf           []byte
	Counts, Disps []int
}

// list returns the parts. If they are wrong it fails the collective, and returns empty ones.
func (c *Team) list(name string, p Parts, typ *datatype.Type, written bool) [][]byte {
	parts, err := p.List, error(nil)
	if p.Picked {
		parts, err = p.pick(c.g.Size(), typ.Size, written)
	} else if len(parts) != c.g.Size() {
		err = fmt.Errorf("%d parts for %d ranks", len(parts), c.g.Size())
	}
	if err != nil {
		c.fail(fmt.Errorf("%w: %s has %w", rma.ErrRange, name, err))
		return make([][]byte, c.g.Size())
	}
	return parts
}

func (p Parts) pick(ranks, size int, written bool) ([][]byte, error) {
	if len(p.Counts) != ranks || p.Disps != nil && len(p.Disps) != ranks {
		return nil, fmt.Errorf("%d counts and %d displacements for %d ranks", len(p.Counts), len(p.Disps), ranks)
	}
	parts, length, end, ascending := make([][]byte, ranks), len(p.Buf)/size, 0, true
	for rank, n := range p.Counts {
		at := end
		if p.Disps != nil && n != 0 {
			at = p.Disps[rank]
		}
		if n < 0 || at < 0 || n > length-at {
			return nil, fmt.Errorf("%d elements, and rank %d's part is %d at %d", length, rank, n, at)
		}
		parts[rank], ascending, end = p.Buf[at*size:][:n*size], ascending && at >= end, at+n
	}
	if written && !ascending {
		sorted := slices.DeleteFunc(slices.Clone(parts), func(part []byte) bool { return len(part) == 0 })
		slices.SortFunc(sorted, func(a, b []byte) int { return cmp.Compare(cap(b), cap(a)) })
		for i := 1; i < len(sorted); i++ {
			if datatype.Overlap(sorted[i-1], sorted[i]) {
				return nil, errors.New("parts that overlap")
			}
		}
	}
	return parts, nil
}

// expect fails the collective unless a rank sends as many bytes as their place has.
func (c *Team) expect(place []byte, sent uint64, from int, typ *datatype.Type) {
	if c.err == nil && uint64(len(place)) != sent {
		c.fail(group.Blame(from, fmt.Errorf("%w: it sends %d elements where rank %d expects %d",
			rma.ErrMismatch, sent/uint64(typ.Size), c.g.Me, len(place)/typ.Size)))
	}
}

// expectAll is expect for the sizes of all ranks, from this one on. places may be nil.
func (c *Team) expectAll(places [][]byte, sizes []uint64, typ *datatype.Type) {
	for i := range places {
		rank := wrap(c.g.Me+i, len(sizes))
		c.expect(places[rank], sizes[i], rank, typ)
	}
}

// deliver copies the blocks of all ranks, from this one on, to their places. Without places it returns them.
func (c *Team) deliver(b blocks, places [][]byte) [][]byte {
	if c.err == nil && places == nil {
		return b.parts(c.g.Me)
	}
	for i := 0; i < len(places) && c.err == nil; i++ {
		bulk.Copy(places[wrap(c.g.Me+i, len(places))], b.run(i, i+1))
	}
	return nil
}

// Gatherv puts every rank's src in the root's dst, if that is Picked. Else it returns them there.
func (c *Team) Gatherv(dst Parts, src Data, root int) (parts [][]byte, err error) {
	if err := c.admit(src.Type, root); err != nil {
		return nil, err
	}
	c.begin(withRoot(tagGatherv, root), sizeType)
	t := c.tree(root)
	defer c.end(&err)
	var places [][]byte
	if c.g.Me == root && dst.Picked {
		places = c.list("dst", dst, src.Type, true)
	}
	sizes := make([]uint64, t.span)
	sizes[0] = uint64(len(src.Bytes))
	c.gather(t, blocksOf(sizes))
	c.expectAll(places, sizes, src.Type)
	b := c.uneven(sizes, src.Type, c.g.Me == root && !dst.Picked)
	bulk.Copy(b.run(0, 1), src.Bytes)
	if c.gather(t, b); c.g.Me != root {
		return nil, nil
	}
	return c.deliver(b, places), nil
}

// Scatterv puts this rank's one of the root's parts in dst, if those are Picked. Else it returns a copy.
func (c *Team) Scatterv(dst Data, src Parts, root int) (mine []byte, err error) {
	if err := c.admit(dst.Type, root); err != nil {
		return nil, err
	}
	c.begin(withRoot(tagScatterv, root), sizeType)
	t := c.tree(root)
	defer c.end(&err)
	var parts [][]byte
	if c.g.Me == root {
		parts = c.list("src", src, dst.Type, false)
	}
	sizes := make([]uint64, t.span)
	for i := range parts {
		sizes[i] = uint64(len(parts[t.child(i)]))
	}
	c.scatter(t, blocksOf(sizes))
	b := c.uneven(sizes, dst.Type, false)
	for i := range parts {
		bulk.Copy(b.run(i, i+1), parts[t.child(i)])
	}
	if c.scatter(t, b); !src.Picked {
		dst.Bytes = datatype.NewBytes(len(b.run(0, 1)))
	}
	if c.expect(dst.Bytes, sizes[0], root, dst.Type); c.err != nil {
		return nil, nil
	}
	bulk.Copy(dst.Bytes, b.run(0, 1))
	return dst.Bytes, nil
}

// allgatherSizes returns every rank's size, from this one on.
func (c *Team) allgatherSizes(mine int) []uint64 {
	sizes := make([]uint64, c.g.Size())
	c.allgather(blocksOf(sizes), datatype.Bytes([]uint64{uint64(mine)}))
	return sizes
}

// Allgatherv is Gatherv to every rank.
func (c *Team) Allgatherv(dst Parts, src Data) (parts [][]byte, err error) {
	if err := c.admit(src.Type, 0); err != nil {
		return nil, err
	}
	c.begin(tagAllgatherv, sizeType)
	defer c.end(&err)
	var places [][]byte
	if dst.Picked {
		places = c.list("dst", dst, src.Type, true)
	}
	sizes := c.allgatherSizes(len(src.Bytes))
	c.expectAll(places, sizes, src.Type)
	b := c.uneven(sizes, src.Type, !dst.Picked)
	c.allgather(b, src.Bytes)
	return c.deliver(b, places), nil
}

// Alltoallv sends part r of src to rank r. What each rank sent here goes to dst, if that is Picked, and else is returned.
func (c *Team) Alltoallv(typ *datatype.Type, dst, src Parts) (got [][]byte, err error) {
	if err := c.admit(typ, 0); err != nil {
		return nil, err
	}
	c.begin(tagAlltoallv, sizeType)
	defer c.end(&err)
	var in blocks
	if dst.Picked {
		in.apart = c.list("dst", dst, typ, true)
	}
	if datatype.Overlap(dst.Buf, src.Buf) {
		src.Buf = bytes.Clone(src.Buf)
	}
	parts, sizes := c.list("src", src, typ, false), make([]uint64, c.g.Size())
	for rank, part := range parts {
		sizes[rank] = uint64(len(part))
	}
	c.alltoall(datatype.Bytes(sizes), datatype.Bytes(sizes), sizeType.Size)
	for rank, place := range in.apart {
		c.expect(place, sizes[rank], rank, typ)
	}
	if c.typ = typ; !dst.Picked {
		in = c.uneven(sizes, typ, true)
	}
	if c.pairwise(func(rank int) []byte { return parts[rank] }, in); c.err != nil || dst.Picked {
		return nil, nil
	}
	return in.parts(0), nil
}

// ReduceScatter cuts every src into the lengths of the ranks' dst, and combines each part into its dst.
func (c *Team) ReduceScatter(dst []byte, src Data, by Operator) (err error) {
	if err := c.admit(src.Type, 0); err != nil {
		return err
	}
	c.begin(withOp(tagReduceScatter, by.Op), sizeType)
	defer c.end(&err)
	size, total := c.g.Size(), uint64(0)
	sizes, out := c.allgatherSizes(len(dst)), blocks{buf: src.Bytes, starts: make([]int, size+1)}
	for rank := range size {
		total += sizes[wrap(rank+size-c.g.Me, size)]
		out.starts[rank+1] = int(min(total, uint64(len(src.Bytes))))
	}
	if c.typ = src.Type; total != uint64(len(src.Bytes)) {
		c.fail(fmt.Errorf("%w: src has %d elements, and the dst of all ranks %d", rma.ErrRange, len(src.Bytes)/c.typ.Size, total/uint64(c.typ.Size)))
	}
	in := c.even(size, len(dst))
	if c.pairwise(func(rank int) []byte { return out.run(rank, rank+1) }, in); c.err == nil {
		bulk.Copy(dst, in.run(0, 1))
		for rank := 1; rank < size; rank++ {
			by.Combine(dst, in.run(rank, rank+1))
		}
	}
	return nil
}
