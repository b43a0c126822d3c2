package collective

import (
	"fmt"

	"github.com/onesided/onesided/internal/datatype"
	"github.com/onesided/onesided/internal/datatype/bulk"
	"github.com/onesided/onesided/rma"
)

// allgather fills the blocks of all ranks, from this one on. Even blocks are not scratch.
func (c *Team) allgather(b blocks, mine []byte) {
	if c.g.Hosts != nil && b.starts == nil {
		c.allgatherByHosts(b.buf, mine, c.g.Me)
		return
	}
	bulk.Copy(b.run(0, 1), mine)
	c.bruck(c.everyone(), b.run)
}

// bruck fills a party's blocks, from this rank's on, by Bruck's doubling.
func (c *Team) bruck(p party, run func(i, j int) []byte) {
	for d := 1; d < p.size; d *= 2 {
		n := min(d, p.size-d)
		c.step(p.rank(wrap(p.me+p.size-d, p.size)), run(0, n), p.rank(wrap(p.me+d, p.size)), run(d, d+n))
	}
}

// Allgather puts every rank's src in every dst, in rank order.
func (c *Team) Allgather(dst []byte, src Data) (err error) {
	if err := c.admit(src.Type, 0); err != nil {
		return err
	}
	c.begin(tagAllgather, src.Type)
	defer c.end(&err)
	me, size := c.g.Me, c.g.Size()
	b := blocks{size: len(src.Bytes)}
	total := c.times(size, b.size)
	if c.need("dst", dst, total); c.g.Hosts != nil {
		c.allgatherByHosts(dst, src.Bytes, 0)
		return nil
	}
	doubling := size&(size-1) == 0
	direct := doubling && b.size >= longBlock && c.err == nil
	if b.buf = dst; !direct {
		b = c.even(size, b.size)
	}
	if doubling { // partners swap runs of blocks that are in their places
		d := 1
		if direct && size > 1 && !datatype.Overlap(src.Bytes, dst) { // the partner need not wait for the copy
			c.step(me^d, src.Bytes, me^d, b.run(me^d, (me^d)+1))
			d *= 2
		}
		for bulk.Copy(b.run(me, me+1), src.Bytes); d < size; d *= 2 {
			mine := me &^ (d - 1)
			c.step(me^d, b.run(mine, mine+d), me^d, b.run(mine^d, (mine^d)+d))
		}
		me = 0
	} else {
		c.allgather(b, src.Bytes)
	}
	if c.err == nil && !direct {
		rotate(dst, b.buf, me*b.size)
	}
	return nil
}

// Allgatherv returns every rank's src.
func (c *Team) Allgatherv(src Data) (parts [][]byte, err error) {
	if err := c.admit(src.Type, 0); err != nil {
		return nil, err
	}
	c.begin(tagAllgatherv, sizeType)
	defer c.end(&err)
	sizes := make([]uint64, c.g.Size())
	c.allgather(blocksOf(sizes), datatype.Bytes([]uint64{uint64(len(src.Bytes))}))
	b := c.uneven(sizes, src.Type)
	if c.allgather(b, src.Bytes); c.err != nil {
		return nil, nil
	}
	return b.parts(c.g.Me), nil
}

// longBlock is the bytes from which Alltoall sends each block straight to its rank.
const longBlock = 1 << 10

// Alltoall sends block r of src to rank r, and puts the block from rank r in dst.
func (c *Team) Alltoall(dst []byte, src Data) (err error) {
	if err := c.admit(src.Type, 0); err != nil {
		return err
	}
	size, elements, tag := c.g.Size(), len(src.Bytes)/src.Type.Size, tagAlltoall
	block := elements / size * src.Type.Size
	if block >= longBlock {
		tag |= tagLong
	}
	c.begin(tag, src.Type)
	defer c.end(&err)
	if elements%size != 0 {
		c.fail(fmt.Errorf("%w: src has %d elements, which %d ranks cannot share evenly", rma.ErrRange, elements, size))
	}
	if c.need("dst", dst, len(src.Bytes)); tag&tagLong == 0 {
		c.alltoall(dst, src.Bytes, block)
		return nil
	}
	if size > 2 { // two ranks take the same one step either way
		c.alltoall(nil, nil, 0)
	}
	if c.diverged {
		return nil
	}
	out, in := blocks{buf: src.Bytes, size: block}, blocks{buf: dst, size: block}
	if c.err != nil {
		out, in = blocks{}, blocks{}
	} else if &dst[0] == &src.Bytes[0] {
		out = c.even(size, block)
		bulk.Copy(out.buf, src.Bytes)
	}
	c.pairwise(func(rank int) []byte { return out.run(rank, rank+1) }, in)
	return nil
}

// alltoall is Bruck's: a block that must go i ranks ahead takes the steps that are the bits of i.
func (c *Team) alltoall(dst, src []byte, block int) {
	me, size := c.g.Me, c.g.Size()
	work := c.even(2*size, block)
	out, in := work.run(size, size+size/2), work.run(size+size/2, 2*size)
	if c.err == nil {
		rotate(work.buf, src, (size-me)*block)
	}
	for d := 1; d < size; d *= 2 {
		n := 0
		for i := d; i < size; i += 2 * d {
			n += copy(out[n:], work.run(i, min(i+d, size)))
		}
		if c.step(wrap(me+d, size), out[:n], wrap(me+size-d, size), in[:n]) {
			n = 0
			for i := d; i < size; i += 2 * d {
				n += copy(work.run(i, min(i+d, size)), in[n:])
			}
		}
	}
	for i := 0; i < size && c.err == nil; i++ {
		copy(dst[wrap(me+size-i, size)*block:], work.run(i, i+1))
	}
}

// pairwise exchanges a block with each rank in turn.
func (c *Team) pairwise(out func(rank int) []byte, in blocks) {
	me, size := c.g.Me, c.g.Size()
	for d := 1; d < size; d++ {
		to, from := wrap(me+d, size), wrap(me+size-d, size)
		c.step(to, out(to), from, in.run(from, from+1))
	}
	if c.err == nil {
		bulk.Copy(in.run(me, me+1), out(me))
	}
}

// Alltoallv sends parts[r] to rank r, and returns what each rank sent here.
func (c *Team) Alltoallv(typ *datatype.Type, parts [][]byte) (got [][]byte, err error) {
	if err := c.admit(typ, 0); err != nil {
		return nil, err
	}
	c.begin(tagAlltoallv, sizeType)
	defer c.end(&err)
	if !c.hasParts(parts) {
		parts = make([][]byte, c.g.Size())
	}
	sizes := make([]uint64, c.g.Size())
	for rank, part := range parts {
		sizes[rank] = uint64(len(part))
	}
	c.alltoall(datatype.Bytes(sizes), datatype.Bytes(sizes), sizeType.Size)
	in := c.uneven(sizes, typ)
	if c.pairwise(func(rank int) []byte { return parts[rank] }, in); c.err != nil {
		return nil, nil
	}
	return in.parts(0), nil
}
