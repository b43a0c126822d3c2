package message

import (
	"encoding/binary"
	"errors"
	"sync"
	"sync/atomic"

	"github.com/onesided/onesided/internal/progress"
	"github.com/onesided/onesided/internal/sys"
	"github.com/onesided/onesided/internal/transport"
)

// A burst of short Isends to one rank travels as one message, a bundle. Each has its tag, its signature and
// its length, as little-endian 32-bit words, and then its data.
const (
	bundledHead    = 3 * 4
	longestBundled = 1 << 10
	// bundleCredit is taken when a bundle begins. What it has not used comes back when it leaves.
	bundleCredit = eagerLimit - overhead
)

// A bundle is the messages to one rank that are held back.
type bundle struct {
	m        *Matcher
	to       int
	deferred progress.Deferred
	filled   atomic.Bool

	mu     sys.Mutex // held while it is sent; no delivery takes it
	data   *[bundleCredit]byte
	size   int
	credit int // that its messages need
}

var spareBundles = sync.Pool{New: func() any { return new([bundleCredit]byte) }}

func (m *Matcher) bundleTo(to int) *bundle {
	if m.bundles.Load() == nil {
		m.bundles.CompareAndSwap(nil, new(make([]atomic.Pointer[bundle], m.g.Size())))
	}
	slot := &(*m.bundles.Load())[to]
	if slot.Load() == nil {
		b := &bundle{m: m, to: to}
		if b.deferred.Flush, b.deferred.Few = b.trySend, 1; m.g.Peer(to).Shared {
			b.deferred.Few = 4 // a packet costs little
		}
		slot.CompareAndSwap(nil, b)
	}
	return slot.Load()
}

// add holds a message back, and reports whether it has.
func (b *bundle) add(d Data, tag int) bool {
	g, cost := b.m.g, len(d.Bytes)+overhead
	if !g.Node.Progress.Holds(&b.deferred) || !g.Calm() {
		return false
	}
	b.mu.Lock()
	ok := g.Err() == nil && (b.data != nil || b.begin()) && b.credit+cost <= bundleCredit
	if ok {
		room := b.data[b.size:]
		binary.LittleEndian.PutUint64(room, uint64(d.Type.Signature)<<32|uint64(tag))
		binary.LittleEndian.PutUint32(room[8:], uint32(len(d.Bytes)))
		b.size, b.credit = b.size+bundledHead+copy(room[bundledHead:], d.Bytes), b.credit+cost
	}
	if b.mu.Unlock(); ok {
		g.Node.Progress.Defer(&b.deferred)
	}
	return ok
}

func (b *bundle) begin() bool {
	flow, world := b.m.flow, b.m.g.World(b.to)
	if !flow.hasCredit(world, bundleCredit) {
		return false
	}
	flow.charge(world, bundleCredit)
	b.data = spareBundles.Get().(*[bundleCredit]byte)
	b.filled.Store(true)
	return true
}

func (b *bundle) header() transport.Header {
	return transport.Header{Kind: kindBundle, Y: uint64(b.credit)}
}

// end follows the sending.
func (b *bundle) end() {
	b.m.flow.unspend(b.m.g.World(b.to), bundleCredit-b.credit)
	spareBundles.Put(b.data)
	b.data, b.size, b.credit = nil, 0, 0
	b.filled.Store(false)
}

// send sends what a bundle holds, which a later message must not pass. The bundle may be nil.
func (b *bundle) send() (err error) {
	if b == nil || !b.filled.Load() {
		return nil
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.data != nil {
		if err = b.m.g.Send(b.to, b.header(), b.data[:b.size], transport.Quiet); err == nil {
			b.end()
		}
	}
	return err
}

// trySend is progress.Deferred.Flush.
func (b *bundle) trySend() bool {
	if !b.mu.TryLock() {
		return false
	}
	defer b.mu.Unlock()
	if g := b.m.g; b.data != nil {
		if g.TrySend(b.to, b.header(), b.data[:b.size], transport.Quiet) != nil && g.Gone(b.to) == nil && !g.IsShut() {
			return false
		}
		b.end()
	}
	return true
}

// Departing implements group.Sender.
func (m *Matcher) Departing() {
	all := m.bundles.Load()
	for to := 0; all != nil && to < len(*all); to++ {
		if b := (*all)[to].Load(); b != nil {
			b.mu.Lock()
			if b.data != nil {
				m.g.Post(to, b.header(), b.data[:b.size], transport.Quiet)
				b.end()
			}
			b.mu.Unlock()
		}
	}
}

func (m *Matcher) onBundle(h *transport.Header, payload []byte) {
	m.mu.Lock()
	rest := m.matchBundle(int(h.A), payload)
	if m.mu.Unlock(); len(rest) > 0 {
		m.g.Evict(int(h.A), errors.New("it sent a malformed bundle of messages"))
	}
}

// matchBundle returns what it cannot read.
func (m *Matcher) matchBundle(from int, b []byte) []byte {
	le, box, owed := binary.LittleEndian, m.box(0), 0
	plain := !m.g.Mixed && !m.g.Peer(from).Swapped
	for len(b) >= bundledHead && uint64(le.Uint32(b[8:])) <= uint64(min(len(b)-bundledHead, longestBundled)) {
		tag, signature, data := le.Uint32(b), le.Uint32(b[4:]), b[bundledHead:][:le.Uint32(b[8:])]
		b = b[bundledHead+len(data):]
		e := envelope{int32(from), int32(tag)}
		if t := box.receives.head; plain && t != nil && t.pending != nil && t.matches(e) && len(t.buf) == len(data) && t.typ.Matches(signature) {
			box.receives.take(t)
			owed += copy(t.buf, data) + overhead
			p := t.pending
			t.buf, t.pending = nil, nil
			m.settle(p, e, count(len(data), t.typ), nil)
		} else {
			m.match(&transport.Header{Kind: kindEager, A: uint32(from), B: tag, X: uint64(signature), Y: uint64(len(data))}, data)
		}
	}
	m.flow.refund(m.g.World(from), owed-overhead)
	return b
}
