package collective

import (
	"fmt"

	"github.com/onesided/onesided/internal/datatype"
	"github.com/onesided/onesided/internal/datatype/bulk"
	"github.com/onesided/onesided/internal/message"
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
	if c.direct() {
		c.allgatherDirect(dst, src.Bytes)
		return nil
	}
	doubling := size&(size-1) == 0
	inPlace := doubling && b.size >= longBlock && c.err == nil
	if b.buf = dst; !inPlace {
		b = c.even(size, b.size)
	}
	if doubling { // partners swap runs of blocks that are in their places
		d := 1
		if inPlace && size > 1 && !datatype.Overlap(src.Bytes, dst) { // the partner need not wait for the copy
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
	if c.err == nil && !inPlace {
		rotate(dst, b.buf, me*b.size)
	}
	return nil
}

func (c *Team) allgatherDirect(dst, src []byte) {
	b := blocks{buf: dst, size: len(src)}
	if c.err == nil && datatype.Overlap(src, dst) {
		mine := b.run(c.g.Me, c.g.Me+1)
		src = mine[:copy(mine, src)]
	}
	c.pairwise(func(int) []byte { return src }, b)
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
	if block >= longBlock || c.direct() {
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
	if size > 2 && !c.direct() { // else all ranks take the same steps, whatever their lengths
		c.alltoall(nil, nil, 0)
	}
	if c.diverged {
		return nil
	}
	out, in := blocks{buf: src.Bytes, size: block}, blocks{buf: dst, size: block}
	if c.err != nil {
		out, in = blocks{}, blocks{}
	} else if block > 0 && &dst[0] == &src.Bytes[0] {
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

// atOnce is how many peers a rank exchanges with at a time.
const atOnce = 7

// direct reports whether each rank is to send straight to every other. Where a few ranks share fewer cores, a
// message costs less than the context switch that each further step takes.
func (c *Team) direct() bool {
	return c.g.Node.Packed && c.g.Hosts == nil && c.g.Size() > 2 && c.g.Size() <= atOnce+1
}

// pairwise exchanges a block with every other rank.
func (c *Team) pairwise(out func(rank int) []byte, in blocks) {
	me, size := c.g.Me, c.g.Size()
	for first := 1; first < size && !c.broken; first += atOnce {
		var room [atOnce]message.Pairing
		steps := room[:min(atOnce, size-first)]
		for i := range steps {
			s := &steps[i]
			s.To, s.From = wrap(me+first+i, size), wrap(me+size-first-i, size)
			if s.Out = out(s.To); c.err == nil {
				s.In = in.run(s.From, s.From+1)
			}
		}
		c.exchange(steps)
	}
	if c.err == nil {
		bulk.Copy(in.run(me, me+1), out(me))
	}
}
