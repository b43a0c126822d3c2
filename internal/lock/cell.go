package lock

import (
	"fmt"
	"sync/atomic"
	"unsafe"

	"golang.org/x/sys/cpu"
)

// The offsets in a cell. A cell for readers too has a 32-bit count of them per rank after the bytes.
const (
	tokenAt = 8
	bytesAt = 16
	line    = 64
)

// Size returns the bytes of one cell: whole cache lines, so that two cells never share one.
func Size(ranks int, readers bool) int {
	n := bytesAt + 4*quads(ranks)
	if readers {
		n += 4 * ranks
	}
	return (n + line - 1) &^ (line - 1)
}

func quads(ranks int) int { return (ranks + 3) / 4 }

// Waker carries news to the waiters of cells. Wake must not wait.
type Waker interface {
	// Wake makes rank take a Step on a cell; if proxied, the home takes it.
	Wake(cell ID, rank int, proxied bool)
}

// ID names a cell by its home rank, and its index there.
type ID struct{ Home, Index uint32 }

// Cell is one rank's handle on a lock. All zeros in memory is a free lock.
type Cell struct {
	words  *[2]atomic.Uint64 // the word and the token, at the start of the memory; nil if not mapped
	wire   *wire             // if not nil, the words change only through the network card
	waker  Waker
	id     ID
	ranks  int32
	counts int32 // of readers: one per rank, or none
}

// At returns the cell at the start of mem, which is aligned to 8 bytes.
func At(mem []byte, ranks int, readers bool, waker Waker, id ID) Cell {
	_ = mem[Size(ranks, readers)-1]
	c := Cell{words: (*[2]atomic.Uint64)(unsafe.Pointer(&mem[0])), ranks: int32(ranks), waker: waker, id: id}
	if readers {
		c.counts = c.ranks
	}
	return c
}

// bytes returns the ranks' bytes four at a time, as Go has no atomic byte.
func (c *Cell) bytes() []atomic.Uint32 {
	return unsafe.Slice((*atomic.Uint32)(unsafe.Add(unsafe.Pointer(c.words), bytesAt)), quads(int(c.ranks)))
}

// readers returns a rank's count, in a cell that has them.
func (c *Cell) readers(rank int) *atomic.Uint32 {
	return (*atomic.Uint32)(unsafe.Add(unsafe.Pointer(c.words), bytesAt+int(c.ranks+3)&^3+4*rank))
}

func (c *Cell) load() word {
	if c.wire != nil {
		return c.wire.add(0)
	}
	return word(c.words[0].Load())
}

func (c *Cell) swap(old, new word) bool {
	if c.wire != nil {
		return c.wire.swap(old, new)
	}
	return c.words[0].CompareAndSwap(uint64(old), uint64(new))
}

// add adds to the word, and returns the sum.
func (c *Cell) add(delta word) word {
	if c.wire != nil {
		return c.wire.add(delta)
	}
	return word(c.words[0].Add(uint64(delta)))
}

func shift(rank int) int {
	if cpu.IsBigEndian {
		return 8 * (3 - rank&3)
	}
	return 8 * (rank & 3)
}

func (c *Cell) flags(rank int) Flags {
	if c.words == nil {
		return c.wire.flags(rank)
	}
	return c.mappedFlags(rank)
}

func (c *Cell) mappedFlags(rank int) Flags {
	return Flags((*atomic.Uint32)(unsafe.Add(unsafe.Pointer(c.words), bytesAt+rank&^3)).Load() >> shift(rank))
}

func (c *Cell) set(rank int, f Flags) {
	if c.wire != nil && rank == c.wire.rank {
		c.wire.change(f, 0)
		return
	}
	c.bytes()[rank/4].Or(uint32(f) << shift(rank))
}

func (c *Cell) clear(rank int, f Flags) {
	if c.wire != nil && rank == c.wire.rank {
		c.wire.change(0, f)
		return
	}
	c.bytes()[rank/4].And(^(uint32(f) << shift(rank)))
}

// scan returns the first rank after one, round the ring and ending with that one, that wants the cell.
func (c *Cell) scan(after int) (rank int, f Flags, found bool) {
	if c.words == nil {
		return c.wire.scan(after, int(c.ranks))
	}
	return scan(c.bytes(), after, int(c.ranks))
}

func scan(bytes []atomic.Uint32, after, ranks int) (int, Flags, bool) {
	for step := 1; step <= ranks; step++ {
		rank := after + step
		if rank >= ranks {
			rank -= ranks
		}
		quad := bytes[rank/4].Load()
		if f := Flags(quad >> shift(rank)); f&wanting != 0 {
			return rank, f, true
		}
		if quad == 0 {
			step += min(rank|3, ranks-1) - rank
		}
	}
	return 0, 0, false
}

func (c *Cell) hasReaders() bool {
	for i := range int(c.counts) {
		if c.readers(i).Load() != 0 {
			return true
		}
	}
	return false
}

// Token returns a number that is larger than every one before it, and at least now.
func (c *Cell) Token(now uint64) uint64 {
	if c.wire != nil {
		return c.wire.token(now)
	}
	for {
		if last := c.words[1].Load(); c.words[1].CompareAndSwap(last, max(last+1, now)) {
			return max(last+1, now)
		}
	}
}

// Holder returns the rank that holds the cell or died holding it, or -1, and whether it died.
func (c *Cell) Holder() (rank int, died bool) {
	w := c.load()
	if w.state() != held && w.state() != orphaned || w.owner() >= int(c.ranks) {
		return -1, false
	}
	return w.owner(), w.state() == orphaned
}

// String says who has the cell.
func (c *Cell) String() string {
	var readers []int
	for rank := range int(c.counts) {
		if c.Reads(rank) {
			readers = append(readers, rank)
		}
	}
	if w := c.load(); readers == nil || w.state() == held {
		return w.String()
	}
	return fmt.Sprintf("read by ranks %v", readers[:min(len(readers), 16)])
}
