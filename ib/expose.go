//go:build ib

package ib

import (
	"fmt"
	"math/bits"
	"runtime"
	"sync"

	"github.com/onesided/onesided/ib/internal/verbs"
	"github.com/onesided/onesided/rma"
)

const pageSize = 4 << 10

// chunks describes memory that is open to peers. It is cut at every 2^shift bytes from the start
// of its first page, so no aligned word is split.
type chunks struct {
	base  uint64
	shift uint8
	keys  []uint32
}

// locate returns the address and key of an offset, and how many bytes its chunk has from there.
func (c *chunks) locate(offset uint64) (address uint64, key uint32, left int) {
	position := c.base%pageSize + offset
	// An offset past the end is for the peer's device to refuse.
	index := min(position>>c.shift, uint64(len(c.keys)-1))
	return c.base + offset, c.keys[index], int(min(1<<c.shift-position&(1<<c.shift-1), 1<<30))
}

func (c *chunks) encode() []byte {
	wire := append(order.AppendUint64(nil, c.base), c.shift)
	for _, key := range c.keys {
		wire = order.AppendUint32(wire, key)
	}
	return wire
}

func decodeChunks(wire []byte) (c chunks, ok bool) {
	if len(wire) < 13 || len(wire)%4 != 1 {
		return c, false
	}
	c.base, c.shift = order.Uint64(wire), wire[8]
	for wire = wire[9:]; len(wire) > 0; wire = wire[4:] {
		c.keys = append(c.keys, order.Uint32(wire))
	}
	return c, c.shift < 64 && 1<<c.shift >= uint64(pageSize)
}

func (e *endpoint) chunkShift() uint8 {
	return uint8(bits.Len64(min(uint64(e.options.chunk), e.device.MaxRegion, 1<<30)) - 1)
}

func (e *endpoint) Register(mem []byte) (key []byte, release func(), err error) {
	if len(mem) == 0 {
		return nil, nil, fmt.Errorf("%w: no memory to register", rma.ErrArg)
	}
	c := chunks{base: verbs.Address(mem)}
	c.shift = e.chunkShift()
	var pieces [][]byte
	for offset := 0; offset < len(mem); {
		n := min(len(mem)-offset, 1<<c.shift-int((c.base%pageSize+uint64(offset))&(1<<c.shift-1)))
		pieces = append(pieces, mem[offset:offset+n])
		offset += n
	}
	entries, err := e.registry.expose(pieces, e.headroom())
	if err != nil {
		return nil, nil, fmt.Errorf("registering %d bytes with %s: %w", len(mem), e.path.Device, err)
	}
	for _, entry := range entries {
		c.keys = append(c.keys, entry.RemoteKey)
	}
	return c.encode(), sync.OnceFunc(func() {
		// This rank's own transfers may be using the memory as their buffer.
		for !e.registry.withdraw(entries) {
			e.flushAll()
			runtime.Gosched()
		}
	}), nil
}

// peerMemory returns about what one link locks.
func (e *endpoint) peerMemory() int { return linkMemory(e.options.pairs) + e.options.pairs*pairMemory }

// headroom returns the locked memory that a window must leave for the connections still to come.
// Without them, the other ranks could not even be told that it failed.
func (e *endpoint) headroom() int {
	limit := lockLimit()
	if limit == noLimit {
		return 0
	}
	var need uint64
	for rank := range e.links {
		if l := &e.links[rank]; l.address.Pairs != 0 && !l.dialed.Load() {
			need += uint64(e.peerMemory())
		}
	}
	return int(min(need, limit/2, 64<<20))
}
