package window

import (
	"encoding/binary"
	"errors"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/onesided/onesided/internal/datatype"
	"github.com/onesided/onesided/internal/datatype/layout"
	"github.com/onesided/onesided/internal/group"
	"github.com/onesided/onesided/internal/progress/request"
	"github.com/onesided/onesided/internal/transport"
	"github.com/onesided/onesided/rma"
)

// replies is the side of a link that deliveries use.
type replies struct {
	reading sync.Mutex
	reads   []read // from next on, those that await their data, oldest first
	next    int
	partial error // of the earlier pieces of the oldest read's operation

	broken  atomic.Pointer[error] // the peer is lost, or the window closed
	faulted atomic.Pointer[error] // for the next flush
	refused atomic.Bool           // the peer is revoked
}

// A read is a piece of an operation that fetches.
type read struct {
	number uint64 // of the message that asks for it
	dst    []byte
	into   layout.Layout
	skip   int
	size   int
	typ    *datatype.Type // nil for a kindGet, whose data is all of dst
	last   bool

	name    string
	request *request.State
	awaited *buffer
}

// expect queues a read of the next message that asks. The caller holds mu.
func (l *link) expect(o *operation, r read) error {
	l.lastRead = l.asked.Load() + 1
	r.number, r.name, r.request, r.awaited = l.lastRead, o.name, o.request, o.awaited
	l.reading.Lock()
	defer l.reading.Unlock()
	if err := l.broken.Load(); err != nil {
		return *err
	}
	if len(l.reads) == cap(l.reads) && l.next > len(l.reads)/2 {
		l.reads, l.next = slices.Delete(l.reads, 0, l.next), 0
	}
	l.reads = append(l.reads, r)
	return nil
}

// oldest returns the oldest read, if it belongs to a message. The caller holds reading.
func (l *link) oldest(number uint64) *read {
	if l.next < len(l.reads) && l.reads[l.next].number == number {
		return &l.reads[l.next]
	}
	return nil
}

// finish ends the oldest read. An operation's error goes to whoever waits for it, or else to the
// next flush. The caller holds reading.
func (l *link) finish(err error) {
	r := &l.reads[l.next]
	if l.partial == nil {
		l.partial = err
	}
	if r.last {
		switch {
		case r.request != nil:
			r.request.Complete(group.Named(r.name, l.rank, l.partial))
		case r.awaited != nil:
			r.awaited.err = l.partial
		default:
			l.keepFault(l.partial)
		}
		l.partial = nil
	}
	*r = read{}
	if l.next++; l.next == len(l.reads) {
		l.reads, l.next = l.reads[:0], 0
	}
}

func (l *link) keepFault(err error) {
	if err != nil {
		kept := err
		l.faulted.CompareAndSwap(nil, &kept)
	}
}

func (l *link) takeFault() error {
	if l.faulted.Load() != nil {
		if err := l.faulted.Swap(nil); err != nil {
			return *err
		}
	}
	return l.refusal()
}

func (l *link) refusal() error {
	if l.refused.Load() {
		return rma.ErrRevoked
	}
	return nil
}

// fail ends every read and every wait, for good.
func (l *link) fail(err error) {
	l.reading.Lock()
	for _, r := range l.reads[l.next:] {
		if r.request != nil {
			r.request.Complete(group.Named(r.name, l.rank, err))
		}
	}
	l.reads, l.next = nil, 0
	l.broken.CompareAndSwap(nil, &err)
	l.reading.Unlock()
	l.c.n.Wake(l.c.event(eventReply, l.rank))
}

// place returns where the data of a kindData belongs.
func (l *link) place(h *transport.Header, n int) []byte {
	l.reading.Lock()
	defer l.reading.Unlock()
	if r := l.oldest(h.Y); r != nil && r.typ == nil && r.size == n {
		return r.dst
	}
	return nil
}

var errReply = errors.New("it sent a malformed reply about a window")

func (l *link) onReply(h *transport.Header, payload []byte) error {
	l.reading.Lock()
	defer l.reading.Unlock()
	if l.broken.Load() != nil {
		return nil
	}
	if h.Y != l.answered.Load()+1 || h.Y > l.asked.Load() {
		return errReply
	}
	if h.Flags&flagRefused != 0 {
		l.refused.Store(true)
	}
	for r := l.oldest(h.Y); r != nil; r = l.oldest(h.Y) {
		var f fault
		switch size := faultSize + roundUp(r.size, 8); {
		case h.Flags&flagRefused != 0:
			f = faultRevoked
		case r.typ == nil && h.B != 0:
			f = fault(h.B)
		case r.typ == nil && len(payload) == r.size:
			move(r.dst, payload)
		case r.typ != nil && len(payload) >= size:
			if f = fault(binary.LittleEndian.Uint64(payload)); f == 0 {
				r.store(payload[faultSize:][:r.size], l.swap)
			}
			payload = payload[size:]
		default:
			return errReply
		}
		l.finish(f.err(l.c))
	}
	l.keepFault(fault(h.X).err(l.c))
	l.answered.Store(h.Y)
	l.c.n.Wake(l.c.event(eventReply, l.rank))
	return nil
}

// move copies a payload, unless the transport has put it in its place.
func move(dst, payload []byte) {
	if len(payload) > 0 && &dst[0] != &payload[0] {
		copy(dst, payload)
	}
}

func (r *read) store(data []byte, swap bool) {
	if swap {
		r.typ.Swap(data, data)
	}
	if first, isRun := r.into.Run(); isRun {
		copy(r.dst[(first+r.skip)*r.typ.Size:], data)
	} else {
		r.into.Unpack(r.dst, data, layout.Unit{Size: r.typ.Size, Stride: r.typ.Size}, r.skip)
	}
}
