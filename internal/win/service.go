package win

import (
	"errors"

	"github.com/onesided/onesided/internal/lock"
	"github.com/onesided/onesided/internal/transport"
)

var errMalformed = errors.New("it sent a malformed message about a window")

func (r *resource) Place(from int, h transport.Header, n int) []byte {
	w := (*Window)(r)
	if l := w.endpoints[from].opened.Load(); h.Kind == kindData && l != nil {
		return l.place(&h, n)
	}
	if h.Kind == kindPut && w.owner == nil && !w.g.Revoked() {
		return w.bytesAt(h.X, uint64(n))
	}
	return nil
}

func (r *resource) Deliver(from int, h transport.Header, payload []byte) {
	w, ok := (*Window)(r), true
	switch l := w.endpoints[from].opened.Load(); {
	case h.Kind < lock.FirstFreeKind:
		ok = w.Locks.Deliver(from, &h, payload)
	case w.owner != nil:
		ok = false
	case h.Kind == kindBatch || h.Kind == kindPut || h.Kind == kindAccumulate || h.Kind == kindGet || h.Kind == kindPost || h.Kind == kindProbe:
		w.server.serve(from, &h, payload)
	case (h.Kind == kindReply || h.Kind == kindData) && l != nil:
		ok = l.onReply(&h, payload)
	case h.Kind == kindQueued && l != nil:
		l.onQueued(&h)
	case h.Kind == kindCounted:
		w.wakeCount(int(h.B))
	case h.Kind == kindChanged:
		w.g.Wake(eventChange)
	case h.Kind == kindLeave:
		w.server.evict(from)
	default:
		ok = false
	}
	if !ok {
		w.g.Evict(from, errMalformed)
	}
}

// resolve points a spot at n > 0 bytes of this rank's part, and reports whether it has them.
func (w *Window) resolve(s *spot, offset, n uint64) bool {
	if w.flavor == FlavorDynamic {
		r, mem := w.regions.span(offset, offset+n)
		s.mem, s.stripes, offset = mem, &r.stripes, offset-r.start
	} else if m := w.self().mapping.Load(); m != nil {
		s.mem, s.stripes = m.Mem, &m.Stripes
	} else {
		return false
	}
	s.offset = int(offset)
	return n > 0 && n <= uint64(len(s.mem)) && offset <= uint64(len(s.mem))-n
}

// bytesAt returns n > 0 bytes of this rank's part, or nil if it does not have them.
func (w *Window) bytesAt(offset, n uint64) []byte {
	var s spot
	if !w.resolve(&s, offset, n) {
		return nil
	}
	return s.bytes()[:n]
}
