package shm

import (
	"encoding/binary"
	"math/bits"
	"sync/atomic"
	"unsafe"

	"golang.org/x/sys/cpu"

	"github.com/onesided/onesided/internal/datatype/bulk"
	"github.com/onesided/onesided/internal/sys"
	"github.com/onesided/onesided/internal/transport"
)

const (
	line       = 64
	cellCount  = 512
	bulkSize   = 256 << 10
	inlineSize = 24
	inboxSize  = int(unsafe.Sizeof(inbox{}))
)

// An inbox is a rank's one queue, written by all of its neighbours under a lock. A message takes a
// cell, and bulk bytes too if its payload does not fit there.
//
// Ranks of any architecture share it, so its words have 32 bits, and those that count are
// little-endian. Each group of words has a pair of cache lines to itself.
type inbox struct {
	// These seldom change, and so come first: the compiler checks a pointer by loading its first byte.
	beat atomic.Uint32 // changes while the owner runs; orders nothing
	left atomic.Uint32 // set before the owner closes its sockets in good order
	// Set once the owner has given up a peer that still runs. Nobody writes to its private memory any more.
	sealed   atomic.Uint32
	identity identity
	_        [2*line - 36]byte

	// The writer's rank+1. Taken by compare-and-swap and freed by an atomic store, which order the
	// plain words after it. That store is also the fence between a cell's stamp and the doorbell.
	writer                 atomic.Uint32
	tail, bulkTail         little
	seenHead, seenBulkHead little
	_                      [2*line - 20]byte

	// How far the reader is. It stores them (release) after its last look at the bytes they free.
	head, bulkHead atomic.Uint32
	// Writers that wait for room set this and then read head; the reader stores head and then reads
	// this. They sleep with a timeout, so a missed wake-up only delays.
	roomWanted atomic.Uint32
	_          [2*line - 12]byte

	// The doorbell. A writer publishes and then reads these; the owner changes one and then looks
	// for a message. Both sides use sequentially consistent atomics, so one of them sees the other.
	asleep, busyPolled, expected atomic.Uint32
	futexWaiting                 atomic.Uint32 // the goroutine that busy-polls sleeps on this
	_                            [2*line - 16]byte

	yielding atomic.Uint32 // the owner is offering its core to other threads; orders nothing
	_        [2*line - 4]byte

	cells [cellCount]cell
	bulk  [bulkSize]byte
}

type cell struct {
	// The cell's position+1. This store publishes the rest (release; the reader's load acquires).
	stamp  atomic.Uint32
	sender little // its rank, and in the low byte the size of an inline payload, or inBulk
	header [transport.HeaderSize]byte
	inline [inlineSize]byte // with inBulk: the payload's size, where it ends among the bulk bytes, and its bulk.Skew
}

const inBulk = 0xff

func (c *cell) from() int { return int(c.sender.get() >> 8) }

// bulkEnd returns where the payload ends, if it is among the bulk bytes.
func (c *cell) bulkEnd() (end uint32, ok bool) {
	return binary.LittleEndian.Uint32(c.inline[4:]), uint8(c.sender.get()) == inBulk
}

var (
	_ [line]byte                                = [unsafe.Sizeof(cell{})]byte{}
	_ [10*line + cellCount*line + bulkSize]byte = [inboxSize]byte{}
)

// le turns a number to little-endian order, or back.
func le(v uint32) uint32 {
	if cpu.IsBigEndian {
		return bits.ReverseBytes32(v)
	}
	return v
}

// yes is a true flag: the same in both byte orders.
const yes = 0x01000001

func flag(on bool) uint32 {
	if on {
		return yes
	}
	return 0
}

type little uint32

func (l little) get() uint32   { return le(uint32(l)) }
func (l *little) set(v uint32) { *l = little(le(v)) }

func inboxAt(mem []byte) *inbox { return (*inbox)(unsafe.Pointer(&mem[:inboxSize][0])) }

// at returns the message at a position, if it is published.
func (in *inbox) at(position uint32) *cell {
	if c := &in.cells[position%cellCount]; c.stamp.Load() == le(position+1) {
		return c
	}
	return nil
}

func padded(size uint32) uint32 { return (size + line - 1) &^ (line - 1) }

func (in *inbox) payload(c *cell) []byte {
	end, ok := c.bulkEnd()
	if !ok {
		size := uint8(c.sender.get())
		return c.inline[:size:size]
	}
	size, skew := binary.LittleEndian.Uint32(c.inline[:]), uint32(c.inline[8])
	return in.bulk[(end-padded(skew+size))%bulkSize+skew:][:size:size]
}

// append adds a message if there is room. The caller is the writer.
func (in *inbox) append(from int, h transport.Packed, payload []byte) bool {
	tail, bulkEnd, size := in.tail.get(), in.bulkTail.get(), uint32(len(payload))
	skew := uint32(bulk.Skew(payload))
	if size > inlineSize {
		if rest := bulkSize - bulkEnd%bulkSize; rest < skew+size {
			bulkEnd += rest // a payload never wraps
		}
		bulkEnd += padded(skew + size)
	}
	if !in.fits(tail, bulkEnd) {
		in.seenHead, in.seenBulkHead = little(in.head.Load()), little(in.bulkHead.Load())
		if !in.fits(tail, bulkEnd) {
			return false
		}
	}
	c := &in.cells[tail%cellCount]
	if size > inlineSize {
		bulk.Copy(in.bulk[(bulkEnd-padded(skew+size))%bulkSize+skew:], payload)
		c.inline[8] = uint8(skew)
		binary.LittleEndian.PutUint64(c.inline[:], uint64(bulkEnd)<<32|uint64(size))
		c.sender.set(uint32(from)<<8 | inBulk)
	} else {
		copy(c.inline[:], payload)
		c.sender.set(uint32(from)<<8 | size)
	}
	h.Encode(&c.header)
	// Nothing touches the cell from here on: that would take its line back from the reader.
	sys.StoreRelease(&c.stamp, le(tail+1))
	in.advance(bulkEnd)
	return true
}

// prefetch takes the lines that the next messages will fill away from the reader, while one of some
// size travels. The caller is the writer.
func (in *inbox) prefetch(size uint32) {
	const cellsAhead, mostBytes = 8, 4<<10 + line
	tail, bulkEnd := in.tail.get(), in.bulkTail.get()
	if tail-in.seenHead.get() < cellCount-cellsAhead {
		sys.PrefetchForWrite(unsafe.Pointer(&in.cells[(tail+cellsAhead)%cellCount]), 0, 1)
	}
	if at := bulkEnd % bulkSize; size > inlineSize && size <= mostBytes && at+size <= bulkSize && in.fits(tail, bulkEnd+size) {
		sys.PrefetchForWrite(unsafe.Pointer(&in.bulk[at]), line, int(padded(size)/line))
	}
}

func (in *inbox) fits(tail, bulkEnd uint32) bool {
	return tail-in.seenHead.get() < cellCount && bulkEnd-in.seenBulkHead.get() <= bulkSize
}

// advance moves the tail past a published cell.
func (in *inbox) advance(bulkEnd uint32) {
	in.bulkTail.set(bulkEnd)
	in.tail.set(in.tail.get() + 1)
}

// repair finishes what a writer that died with the lock left: its message is whole, or unpublished.
func (in *inbox) repair() {
	if in.at(in.tail.get()) != nil {
		in.tail.set(in.tail.get() + 1)
	}
	if c := in.at(in.tail.get() - 1); c != nil {
		if end, ok := c.bulkEnd(); ok {
			in.bulkTail.set(end)
		}
	}
}

// leased is the value of asleep while the owner's goroutine is soon to wake by itself.
const leased = 0x02000002

// ring wakes the owner's goroutine, if a message would otherwise lie unread when it must not. It
// reports false if it has left that to the end of a lease.
func (in *inbox) ring(quiet bool) bool {
	switch expected := in.expected.Load() != 0; {
	case quiet && !expected:
	case in.busyPolled.Load() == 0 && !expected && in.asleep.Load() == leased:
		return false
	default:
		in.urge()
	}
	return true
}

// urge is ring that overrides a lease.
func (in *inbox) urge() {
	if in.busyPolled.Load() != 0 {
		wake(&in.futexWaiting)
	} else {
		wake(&in.asleep)
	}
}

func wake(sleeping *atomic.Uint32) {
	if sleeping.Load() != 0 && sleeping.Swap(0) != 0 {
		sys.Wake(sleeping)
	}
}

// forceWake wakes the owner's goroutine whatever the flags say.
func (in *inbox) forceWake() {
	in.asleep.Store(0)
	sys.Wake(&in.asleep)
}
