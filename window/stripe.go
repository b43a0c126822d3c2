package window

import (
	"bytes"
	"math/bits"
	"sync/atomic"

	"github.com/onesided/onesided/internal/datatype"
	"github.com/onesided/onesided/internal/datatype/layout"
	"github.com/onesided/onesided/internal/sys"
)

// Accumulating calls exclude each other by short locks, each over every sixteenth block of a rank's
// part. That makes them atomic for any operator, type and length, and lets long ones use vectors.
const (
	stripeCount = 16
	stripeBlock = 8 << 10
	longestHold = 64 << 10 // bytes updated at a time
	maxElement  = 16 << 10
)

// A stripe names the world rank that holds it, plus one, so that a dead holder can be replaced.
// Ordering: taking it is a compare-and-swap, and releasing it a store with release semantics.
type stripe struct {
	holder atomic.Uint32
	_      [cacheLine - 4]byte
}

func (s *stripe) release() { sys.StoreRelease(&s.holder, 0) }

// seize takes the stripe over size bytes at an offset, if there is just one, and it is free.
func (h *control) seize(offset, size uintptr, holder uint32) *stripe {
	s := &h.stripes[offset/stripeBlock%stripeCount]
	if offset%stripeBlock+size <= stripeBlock && s.holder.CompareAndSwap(0, holder) {
		return s
	}
	return nil
}

// A spot is the elements that an operation names, in memory of this address space.
type spot struct {
	c      *core
	head   *control
	mem    []byte // from the operation's displacement on
	offset uint64 // of mem in its rank's part
	at     layout.Layout
	unit   layout.Unit
}

// lock takes the stripes over mem[start:][:n], in ascending order, and returns them as a set.
func (s *spot) lock(start, n int) (set uint16) {
	first, last := (s.offset+uint64(start))/stripeBlock, (s.offset+uint64(start+n-1))/stripeBlock
	set = bits.RotateLeft16(uint16(1)<<(last-first+1)-1, int(first%stripeCount))
	for rest := set; rest != 0; rest &= rest - 1 {
		if holder := &s.head.stripes[bits.TrailingZeros16(rest)].holder; !holder.CompareAndSwap(0, s.c.holder) {
			s.c.contend(holder)
		}
	}
	s.c.n.ShowOrder()
	return set
}

func (s *spot) unlock(set uint16) {
	s.c.n.ShowOrder()
	for ; set != 0; set &= set - 1 {
		s.head.stripes[bits.TrailingZeros16(set)].release()
	}
}

func (c *core) contend(holder *atomic.Uint32) {
	var backoff sys.Backoff
	for {
		long := backoff.Pause()
		other := holder.Load()
		if (other == 0 || long && c.abandoned(other)) && holder.CompareAndSwap(other, c.holder) {
			return
		}
	}
}

func (c *core) abandoned(holder uint32) bool {
	if holder > uint32(c.n.Size()) || c.n.Closed() {
		return true
	}
	world := int(holder - 1)
	if world == c.n.Rank {
		return false
	}
	c.n.Watch(world)
	return c.n.Dead(world)
}

// update combines src into the picked elements from number skip on, after saving them in old. Both
// are packed. old is nil if nobody wants it, and src if nothing changes.
func (s *spot) update(skip int, kernel datatype.Kernel, src, old []byte) {
	size, stride := s.unit.Size, s.unit.Stride
	total, most := max(len(src), len(old)), max(longestHold/stride, 1)
	cursor := s.at.Cursor(skip)
	for done := 0; done < total; {
		first, n := cursor.Next(min((total-done)/size, most))
		set := s.lock(first*stride, (n-1)*stride+size)
		pieces, length := n, size
		if stride == size {
			pieces, length = 1, n*size
		}
		for i := range pieces {
			mem := s.mem[(first+i)*stride:][:length]
			if old != nil {
				copy(old[done:], mem)
			}
			if src != nil {
				kernel(mem, src[done:][:length])
			}
			done += length
		}
		s.unlock(set)
	}
}

// swap is a compare-and-swap of the first element. The operands are the expected value, then the new.
func (s *spot) swap(operands, old []byte) {
	mem := s.mem[:len(old)]
	set := s.lock(0, len(mem))
	if copy(old, mem); bytes.Equal(old, operands[:len(mem)]) {
		copy(mem, operands[len(mem):])
	}
	s.unlock(set)
}
