package collective

import (
	"fmt"
	"math/bits"

	"github.com/onesided/onesided/internal/datatype/bulk"
	"github.com/onesided/onesided/internal/message"
	"github.com/onesided/onesided/rma"
)

// A tree is one rank's place in a binomial tree. Its subtree is the span ranks from itself on, round
// the group, and its children are at the distances 2^k within that.
type tree struct{ rank, size, parent, span int }

func (c *Team) tree(root int) tree { return newTree(c.g.Me, c.g.Size(), root) }

func newTree(me, size, root int) tree {
	place := wrap(me+size-root, size)
	if place == 0 {
		return tree{me, size, nobody, size}
	}
	low := place & -place
	return tree{me, size, wrap(me+size-low, size), min(low, size-place)}
}

func (t tree) child(d int) int { return wrap(t.rank+d, t.size) }

// farthest returns the distance of the last child, or 0.
func (t tree) farthest() int { return 1 << bits.Len(uint(t.span-1)) >> 1 }

// Bcast copies the root's data to every rank.
func (c *Team) Bcast(d Data, root int) (err error) {
	if err := c.admit(d.Type, root); err != nil {
		return err
	}
	c.begin(withRoot(tagBcast, root), d.Type)
	defer c.end(&err)
	if c.direct() {
		c.bcastDirect(d.Bytes, root)
		return nil
	}
	var b branch
	c.towards(&b, root)
	c.receive(b.parent, d.Bytes)
	c.spread(&b, d.Bytes)
	return nil
}

// bcastDirect takes one step, from the root to all.
func (c *Team) bcastDirect(data []byte, root int) {
	if c.g.Me != root {
		c.receive(root, data)
	} else if !c.broken {
		var room [atOnce]message.Pairing
		steps := room[:c.g.Size()-1]
		for i := range steps {
			steps[i] = message.Pairing{To: wrap(root+1+i, c.g.Size()), Out: data, From: nobody}
		}
		c.exchange(steps)
	}
}

// gather fills the blocks of the subtree, of which the first is this rank's, and passes them up.
func (c *Team) gather(t tree, b blocks) {
	for d := 1; d < t.span; d *= 2 {
		c.receive(t.child(d), b.run(d, min(2*d, t.span)))
	}
	c.send(t.parent, b.run(0, t.span))
}

// scatter gets the blocks of the subtree, and passes them down.
func (c *Team) scatter(t tree, b blocks) {
	c.receive(t.parent, b.run(0, t.span))
	for d := t.farthest(); d > 0; d /= 2 {
		c.send(t.child(d), b.run(d, min(2*d, t.span)))
	}
}

// Gather puts every rank's src in the root's dst, in rank order.
func (c *Team) Gather(dst []byte, src Data, root int) (err error) {
	if err := c.admit(src.Type, root); err != nil {
		return err
	}
	c.begin(withRoot(tagGather, root), src.Type)
	t := c.tree(root)
	defer c.end(&err)
	b := c.even(t.span, len(src.Bytes))
	if c.g.Me == root {
		c.need("dst", dst, len(b.buf))
	}
	bulk.Copy(b.run(0, 1), src.Bytes)
	if c.gather(t, b); c.g.Me == root && c.err == nil {
		rotate(dst, b.buf, root*b.size)
	}
	return nil
}

// Scatter gives each rank its part of the root's src.
func (c *Team) Scatter(dst Data, src []byte, root int) (err error) {
	if err := c.admit(dst.Type, root); err != nil {
		return err
	}
	c.begin(withRoot(tagScatter, root), dst.Type)
	t := c.tree(root)
	defer c.end(&err)
	b := c.even(t.span, len(dst.Bytes))
	if c.g.Me == root && len(src) != len(b.buf) {
		c.fail(fmt.Errorf("%w: src has %d elements, not %d for each of %d ranks", rma.ErrRange, len(src)/c.typ.Size, b.size/c.typ.Size, c.g.Size()))
	} else if c.g.Me == root {
		rotate(b.buf, src, len(src)-root*b.size)
	}
	if c.scatter(t, b); c.err == nil {
		bulk.Copy(dst.Bytes, b.run(0, 1))
	}
	return nil
}
