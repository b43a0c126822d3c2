// Package memory owns the memory that a rank opens to its peers: it counts the users of each block,
// describes it to the peers, and has the locks that make accumulating calls atomic.
package memory

import (
	"fmt"
	"math"
	"sync"

	"github.com/onesided/onesided/internal/datatype"
	"github.com/onesided/onesided/internal/sorted"
	"github.com/onesided/onesided/internal/sys/debug"
	"github.com/onesided/onesided/internal/transport"
	"github.com/onesided/onesided/rma"
)

// Heap is one rank's blocks of shared memory.
type Heap struct {
	mapper transport.Mapper
	order  *debug.Order
	holder uint32              // what this rank writes into a stripe
	dead   func(rank int) bool // whether a stripe may be taken from a rank

	mu     sync.Mutex
	blocks sorted.Map[*block] // by address
}

// A block goes back to the mapper with its last user: a segment, or the program until Free.
type block struct {
	mem     []byte
	users   int
	program bool // it is from Alloc, and not yet freed
}

// NewHeap returns the empty heap of a rank. Its memory goes when the mapper closes.
func NewHeap(mapper transport.Mapper, rank int, order *debug.Order, dead func(rank int) bool) *Heap {
	return &Heap{mapper: mapper, order: order, holder: littleEndian(uint32(rank + 1)), dead: dead}
}

// Bytes returns n*size, or an error if this rank cannot address that much.
func Bytes(n, size int) (int, error) {
	switch {
	case n < 0:
		return 0, fmt.Errorf("%w: negative length %d", rma.ErrArg, n)
	case n > math.MaxInt/2/size:
		return 0, fmt.Errorf("%w: %d elements of %d bytes are more than this rank can address", rma.ErrNoMemory, n, size)
	}
	return n * size, nil
}

func (h *Heap) allocate(by func(int) ([]byte, error), n int, program bool) (*block, error) {
	mem, err := by(n)
	if err != nil {
		return nil, err
	}
	b := &block{mem, 1, program}
	h.mu.Lock()
	defer h.mu.Unlock()
	h.blocks.Put(datatype.Address(mem), b)
	return b, nil
}

// find returns the block that holds all of mem, or nil.
func (h *Heap) find(mem []byte) *block {
	start, b, ok := h.blocks.Floor(datatype.Address(mem))
	if !ok || datatype.Address(mem)-start+uint64(len(mem)) > uint64(len(b.mem)) {
		return nil
	}
	return b
}

// drop takes a user from a block. The caller holds mu.
func (h *Heap) drop(b *block) {
	if b.users--; b.users == 0 {
		h.blocks.Delete(datatype.Address(b.mem))
		h.mapper.Release(b.mem)
	}
}

// Alloc returns n > 0 zeroed bytes for the program.
func (h *Heap) Alloc(n int) ([]byte, error) {
	b, err := h.allocate(h.mapper.Allocate, n, true)
	if err != nil {
		return nil, err
	}
	return b.mem, nil
}

// Free takes back what Alloc returned, as soon as no window exposes it.
func (h *Heap) Free(mem []byte) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	b := h.find(mem)
	if b == nil || !b.program || datatype.Address(b.mem) != datatype.Address(mem) {
		return fmt.Errorf("%w: the memory is not from AllocMem, or was freed already", rma.ErrArg)
	}
	b.program = false
	h.drop(b)
	return nil
}
