package collective

import (
	"fmt"
	"math/bits"

	"github.com/onesided/onesided/internal/datatype"
	"github.com/onesided/onesided/internal/datatype/bulk"
	"github.com/onesided/onesided/internal/group"
	"github.com/onesided/onesided/rma"
)

// The collectives take the elements that this rank gives as a Data, from message.DataOf, and any other
// buffer as bytes of the same type. An argument that is wrong on all ranks alike, such as a root or
// an operator, is refused at once.

// An Operator combines the elements of a reduction. Op is 0 if it is the program's own.
type Operator struct {
	Combine datatype.Kernel
	Op      rma.Op
}

// OperatorOf returns a predefined operator.
func OperatorOf(typ *datatype.Type, op rma.Op) (Operator, error) {
	if op == rma.Replace || op == rma.NoOp {
		return Operator{}, fmt.Errorf("%w: %v is for windows, not for reductions", rma.ErrArg, op)
	}
	combine, err := typ.Kernel(op)
	return Operator{combine, op}, err
}

// admit checks the arguments that all ranks share.
func (c *Team) admit(typ *datatype.Type, root int) error {
	if c.g.Mixed && typ.CheckPortable() != nil {
		return c.Refuse(group.Blame(-1, typ.CheckPortable()))
	}
	if err := c.g.CheckRank(root); err != nil {
		return c.Refuse(err)
	}
	return nil
}

// Reduce combines every rank's src into the root's dst, up a binomial tree.
func (c *Team) Reduce(dst []byte, src Data, by Operator, root int) (err error) {
	if err := c.admit(src.Type, root); err != nil {
		return err
	}
	c.begin(withRoot(withOp(tagReduce, by.Op), root), src.Type)
	t, combine := c.tree(root), by.Combine
	defer c.end(&err)
	sum := src.Bytes
	if c.g.Me == root {
		c.need("dst", dst, len(sum))
	}
	if t.span > 1 {
		var in []byte
		sum, in = c.pair(src.Bytes)
		for d := 1; d < t.span; d *= 2 {
			if c.receive(t.child(d), in) {
				combine(sum, in)
			}
		}
	}
	if c.g.Me != root {
		c.send(t.parent, sum)
	} else if c.err == nil {
		bulk.Copy(dst, sum)
	}
	return nil
}

// pair returns a copy of src, and as many spare bytes.
func (c *Team) pair(src []byte) (own, spare []byte) {
	n := len(src)
	buf := c.scratch(2 * n)
	bulk.Copy(buf[:n], src)
	return buf[:n], buf[n:]
}

// longReduction is the bytes from which Allreduce shares out the work.
const longReduction = 64 << 10

// Allreduce combines every rank's src, in rank order, into every dst.
//
// The first ranks pair up, so that a power of two is left. Those exchange with partners at doubling
// distances. With long data each keeps only half at every step, and a second part retraces the steps
// to collect the pieces.
func (c *Team) Allreduce(dst []byte, src Data, by Operator) (err error) {
	if err := c.admit(src.Type, 0); err != nil {
		return err
	}
	n, tag, combine := len(src.Bytes), withOp(tagAllreduce, by.Op), by.Combine
	if n >= longReduction {
		tag |= tagLong
	}
	c.begin(tag, src.Type)
	defer c.end(&err)
	c.need("dst", dst, n)
	cube := cube{size: 1 << (bits.Len(uint(c.g.Size())) - 1)}
	cube.pairs = c.g.Size() - cube.size
	sum, in := c.pair(src.Bytes)
	paired := c.g.Me < 2*cube.pairs
	switch {
	case !paired:
		cube.me = c.g.Me - cube.pairs
	case c.g.Me%2 == 1:
		c.send(c.g.Me-1, sum)
		if c.receive(c.g.Me-1, sum) {
			bulk.Copy(dst, sum)
		}
		return nil
	default:
		if cube.me = c.g.Me / 2; c.receive(c.g.Me+1, in) {
			combine(sum, in)
		}
	}
	if tag&tagLong != 0 {
		c.reduceByHalves(cube, 1, sum, in, combine)
	} else {
		for d := 1; d < cube.size; d *= 2 {
			if partner := cube.partner(d); c.step(partner, sum, partner, in) {
				if partner < c.g.Me {
					sum, in = in, sum
				}
				combine(sum, in)
			}
		}
	}
	if paired {
		c.send(c.g.Me+1, sum)
	}
	if c.err == nil {
		bulk.Copy(dst, sum)
	}
	return nil
}

// A cube is a power of two of a group's ranks: the first of each pair, and all the rest.
type cube struct{ size, pairs, me int }

// partner returns the rank whose place differs from this one's in the bit d.
func (q cube) partner(d int) int {
	other := q.me ^ d
	return other + min(other, q.pairs)
}

// reduceByHalves makes sum the reduction over the cube's dimensions from d up.
func (c *Team) reduceByHalves(q cube, d int, sum, spare []byte, combine datatype.Kernel) {
	if d == q.size {
		return
	}
	partner, middle := q.partner(d), len(sum)/c.typ.Size/2*c.typ.Size
	mine, theirs := sum[:middle], sum[middle:]
	if q.me&d != 0 {
		mine, theirs = theirs, mine
	}
	switch in := spare[:len(mine)]; {
	case !c.step(partner, theirs, partner, in):
	case q.me&d == 0:
		combine(mine, in)
	default:
		combine(in, mine)
		bulk.Copy(mine, in)
	}
	if c.reduceByHalves(q, 2*d, mine, spare, combine); !c.diverged {
		c.step(partner, mine, partner, theirs)
	}
}

// Scan combines the src of the ranks up to this one into dst; if exclusive, of those before it.
func (c *Team) Scan(dst []byte, src Data, by Operator, exclusive bool) (err error) {
	if err := c.admit(src.Type, 0); err != nil {
		return err
	}
	n, tag, combine := len(src.Bytes), tagScan, by.Combine
	if exclusive {
		tag = tagExscan
	}
	c.begin(withOp(tag, by.Op), src.Type)
	defer c.end(&err)
	wanted := !exclusive || c.g.Me > 0
	if wanted {
		c.need("dst", dst, n)
	}
	buf := c.scratch(3 * n)
	through, before, in := buf[:n], buf[n:2*n], buf[2*n:]
	bulk.Copy(through, src.Bytes)
	for d := 1; d < c.g.Size(); d *= 2 {
		to, from := c.g.Me+d, max(c.g.Me-d, nobody)
		if to >= c.g.Size() {
			to = nobody
		}
		if !c.step(to, through, from, in) || from == nobody {
			continue
		}
		combine(through, in) // every operator commutes
		if exclusive && d == 1 {
			before, in = in, before
		} else if exclusive {
			combine(before, in)
		}
	}
	if exclusive {
		through = before
	}
	if c.err == nil && wanted {
		bulk.Copy(dst, through)
	}
	return nil
}
