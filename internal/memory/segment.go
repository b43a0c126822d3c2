package memory

import (
	"encoding/binary"
	"fmt"
	"math"
	"slices"

	"github.com/onesided/onesided/internal/datatype"
	"github.com/onesided/onesided/internal/transport"
	"github.com/onesided/onesided/rma"
)

// Segment is memory of this rank that peers may reach. The zero value is empty.
type Segment struct {
	Mem []byte
	Descriptor
	undo []func()
}

// Descriptor is what peers must know of a segment. It means the same on every architecture.
type Descriptor struct {
	Size uint64
	transport.Location
	Address uint64 // in its owner
	RDMA    []byte // its key, if it is registered
}

// DescriptorSize is the bytes of an encoded Descriptor that has no key.
const DescriptorSize = 5*8 + 4

// Allocate returns a segment of n > 0 zeroed bytes.
func (h *Heap) Allocate(n int) (Segment, error) { return h.segment(h.mapper.Allocate, n) }

// AllocateSparse is Allocate for memory whose users each reserve their part.
func (h *Heap) AllocateSparse(n int) (Segment, error) { return h.segment(h.mapper.AllocateSparse, n) }

func (h *Heap) segment(by func(int) ([]byte, error), n int) (Segment, error) {
	b, err := h.allocate(by, n, false)
	if err != nil {
		return Segment{}, err
	}
	return h.export(b.mem, b), nil
}

// Expose returns a segment of any memory. If that lies in a block, the block lasts as long as it.
func (h *Heap) Expose(mem []byte) Segment {
	if len(mem) == 0 {
		return Segment{}
	}
	h.mu.Lock()
	b := h.find(mem)
	if b != nil {
		b.users++
	}
	h.mu.Unlock()
	return h.export(mem, b)
}

func (h *Heap) export(mem []byte, b *block) Segment {
	at, release := h.mapper.Export(mem)
	return Segment{
		Mem: mem, Descriptor: Descriptor{Size: uint64(len(mem)), Location: at, Address: datatype.Address(mem)},
		undo: []func(){func() {
			if release(); b != nil {
				h.mu.Lock()
				defer h.mu.Unlock()
				h.drop(b)
			}
		}},
	}
}

// Part returns size bytes of the segment, which last as long as it does.
func (s *Segment) Part(offset, size int) Segment {
	if size == 0 {
		return Segment{}
	}
	return Segment{Mem: s.Mem[offset:][:size:size], Descriptor: s.Slice(uint64(offset), uint64(size))}
}

// Slice describes size bytes of the memory, from an offset on.
func (d Descriptor) Slice(offset, size uint64) Descriptor {
	d.Size, d.Offset, d.Address = size, d.Offset+offset, d.Address+offset
	return d
}

// Register opens the segment to RDMA.
func (s *Segment) Register(device transport.RDMA) error {
	if len(s.Mem) == 0 {
		return nil
	}
	key, release, err := device.Register(s.Mem)
	if err == nil {
		s.RDMA, s.undo = key, append(s.undo, release)
	}
	return err
}

// Close closes the segment to peers. Touching Mem afterwards never faults.
func (s *Segment) Close() {
	for _, undo := range slices.Backward(s.undo) {
		undo()
	}
	s.undo = nil
}

// Map returns the memory of a segment of a world rank on this host, until the mapper's Unmap. It may
// wait for a connection.
func (d *Descriptor) Map(mapper transport.Mapper, rank int) ([]byte, error) {
	switch {
	case d.Size == 0:
		return nil, nil
	case d.ChunkSize == 0:
		return nil, fmt.Errorf("%w: the memory is not from Allocate or AllocMem", rma.ErrUnsupported)
	case d.ChunkSize > math.MaxInt/2:
		return nil, fmt.Errorf("%w: %d bytes are more than this rank can map", rma.ErrNoMemory, d.ChunkSize)
	}
	return mapper.Map(rank, d.Location, int(d.Size))
}

// Append encodes the descriptor.
func (d Descriptor) Append(b []byte) []byte {
	for _, v := range [...]uint64{d.Size, d.Chunk, d.ChunkSize, d.Offset, d.Address} {
		b = binary.LittleEndian.AppendUint64(b, v)
	}
	b = binary.LittleEndian.AppendUint32(b, uint32(len(d.RDMA)))
	return append(b, d.RDMA...)
}

// Decode reads a descriptor from the front of b, and returns what follows it.
func Decode(b []byte) (d Descriptor, rest []byte, ok bool) {
	if len(b) < DescriptorSize {
		return Descriptor{}, nil, false
	}
	le := binary.LittleEndian
	d.Size, d.Chunk, d.ChunkSize, d.Offset, d.Address = le.Uint64(b), le.Uint64(b[8:]), le.Uint64(b[16:]), le.Uint64(b[24:]), le.Uint64(b[32:])
	n, rest := le.Uint32(b[40:]), b[DescriptorSize:]
	if uint64(n) > uint64(len(rest)) || d.ChunkSize != 0 && (d.Offset > d.ChunkSize || d.Size > d.ChunkSize-d.Offset) {
		return Descriptor{}, nil, false
	}
	if n > 0 {
		d.RDMA = rest[:n:n]
	}
	return d, rest[n:], true
}
