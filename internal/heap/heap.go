// Package heap hands out memory that the other ranks of a host can map: what AllocMem returns.
package heap

import (
	"cmp"
	"fmt"
	"math/bits"
	"slices"
	"sync"
	"unsafe"

	"github.com/onesided/onesided/internal/transport"
	"github.com/onesided/onesided/rma"
)

// Small blocks are powers of two, cut from slabs, so that a million of them need few mappings.
// A larger block has a slab of its own.
const (
	slabSize = 1 << 20
	smallest = 16
	largest  = slabSize / 4
)

// Heap is one rank's blocks.
type Heap struct {
	mapper transport.Mapper

	mu    sync.Mutex
	slabs []*slab         // by address
	roomy map[int][]*slab // by block size, the slabs with a free block
}

type slab struct {
	mem   []byte
	key   uint64
	block int
	cut   int         // the bytes that were ever handed out
	free  []int       // the offsets of the blocks that came back
	live  map[int]int // by offset, the number of windows that expose the block
}

// Place says where peers find some memory.
type Place struct {
	Key    uint64 // of the mapping
	Size   int    // of the mapping
	Offset int
}

// New returns an empty heap. Its memory goes when the mapper closes.
func New(mapper transport.Mapper) *Heap { return &Heap{mapper: mapper, roomy: map[int][]*slab{}} }

func address(mem []byte) uintptr { return uintptr(unsafe.Pointer(unsafe.SliceData(mem))) }

// Alloc returns n > 0 zeroed bytes.
func (h *Heap) Alloc(n int) ([]byte, error) {
	block, size := n, n
	if n <= largest {
		block, size = 1<<bits.Len(uint(max(n, smallest)-1)), slabSize
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	if len(h.roomy[block]) == 0 {
		mem, key, err := h.mapper.Allocate(size)
		if err != nil {
			return nil, err
		}
		s := &slab{mem: mem, key: key, block: block, live: map[int]int{}}
		h.slabs = slices.Insert(h.slabs, h.after(address(mem)), s)
		h.roomy[block] = append(h.roomy[block], s)
	}
	s := h.roomy[block][0]
	offset := s.cut
	if last := len(s.free) - 1; last >= 0 {
		offset, s.free = s.free[last], s.free[:last]
		clear(s.mem[offset:][:block])
	} else {
		s.cut += block
	}
	s.live[offset] = 0
	if s.full() {
		h.retire(s)
	}
	return s.mem[offset:][:n:n], nil
}

func (s *slab) full() bool { return len(s.free) == 0 && s.cut == len(s.mem) }

func (h *Heap) retire(s *slab) {
	h.roomy[s.block] = slices.DeleteFunc(h.roomy[s.block], func(other *slab) bool { return other == s })
	if len(h.roomy[s.block]) == 0 {
		delete(h.roomy, s.block)
	}
}

// after returns the index of the first slab that starts beyond an address.
func (h *Heap) after(at uintptr) int {
	i, _ := slices.BinarySearchFunc(h.slabs, at+1, func(s *slab, at uintptr) int { return cmp.Compare(address(s.mem), at) })
	return i
}

// find returns the live block that holds all of mem, and mem's offset in the slab.
func (h *Heap) find(mem []byte) (s *slab, block, offset int) {
	i := h.after(address(mem)) - 1
	if i < 0 || address(mem)-address(h.slabs[i].mem) >= uintptr(len(h.slabs[i].mem)) {
		return nil, 0, 0
	}
	s = h.slabs[i]
	offset = int(address(mem) - address(s.mem))
	block = offset - offset%s.block
	if _, ok := s.live[block]; !ok || len(mem) > block+s.block-offset {
		return nil, 0, 0
	}
	return s, block, offset
}

// Free takes back a block that no window exposes.
func (h *Heap) Free(mem []byte) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	s, block, offset := h.find(mem)
	switch {
	case s == nil || offset != block:
		return fmt.Errorf("%w: the memory is not from AllocMem, or was freed already", rma.ErrArg)
	case s.live[block] > 0:
		return fmt.Errorf("%w: a window still exposes the memory", rma.ErrArg)
	}
	if s.full() {
		h.roomy[s.block] = append(h.roomy[s.block], s)
	}
	delete(s.live, block)
	s.free = append(s.free, block)
	if len(s.live) == 0 && (s.block > largest || len(h.roomy[s.block]) > 1) {
		h.retire(s)
		i := h.after(address(s.mem)) - 1
		h.slabs = slices.Delete(h.slabs, i, i+1)
		h.mapper.Release(s.mem, s.key)
	}
	return nil
}

// Expose returns where peers can map mem, which is not empty, if they can. Until release is called,
// Free refuses it.
func (h *Heap) Expose(mem []byte) (p Place, release func(), ok bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	s, block, offset := h.find(mem)
	if s == nil {
		key, ok := h.mapper.Share(mem)
		return Place{Key: key, Size: len(mem)}, func() { h.mapper.Release(mem, key) }, ok
	}
	s.live[block]++
	return Place{Key: s.key, Size: len(s.mem), Offset: offset}, func() {
		h.mu.Lock()
		defer h.mu.Unlock()
		s.live[block]--
	}, true
}
