package win

import (
	"cmp"
	"context"
	"encoding/binary"
	"slices"
	"sync/atomic"

	"github.com/onesided/onesided/internal/datatype"
	"github.com/onesided/onesided/internal/datatype/bulk"
	"github.com/onesided/onesided/internal/datatype/layout"
	"github.com/onesided/onesided/internal/group"
	"github.com/onesided/onesided/internal/node"
	"github.com/onesided/onesided/internal/progress/request"
	"github.com/onesided/onesided/internal/sys"
	"github.com/onesided/onesided/internal/transport"
)

// replies is the side of a link that deliveries use.
type replies struct {
	reading   sys.Mutex
	reads     []read // from next on, those that await their data, oldest first
	next      int
	stopwatch stopwatch
	partial   error // of the earlier pieces of the oldest read's operation
	// While a transport writes to the oldest read's buffer, dropReads and fail are put off.
	placing           atomic.Bool
	dropped, breaking error // their causes

	broken  atomic.Pointer[error] // the link is of no more use, and touches no buffer
	faulted atomic.Pointer[error] // for the next flush
}

// A read is a piece of an operation that fetches.
type read struct {
	number uint64 // of the message that asks for it
	dst    []byte // nil once it is dropped
	into   layout.Layout
	skip   int
	size   int
	typ    *datatype.Type // nil for a kindGet, whose data is all of dst
	last   bool

	name    string
	request *request.State
	awaited *buffer
}

// of makes r a piece of an operation.
func (r *read) of(o *operation) *read {
	r.name, r.request, r.awaited = o.name, o.request, o.awaited
	return r
}

// expect queues a read of the next message that asks. The caller holds mu.
func (l *link) expect(r *read) error {
	l.lastRead = l.asked.Load() + 1
	r.number = l.lastRead
	l.reading.Lock()
	defer l.reading.Unlock()
	if l.breaking != nil {
		return l.breaking
	}
	err := l.w.g.Err()
	if err != nil { // dropReads may have come already, and the batch has the read's record
		r.dst, r.request, r.awaited = nil, nil, nil
	}
	if len(l.reads) == cap(l.reads) && l.next > len(l.reads)/2 {
		l.reads, l.next = slices.Delete(l.reads, 0, l.next), 0
	}
	l.reads = append(l.reads, *r)
	return err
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
		case r.dst != nil:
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
	return nil
}

// fail ends every read and every wait, for good.
func (l *link) fail(err error) {
	l.reading.Lock()
	defer l.reading.Unlock()
	l.breaking = cmp.Or(l.breaking, err)
	l.settleDrops()
}

// dropReads ends every read with an error. Its data is thrown away when it comes.
func (l *link) dropReads(err error) {
	l.reading.Lock()
	defer l.reading.Unlock()
	l.dropped = err
	l.settleDrops()
}

// settleDrops carries out dropReads and fail, unless a buffer is in use. The caller holds reading.
func (l *link) settleDrops() {
	err, g := cmp.Or(l.breaking, l.dropped), l.w.g
	if err == nil || l.placing.Load() && g.Gone(l.rank) == nil && !g.IsShut() {
		return
	}
	for i := l.next; i < len(l.reads); i++ {
		r := &l.reads[i]
		if r.request != nil {
			r.request.Complete(group.Named(r.name, l.rank, err))
		} else if r.awaited != nil {
			r.awaited.err = err
		}
		r.dst, r.request, r.awaited = nil, nil, nil
	}
	if l.dropped = nil; l.breaking != nil && l.broken.Load() == nil {
		cause := l.breaking
		l.reads, l.next = nil, 0
		l.broken.Store(&cause)
	}
	l.placing.Store(false)
	g.Wake(eventReply + uint64(l.rank))
}

// awaitPlaced waits until dropReads has taken effect.
func (l *link) awaitPlaced() {
	wait := l.w.g.Wait(eventReply+uint64(l.rank), "the rest of a reply", l.rank, nil)
	defer wait.End()
	for l.placing.Load() {
		_ = wait.Pause(context.Background())
	}
}

// place returns where the data of a kindData belongs.
func (l *link) place(h *transport.Header, n int) []byte {
	l.reading.Lock()
	defer l.reading.Unlock()
	if r := l.oldest(h.Y); r != nil && r.typ == nil && r.size == n && r.dst != nil {
		l.placing.Store(true)
		return r.dst
	}
	return nil
}

// onReply takes a reply, and reports false if it is malformed.
func (l *link) onReply(h *transport.Header, payload []byte) bool {
	l.reading.Lock()
	defer l.reading.Unlock()
	if l.placing.Load() {
		l.placing.Store(false)
		l.settleDrops()
	}
	if l.broken.Load() != nil {
		return true
	}
	if h.Y != l.answered.Load()+1 || h.Y > l.asked.Load() {
		return false
	}
	for r := l.oldest(h.Y); r != nil; r = l.oldest(h.Y) {
		var f fault
		switch size := faultSize + roundUp(r.size, 8); {
		case r.dst == nil:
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
			return false
		}
		l.finish(f.err(l.w))
	}
	l.keepFault(fault(h.X).err(l.w))
	if s := &l.stopwatch; s.number == h.Y {
		l.timings.For(s.size).Record(node.Streamed, s.size, sys.Now()-s.began)
	}
	l.answered.Store(h.Y)
	l.w.g.Wake(eventReply + uint64(l.rank))
	return true
}

// move copies a payload, unless the transport has put it in its place.
func move(dst, payload []byte) {
	if len(payload) > 0 && &dst[0] != &payload[0] {
		bulk.Copy(dst, payload)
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
