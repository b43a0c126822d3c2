package message

import (
	"encoding/binary"
	"math/bits"
	"sync"
	"sync/atomic"

	"github.com/onesided/onesided/internal/datatype/bulk"
	"github.com/onesided/onesided/internal/route"
	"github.com/onesided/onesided/internal/sys"
	"github.com/onesided/onesided/internal/transport"
)

// On one host, a message that is too long for an inbox can still be eager. Its sender copies it into a send buffer
// in its own shared memory, and sends only the header. The data lies there until a receive takes it, and one copy serves
// all receivers of a collective's step. That saves the offer's round trip, and the kernel's pinning of pages.
//
// A message is offered instead if the buffer is full, or its receiver has yet to map it. The first such
// message asks the receiver to do so.
const (
	slotSize   = 64<<10 + 64 // with room for a bulk.Skew
	slotCount  = 32          // the bits of sendBuffer.used
	bufferSize = slotCount * slotSize

	// The longest messages for which two copies are quicker than the kernel's one.
	longestOneWay   = 128 << 10 // between two ranks that have nothing else to do, and can share that copy
	longestExchange = 512 << 10 // between two that are busy
	longestBuffered = 1 << 20   // with several receivers, or where a round trip takes context switches

	// shortestShared is the shortest message for which one copy saves more than the buffer costs.
	shortestShared = 8 << 10
)

// A sendBuffer is one rank's. The slots that a lost rank had yet to read stay used, as it may be alive.
type sendBuffer struct {
	allocate sync.Once
	mem      []byte // nil if there is no memory that peers can map
	location []byte // the payload of kindMap

	mu       sys.Mutex
	used     uint32
	reserved int                 // the slots whose pages have been taken
	runs     [slotCount]struct { // by their first slot
		slots   uint32
		readers int
	}
}

// take returns the lowest run of slots with room for n bytes, which is likely to be in the cache. It has one reader.
func (b *sendBuffer) take(pages transport.Mapper, n int) (first int, ok bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	count := (n + slotSize - 1) / slotSize
	for first = bits.TrailingZeros32(^b.used); first+count <= slotCount; first++ {
		if slots := uint32(1<<count-1) << first; b.used&slots == 0 {
			if end := first + count; end > b.reserved && pages.Reserve(b.mem[b.reserved*slotSize:end*slotSize]) != nil {
				break
			}
			b.used, b.reserved = b.used|slots, max(b.reserved, first+count)
			b.runs[first].slots, b.runs[first].readers = slots, 1
			return first, true
		}
	}
	return 0, false
}

// addReaders frees a run when it has none left.
func (b *sendBuffer) addReaders(first, delta int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	run := &b.runs[first]
	if run.readers += delta; run.readers == 0 {
		b.used &^= run.slots
	}
}

// A peerBuffer is what this rank and one peer know of each other's send buffers.
type peerBuffer struct {
	asked, ready atomic.Bool // the peer was asked to map this rank's; it has

	mu       sys.Mutex
	mem      []byte // the peer's
	borrowed int    // the messages in it that are yet to be received
	lost     bool
}

// mayBuffer reports whether a peer can read this rank's send buffer.
func (f *FlowControl) mayBuffer(world int) bool {
	p, b := &f.credits[world].buffer, &f.buffer
	if p.asked.Load() || p.asked.Swap(true) {
		return p.ready.Load()
	}
	b.allocate.Do(func() {
		mem, err := f.node.Shared.AllocateSparse(bufferSize)
		if err != nil {
			return
		}
		if at, _ := f.node.Shared.Export(mem); at.ChunkSize == 0 {
			f.node.Shared.Release(mem)
		} else {
			b.mem = mem
			b.location, _ = binary.Append(nil, binary.LittleEndian, at) // it has only numbers
		}
	})
	if b.mem != nil {
		f.node.Router.Post(world, transport.Header{Kind: kindMap, Object: route.Registry}, b.location, transport.Quiet)
	}
	return false
}

// mapBuffer answers kindMap, unless the buffer cannot be mapped.
func (f *FlowControl) mapBuffer(world int, location []byte) {
	var at transport.Location
	if _, err := binary.Decode(location, binary.LittleEndian, &at); err != nil || !f.node.Peers[world].Shared {
		return
	}
	f.node.Progress.Go(func() {
		if mem, err := f.node.Shared.Map(world, at, bufferSize); err == nil {
			f.update(world, func(p *peerBuffer) { p.mem = mem })
			f.node.Router.Post(world, transport.Header{Kind: kindMapped, Object: route.Registry}, nil, transport.Quiet)
		}
	})
}

// update changes a peerBuffer. Then it unmaps a lost rank's buffer that has no message left.
func (f *FlowControl) update(world int, change func(*peerBuffer)) {
	p := &f.credits[world].buffer
	p.mu.Lock()
	defer p.mu.Unlock()
	if change(p); p.lost && p.borrowed == 0 && p.mem != nil {
		f.node.Shared.Unmap(p.mem, false)
		p.mem = nil
	}
}

// borrow returns the data of a buffered message, or nil if the header is wrong. The caller must call release.
func (f *FlowControl) borrow(world int, h *transport.Header) (data []byte) {
	f.update(world, func(p *peerBuffer) {
		if at := h.X >> 32; p.mem != nil && at < bufferSize && h.Y <= bufferSize-at {
			data = p.mem[at:][:h.Y]
			p.borrowed++
		}
	})
	return data
}

// Keep implements group.Keeper.
func (m *Matcher) Keep(world int, h transport.Header) (release func()) {
	if h.Flags&flagBuffered == 0 || m.flow.borrow(world, &h) == nil {
		return func() {}
	}
	return func() { m.flow.endBorrow(world) }
}

func (f *FlowControl) endBorrow(world int) { f.update(world, func(p *peerBuffer) { p.borrowed-- }) }

// release gives back what an eager message holds: its credit, or its slots.
func (f *FlowControl) release(world int, h *transport.Header) {
	if h.Flags&flagBuffered == 0 {
		f.refund(world, int(h.Y))
		return
	}
	f.sendRead(world, h)
	f.endBorrow(world)
}

func (f *FlowControl) sendRead(world int, h *transport.Header) {
	f.node.Router.Post(world, transport.Header{Kind: kindRead, Object: route.Registry, Y: h.X >> 32 / slotSize}, nil, transport.Quiet)
}

// A sharedCopy is the data that several steps send at once. The sender counts as one of its readers.
type sharedCopy struct {
	data   []byte
	first  int
	copied bool
}

// isShared reports whether the data of a message is that of the sharedCopy.
func (m *Matcher) isShared(data []byte, flags uint8) bool {
	return len(data) >= shortestShared && flags&flagCollective != 0 && len(data) == len(m.shared.data) && &data[0] == &m.shared.data[0]
}

// endSharing follows the sends of a sharedCopy.
func (m *Matcher) endSharing() {
	if m.shared.copied {
		m.flow.buffer.addReaders(m.shared.first, -1)
	}
	m.shared = sharedCopy{}
}

// sendBuffered sends a message through the send buffer, if that pays and there is room.
func (m *Matcher) sendBuffered(data []byte, to int, h transport.Header) (sent bool, err error) {
	world, b, longest, shared := m.g.World(to), &m.flow.buffer, longestExchange, m.isShared(data, h.Flags)
	switch {
	case shared || m.g.Node.Progress.Crowded():
		longest = longestBuffered
	case h.Flags&(flagAwaited|flagExchanging) == flagAwaited:
		longest = longestOneWay
	}
	if h.Flags&(flagCollective|flagExchanging) == 0 { // a longer one waits for its receive on every transport
		longest = min(longest, creditLimit)
	}
	if len(data) > longest || !m.g.Peer(to).Shared || to == m.g.Me || m.obstacle(int32(to), h.Flags) != nil || !m.flow.mayBuffer(world) {
		return false, nil
	}
	first, ok := m.fill(data, shared)
	if !ok {
		return false, nil
	}
	h.Flags, h.X = h.Flags|flagBuffered, h.X|uint64(first*slotSize+bulk.Skew(data))<<32
	if err = m.g.Send(to, h, nil, transport.Quiet); err != nil {
		b.addReaders(first, -1)
	}
	return true, err
}

// fill returns a run that has the data, and counts a reader of it.
func (m *Matcher) fill(data []byte, shared bool) (first int, ok bool) {
	b := &m.flow.buffer
	if !shared || !m.shared.copied {
		skew, n := bulk.Skew(data), m.g.Node
		if first, ok = b.take(n.Shared, skew+len(data)); !ok && n.Progress.Poll() {
			first, ok = b.take(n.Shared, skew+len(data))
		}
		if ok {
			bulk.Copy(b.mem[first*slotSize+skew:], data)
		}
		if !ok || !shared {
			return first, ok
		}
		m.shared.first, m.shared.copied = first, true
	}
	b.addReaders(m.shared.first, 1)
	return m.shared.first, true
}
