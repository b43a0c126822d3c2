package win

import (
	"github.com/onesided/onesided/internal/datatype"
	"github.com/onesided/onesided/internal/datatype/layout"
	"github.com/onesided/onesided/internal/lock"
	"github.com/onesided/onesided/internal/transport"
	"github.com/onesided/onesided/rma"
)

// A server is the target's end of all links. It runs under the lock of the window's lock.Server,
// which takes the epoch lock in the origins' names.
type server struct {
	w       *Window
	origins map[int]*origin
	decoder layout.Decoder
}

// An origin is the server's state of a rank that it has heard from.
type origin struct {
	rank    int
	holds   uint8 // flagShared, flagExclusive or 0
	fault   fault // the first since the last reply
	refusal fault // of the last records of actCheck
	failed  bool  // its last write did

	// A batch that waits for the lock. Its origin sends nothing more meanwhile.
	head  transport.Header
	batch *buffer
	size  int
}

func lockMode(flags uint8) lock.Mode {
	if flags&flagExclusive != 0 {
		return lock.Write
	}
	return lock.Read
}

func (s *server) serve(from int, h *transport.Header, payload []byte) {
	w, locks := s.w, &s.w.Locks.Server
	locks.Lock()
	defer locks.Unlock()
	switch {
	case locks.Closed:
		return
	case w.g.Revoked():
		w.g.TellRevoked(from)
		return
	case h.Kind == kindPost:
		w.raise(&w.head, w.me, w.postsOf(from))
		return
	}
	o := s.origins[from]
	if o == nil {
		if o = (&origin{rank: from}); s.origins == nil {
			s.origins = map[int]*origin{}
		}
		s.origins[from] = o
	}
	switch wantsLock := h.Kind == kindBatch && h.Flags&flagLock != 0; {
	case h.Kind == kindProbe:
		locks.StepEpoch(from) // the news of a release may be on its way
		s.tellIfQueued(o, h.X)
	case o.batch != nil || wantsLock && o.holds != 0:
		w.g.Evict(from, errMalformed)
	case h.Kind == kindAccumulate:
		s.accumulate(o, h, payload)
	case h.Kind == kindPut:
		s.put(o, h, payload)
	case h.Kind == kindGet:
		s.get(o, h)
	case !wantsLock || locks.TryEpoch(from, lockMode(h.Flags)):
		s.run(o, h, payload)
	default:
		o.head, o.batch, o.size = *h, getBuffer(len(payload)), len(payload)
		copy(o.batch.bytes, payload)
		locks.Enqueue(from, lockMode(h.Flags))
		s.tellIfQueued(o, 0)
	}
}

// resume runs an origin's waiting batch, whose lock is now taken.
func (s *server) resume(rank int) {
	o := s.origins[rank]
	b := o.batch
	if o.batch = nil; !s.w.g.Revoked() {
		s.run(o, &o.head, b.bytes[:o.size])
	}
	b.release()
}

func (o *origin) wrote(f fault) {
	if o.failed = f != 0; o.fault == 0 {
		o.fault = f
	}
}

// reply returns the header of the reply to a message.
func (o *origin) reply(kind uint8, h *transport.Header) transport.Header {
	f := o.fault
	o.fault = 0
	return transport.Header{Kind: kind, X: uint64(f), Y: h.Y}
}

func (s *server) put(o *origin, h *transport.Header, payload []byte) {
	f := newFault(faultRange, h.X)
	if mem := s.w.bytesAt(h.X, uint64(len(payload))); mem != nil {
		move(mem, payload)
		f = 0
	}
	s.written(o, h, f)
}

func (s *server) accumulate(o *origin, h *transport.Header, payload []byte) {
	size := int(h.B >> 8)
	t := task{record: record{Accumulate, rma.Op(h.Code), datatype.Kind(h.Code >> 8), uint8(h.B), uint32(size), h.X}, src: payload}
	if t.unit = (layout.Unit{Size: size, Stride: size}); size == 0 || len(payload) == 0 || len(payload)%size != 0 || !t.wellTyped(1) {
		s.w.g.Evict(o.rank, errMalformed)
		return
	}
	t.at = layout.Contiguous(len(payload) / size)
	s.written(o, h, t.do(s.w))
}

// written ends a large put or accumulate.
func (s *server) written(o *origin, h *transport.Header, f fault) {
	if o.wrote(f); h.Flags&flagAsk != 0 {
		s.w.g.Post(o.rank, o.reply(kindReply, h), nil, transport.Quiet)
	}
}

func (s *server) get(o *origin, h *transport.Header) {
	if uint64(h.B) > uint64(s.w.g.Peer(o.rank).MaxPayload) {
		s.w.g.Evict(o.rank, errMalformed)
		return
	}
	reply, mem := o.reply(kindData, h), s.w.bytesAt(h.X, uint64(h.B))
	if mem == nil {
		reply.B = faultRange
	}
	s.w.g.PostZeroCopy(o.rank, reply, mem, 0)
}

// run does a batch whose lock, if it asks for one, is taken.
func (s *server) run(o *origin, h *transport.Header, records []byte) {
	w := s.w
	o.holds |= h.Flags & flagLock
	most := min(w.g.Peer(o.rank).MaxPayload, longestPiece)
	b := getBuffer(most)
	defer b.release()
	w.n.Order.Atomic() // that of the lock
	results, ok := s.execute(o, records, b.bytes[:0:most])
	if w.n.Order.Atomic(); !ok {
		w.g.Evict(o.rank, errMalformed)
		return
	}
	if h.Flags&flagUnlock != 0 && o.holds != 0 {
		w.Locks.Server.ReleaseEpoch(o.rank, lockMode(o.holds))
		o.holds = 0
	}
	if h.Flags&flagComplete != 0 {
		w.raise(&w.head, w.me, w.completesOf(o.rank))
	}
	if h.Flags&flagAsk != 0 {
		w.g.Post(o.rank, o.reply(kindReply, h), results, transport.Quiet)
	}
}

// evict takes a rank that is lost, or has left, out of this rank's locks, however it got in.
func (s *server) evict(rank int) {
	s.w.Locks.Server.Lock()
	defer s.w.Locks.Server.Unlock()
	delete(s.origins, rank)
	s.w.Locks.Server.Evict(rank)
}
