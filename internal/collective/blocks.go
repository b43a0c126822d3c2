package collective

import (
	"fmt"
	"math"

	"github.com/onesided/onesided/internal/datatype"
	"github.com/onesided/onesided/internal/datatype/bulk"
	"github.com/onesided/onesided/rma"
)

// blocks is a buffer that holds one block for each of a run of ranks.
type blocks struct {
	buf    []byte
	size   int      // of each block, if they are even
	starts []int    // otherwise where each starts, and the last one ends
	apart  [][]byte // or else the blocks themselves, of which no two are a run
}

// The types of the lengths that go before uneven blocks, and of bytes that are never converted.
var (
	sizeType, _ = datatype.Of[uint64]()
	byteType, _ = datatype.Of[byte]()
)

func blocksOf(sizes []uint64) blocks { return blocks{buf: datatype.Bytes(sizes), size: sizeType.Size} }

// even returns n blocks of scratch.
func (c *Team) even(n, size int) blocks {
	total := c.times(n, size)
	return blocks{buf: c.scratch(total), size: min(size, total)}
}

// uneven returns blocks of the given sizes, or empty ones after an error: new ones to keep, or else scratch.
// From here on the collective's steps carry elements of typ.
func (c *Team) uneven(sizes []uint64, typ *datatype.Type, keep bool) blocks {
	c.typ = typ
	starts := make([]int, len(sizes)+1)
	for i, size := range sizes {
		if size > uint64(math.MaxInt-starts[i]) {
			c.fail(fmt.Errorf("%w: the parts have more bytes than an int can count", rma.ErrNoMemory))
		}
		if c.err == nil {
			starts[i+1] = starts[i] + int(size)
		}
	}
	if c.err != nil {
		clear(starts)
	}
	if !keep {
		return blocks{buf: c.scratch(starts[len(sizes)]), starts: starts}
	}
	return blocks{buf: datatype.NewBytes(starts[len(sizes)]), starts: starts}
}

// run returns the blocks from i up to j.
func (b blocks) run(i, j int) []byte {
	if b.apart != nil {
		return b.apart[i]
	}
	if b.starts != nil {
		return b.buf[b.starts[i]:b.starts[j]:b.starts[j]]
	}
	return b.buf[i*b.size : j*b.size]
}

// parts returns uneven blocks by rank, given the rank of the first.
func (b blocks) parts(first int) [][]byte {
	parts := make([][]byte, len(b.starts)-1)
	for i := range parts {
		parts[wrap(first+i, len(parts))] = b.run(i, i+1)
	}
	return parts
}

// rotate copies src into dst from the offset at, and what is left of it to the start.
func rotate(dst, src []byte, at int) {
	bulk.Copy(dst[at:len(src)], src)
	bulk.Copy(dst[:at], src[len(src)-at:])
}
