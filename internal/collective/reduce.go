package collective

import (
	"fmt"
	"math/bits"
	"sync"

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

// check checks the arguments that all ranks share.
func (c *Team) check(typ *datatype.Type, root int) error {
	if c.g.Mixed && typ.CheckPortable() != nil {
		return group.Blame(-1, typ.CheckPortable())
	}
	return c.g.CheckRank(root)
}

// admit is check that counts a collective which it refuses.
func (c *Team) admit(typ *datatype.Type, root int) error {
	if err := c.check(typ, root); err != nil {
		return c.Refuse(err)
	}
	return nil
}

// longestPiece is the most bytes that a reduction works on at a time, so that they stay in the cache.
const longestPiece = 512 << 10

// nextPiece returns where the piece that begins at a byte of n ends, and puts in the tag whether it is the last.
// The short one comes first. So if two ranks' lengths differ, the length or the tag of some piece does.
func (c *Team) nextPiece(at, n int) (end int) {
	if end, c.tag = n, c.tag&^tagMore; n-at > longestPiece {
		whole := max(longestPiece/c.typ.Size, 1) * c.typ.Size
		if end = at + (n-at-1)%whole + 1; end < n {
			c.tag |= tagMore
		}
	}
	return end
}

// Reduce combines every rank's src into the root's dst, up a tree.
func (c *Team) Reduce(dst []byte, src Data, by Operator, root int) (err error) {
	if err := c.admit(src.Type, root); err != nil {
		return err
	}
	c.begin(withRoot(withOp(tagReduce, by.Op), root), src.Type)
	defer c.end(&err)
	var b branch
	c.towards(&b, root)
	n := len(src.Bytes)
	if c.g.Me == root {
		c.need("dst", dst, n)
	}
	if c.g.Me == root && n > longestPiece {
		defer c.unstage(dst)
		src.Bytes, dst = c.stage(src.Bytes, dst)
	}
	sending := uint64(1)<<b.count - 1 // the children that have more pieces
	for at, more := 0, true; (more || sending != 0) && !c.broken; {
		end := c.nextPiece(at, n)
		sum := src.Bytes[at:end]
		if sending != 0 {
			var in []byte
			sum, in = c.pair(sum)
			for i, child := range b.children[:b.count] {
				if sending&(1<<i) == 0 {
					continue
				}
				if c.receive(int(child), in) {
					by.Combine(sum, in)
				}
				if c.theirTag&tagMore == 0 {
					sending &^= 1 << i
				}
			}
		}
		if c.g.Me != root && more {
			c.send(b.parent, sum)
		} else if c.err == nil {
			bulk.Copy(dst[at:], sum)
		}
		at, more = end, end < n
	}
	return nil
}

// longestStaged is the most bytes for which a reduction in place leaves its input as it was after an error.
const longestStaged = 32 << 20

// stage returns where a reduction in pieces reads and writes: two places that are apart, or the same one.
// The caller must call unstage.
func (c *Team) stage(src, dst []byte) (from, to []byte) {
	switch n := len(src); {
	case c.err != nil || !datatype.Overlap(src, dst[:n]):
	case n <= longestStaged:
		if c.staging = spareStaging.Get().(*[]byte); cap(*c.staging) < n {
			*c.staging = datatype.NewBytes(n)
		}
		*c.staging = (*c.staging)[:n]
		dst = *c.staging
	case &src[0] != &dst[0]:
		src = dst[:copy(dst, src)]
	}
	return src, dst
}

func (c *Team) unstage(dst []byte) {
	if c.staging == nil {
		return
	}
	if c.err == nil {
		bulk.Copy(dst, *c.staging)
	}
	spareStaging.Put(c.staging)
	c.staging = nil
}

var spareStaging = sync.Pool{New: func() any { return new([]byte) }}

// pair returns a copy of src, and as many spare bytes.
func (c *Team) pair(src []byte) (own, spare []byte) {
	n := len(src)
	buf := c.scratch(2 * n)
	bulk.Copy(buf[:n], src)
	return buf[:n], buf[n:]
}

// longReduction is the bytes from which Allreduce shares out the work.
const longReduction = 64 << 10

// Allreduce combines every rank's src into every dst; in rank order, if the operator is the program's.
//
// The first ranks pair up, so that a power of two is left. Those exchange with partners at doubling
// distances. With long data each keeps only half at every step, and a second part retraces the steps
// to collect the pieces. An error reaches every rank in the piece where it arises.
func (c *Team) Allreduce(dst []byte, src Data, by Operator) (err error) {
	if err := c.admit(src.Type, 0); err != nil {
		return err
	}
	n, tag := len(src.Bytes), withOp(tagAllreduce, by.Op)
	if n >= longReduction || c.direct() && n > longestDirect {
		tag |= tagLong
	}
	if hosts := c.g.Hosts; hosts != nil && (hosts.Consecutive || by.Op != 0) {
		tag |= tagByHosts
	}
	c.begin(tag, src.Type)
	defer c.end(&err)
	if c.direct() {
		if c.allreduceDirect(dst, src.Bytes, by); tag&tagLong == 0 || c.err != nil {
			return nil
		}
	}
	if size := c.g.Size(); tag&(tagLong|tagByHosts) == 0 && size&(size-1) == 0 && len(dst) >= n { // the shortest way
		sum, in := c.pair(src.Bytes)
		if sum = c.double(&cube{size: size, me: c.g.Me}, sum, in, by); c.err == nil {
			copy(dst, sum)
		}
		return nil
	}
	if c.need("dst", dst, n); tag&tagLong == 0 || c.err != nil {
		sum, in := c.pair(src.Bytes[:c.nextPiece(0, n)])
		if sum = c.allreduce(sum, sum, in, by); c.err == nil {
			bulk.Copy(dst, sum)
		}
		return nil
	}
	from, to := c.stage(src.Bytes, dst)
	defer c.unstage(dst)
	for at := 0; at < n && c.err == nil; {
		end := c.nextPiece(at, n)
		c.allreduce(to[at:end], from[at:end], c.scratch(end-at), by)
		at = end
	}
	return nil
}

// longestDirect is the most bytes of an Allreduce that every rank combines by itself.
const longestDirect = 4 << 10

// allreduceDirect takes one step. With tagLong it only shows every rank whether all have that.
func (c *Team) allreduceDirect(dst, src []byte, by Operator) {
	if c.need("dst", dst, len(src)); c.tag&tagLong != 0 {
		src = nil
	}
	all := c.even(c.g.Size(), len(src))
	if c.pairwise(func(int) []byte { return src }, all); c.err != nil || len(src) == 0 {
		return
	}
	for rank := 1; rank < c.g.Size(); rank++ {
		by.Combine(all.run(0, 1), all.run(rank, rank+1))
	}
	copy(dst, all.run(0, 1))
}

// allreduce reduces one piece, and returns the result. With tagLong that is in sum; without, src is sum, and
// the result may be in spare.
func (c *Team) allreduce(sum, src, spare []byte, by Operator) []byte {
	if c.tag&tagByHosts != 0 {
		return c.allreduceByHosts(sum, src, spare, by)
	}
	return c.allreduceAmong(c.everyone(), sum, src, spare, by)
}

func (c *Team) allreduceAmong(p party, sum, src, spare []byte, by Operator) []byte {
	cube := cube{size: 1 << (bits.Len(uint(p.size)) - 1), of: p}
	cube.pairs = p.size - cube.size
	paired := p.me < 2*cube.pairs
	switch {
	case !paired:
		cube.me = p.me - cube.pairs
	case p.me%2 == 1:
		c.send(p.rank(p.me-1), src)
		c.receive(p.rank(p.me-1), sum)
		return sum
	default:
		cube.me = p.me / 2
		c.merge(p.rank(p.me+1), nobody, nil, sum, src, spare, by)
		src = sum
	}
	if c.tag&tagLong != 0 {
		c.reduceByHalves(&cube, 1, sum, src, spare, by)
	} else {
		sum = c.double(&cube, sum, spare, by)
	}
	if paired {
		c.send(p.rank(p.me+1), sum)
	}
	return sum
}

// double reduces over a cube by recursive doubling, and returns sum or spare with the result.
func (c *Team) double(q *cube, sum, spare []byte, by Operator) []byte {
	for d := 1; d < q.size; d *= 2 {
		if partner := q.partner(d); c.step(partner, sum, partner, spare) {
			if partner < c.g.Me {
				sum, spare = spare, sum
			}
			by.Combine(sum, spare)
		}
	}
	return sum
}

// merge is a step that makes sum the combination of own and of what a rank sends. own is sum, or apart from it.
func (c *Team) merge(from, to int, out, sum, own, spare []byte, by Operator) {
	inPlace, commutes := len(sum) == 0 || &sum[0] == &own[0], by.Op != 0
	switch in := spare[:len(sum)]; {
	case !inPlace && (commutes || from < c.g.Me):
		if c.step(to, out, from, sum) {
			by.Combine(sum, own)
		}
	case !c.step(to, out, from, in):
	case commutes || from > c.g.Me:
		if !inPlace {
			bulk.Copy(sum, own)
		}
		by.Combine(sum, in)
	default:
		by.Combine(in, own)
		bulk.Copy(sum, in)
	}
}

// A cube is a power of two of a party: the first of each pair, and all the rest.
type cube struct {
	size, pairs, me int
	of              party
}

// partner returns the rank whose place differs from this one's in the bit d.
func (q *cube) partner(d int) int {
	other := q.me ^ d
	return q.of.rank(other + min(other, q.pairs))
}

// reduceByHalves makes sum the reduction of src over the cube's dimensions from d up.
func (c *Team) reduceByHalves(q *cube, d int, sum, src, spare []byte, by Operator) {
	if d == q.size {
		if len(sum) > 0 && &sum[0] != &src[0] {
			bulk.Copy(sum, src)
		}
		return
	}
	partner, middle := q.partner(d), len(sum)/c.typ.Size/2*c.typ.Size
	mine, theirs, own, out := sum[:middle], sum[middle:], src[:middle], src[middle:]
	if q.me&d != 0 {
		mine, theirs, own, out = theirs, mine, out, own
	}
	c.merge(partner, partner, out, mine, own, spare, by)
	if c.reduceByHalves(q, 2*d, mine, mine, spare, by); !c.diverged {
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
