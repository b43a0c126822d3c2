// Package segment opens a rank's memory to its peers, by mapping or by RDMA, and reaches theirs.
// Windows and mutex groups are built on it.
package segment

import (
	"encoding/binary"
	"fmt"
	"math"

	"github.com/onesided/onesided/internal/datatype"
	"github.com/onesided/onesided/internal/heap"
	"github.com/onesided/onesided/internal/node"
	"github.com/onesided/onesided/rma"
)

// Segment is memory of this rank that peers may reach. The zero value is empty.
type Segment struct {
	Mem  []byte
	Card Card
	undo []func()
}

// Card is what peers must know of a segment. It means the same on every architecture.
type Card struct {
	Size    uint64
	Key     uint64 // of the mapping that holds it
	Mapping uint64 // that mapping's size; 0 if peers cannot map it
	Offset  uint64 // in that mapping
	Address uint8  // the low bits, for alignment
	RDMA    []byte // its key, if it is registered
}

const cardSize = 4*8 + 1 + 4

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

// Allocate returns a segment of zeroed memory, aligned to a cache line.
func Allocate(n *node.Node, size int) (Segment, error) {
	if size == 0 {
		return Segment{}, nil
	}
	mem, key, err := n.Mapper.Allocate(size)
	if err != nil {
		return Segment{}, err
	}
	s := Of(mem, heap.Place{Key: key, Size: size})
	s.undo = append(s.undo, func() { n.Mapper.Release(mem, key) })
	return s, nil
}

// Expose returns a segment of the caller's memory. Peers can map it if it is from the rank's heap.
func Expose(n *node.Node, mem []byte) Segment {
	if len(mem) == 0 {
		return Segment{}
	}
	place, release, ok := n.Heap.Expose(mem)
	if !ok {
		return Of(mem, heap.Place{})
	}
	s := Of(mem, place)
	s.undo = append(s.undo, release)
	return s
}

// Of returns a segment of memory that something else owns.
func Of(mem []byte, p heap.Place) Segment {
	return Segment{Mem: mem, Card: Card{
		Size: uint64(len(mem)), Key: p.Key, Mapping: uint64(p.Size), Offset: uint64(p.Offset),
		Address: uint8(datatype.Address(mem)),
	}}
}

// Register opens the segment to RDMA.
func (s *Segment) Register(n *node.Node) error {
	if len(s.Mem) == 0 {
		return nil
	}
	key, release, err := n.RDMA.Register(s.Mem)
	if err == nil {
		s.Card.RDMA, s.undo = key, append(s.undo, release)
	}
	return err
}

// Close closes the segment to peers, and frees what Allocate took. Touching Mem never faults.
func (s *Segment) Close() {
	for i := len(s.undo) - 1; i >= 0; i-- {
		s.undo[i]()
	}
	s.undo = nil
}

// Append encodes the card.
func (c Card) Append(b []byte) []byte {
	for _, v := range [...]uint64{c.Size, c.Key, c.Mapping, c.Offset} {
		b = binary.LittleEndian.AppendUint64(b, v)
	}
	b = binary.LittleEndian.AppendUint32(append(b, c.Address), uint32(len(c.RDMA)))
	return append(b, c.RDMA...)
}

// Cut decodes a card from the front of b, and returns what follows it.
func Cut(b []byte) (c Card, rest []byte, ok bool) {
	if len(b) < cardSize {
		return Card{}, nil, false
	}
	le := binary.LittleEndian
	c = Card{Size: le.Uint64(b), Key: le.Uint64(b[8:]), Mapping: le.Uint64(b[16:]), Offset: le.Uint64(b[24:]), Address: b[32]}
	n, rest := le.Uint32(b[33:]), b[cardSize:]
	if uint64(n) > uint64(len(rest)) || c.Mapping != 0 && (c.Offset > c.Mapping || c.Size > c.Mapping-c.Offset) {
		return Card{}, nil, false
	}
	if n > 0 {
		c.RDMA = rest[:n:n]
	}
	return c, rest[n:], true
}
