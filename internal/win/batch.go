package win

import (
	"encoding/binary"
	"time"

	"github.com/onesided/onesided/internal/datatype"
	"github.com/onesided/onesided/internal/datatype/layout"
	"github.com/onesided/onesided/internal/progress/request"
	"github.com/onesided/onesided/internal/sys"
	"github.com/onesided/onesided/internal/transport"
	"github.com/onesided/onesided/rma"
)

const (
	// A put or get of more than largest bytes moves straight between its buffer and the window. In a
	// dynamic window that costs a look-up first.
	largest        = maxElement
	largestDynamic = 128 << 10
	// Over shared memory a message costs less than a copy of more than this into a batch.
	largestShared = 1 << 10
	// getsAhead is how many pieces of a get are asked for beside the next, so that all fit in an inbox.
	getsAhead = 3
	// Large accumulates and layouts pass through a buffer at the target, in pieces that stay in the cache.
	longestPiece = 256 << 10

	// pieceRoom is what a layout needs to describe at least one element.
	pieceRoom = 512
	// A batch that no flush sends leaves after between one and two of these.
	backstopDelay = time.Millisecond
)

var byteType, _ = datatype.Of[byte]()

// start starts a valid operation.
func (l *link) start(v *View, o *operation) error {
	if o.at.Count() == 0 && !o.notifies {
		return nil
	}
	if v.unit.Size > maxElement && l.swap {
		return v.tooLarge("moved between byte orders")
	}
	if l.suitsRDMA(v, o) {
		return l.startRDMA(v, o)
	}
	large := l.isLarge(v, o)
	if large && l.w.flavor == FlavorDynamic {
		if r, err := l.lookup(o.offset); err != nil {
			return err
		} else if !r.holds(o.offset, extent(o.at.Span(), v.unit)) {
			if large = false; v.unit.Size > maxElement {
				return o.unattached()
			}
			o.spansRegions = true
		}
	}
	if large && l.timings != nil && o.at.Count()*v.unit.Size > largest && o.action < Accumulate && o.awaited == nil {
		var err error
		if o.copied, err = l.copyAcross(v, o); err != nil || o.copied && !o.notifies {
			return err
		}
	}
	if o.tracked && o.action.fetches() {
		o.request = request.New(&l.w.n.Requests)
	}
	number, err := l.issue(v, o, large)
	if err != nil && o.action.fetches() {
		l.w.returnBuffers() // an earlier piece may be arriving
	}
	if err == nil && o.spansRegions && o.awaited == nil { // a range error is the call's own
		err = l.flush(remotely)
	}
	if o.awaited == nil {
		return err
	}
	if err == nil {
		err = l.await(number, false)
	}
	if err == nil {
		err = o.awaited.err
	}
	return err
}

func (l *link) isLarge(v *View, o *operation) bool {
	size := o.at.Count() * v.unit.Size
	if size <= l.batched || o.action > Accumulate || l.swap {
		return false
	}
	_, at := o.at.Run()
	_, from := o.from.Run()
	_, into := o.into.Run()
	if o.action == Accumulate {
		return at && from && !v.field && l.w.flavor != FlavorDynamic
	}
	return v.unit.Size > maxElement || at && from && into && !v.field && (l.w.flavor != FlavorDynamic || size > largestDynamic)
}

// issue adds an operation to the batch, or sends it. It returns the message that ends its reads.
func (l *link) issue(v *View, o *operation, large bool) (number uint64, err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if err := l.w.g.Err(); err != nil { // Leave may have unlocked
		return 0, err
	}
	l.markIncomplete()
	first, isRun := o.at.Run()
	switch size := o.at.Count() * v.unit.Size; {
	case size == 0 || o.copied:
	case large:
		err = l.sendLarge(v, o)
	case isRun && size <= largest && v.unit.Stride == v.unit.Size:
		err = l.addPlain(v, o, o.offset+uint64(first)*uint64(v.unit.Stride), size)
	case l.w.flavor == FlavorDynamic:
		if err = l.addChecks(v, o); err == nil {
			err = l.addShaped(v, o)
		}
	default:
		err = l.addShaped(v, o)
	}
	if err == nil && o.notifies {
		if err = l.reserve(recordSize, 0); err == nil {
			l.batch = record{action: actNotify, length: uint32(min(o.at.Count(), 1)), offset: uint64(o.slot)}.append(l.batch)
		}
	}
	if err == nil && l.buffer != nil && (o.notifies || o.awaited != nil || o.request != nil && !l.w.n.Progress.Holds(&l.deferred)) {
		err = l.push(0)
	}
	if o.request != nil && l.buffer != nil {
		l.w.n.Progress.Defer(&l.deferred)
	}
	if l.buffer != nil && !l.armed {
		l.arm()
	}
	return l.lastRead, err
}

// reserve makes room in the batch, and in its reply.
func (l *link) reserve(size, replySize int) error {
	if l.buffer != nil && len(l.batch)+size > cap(l.batch) || l.replySize+replySize > l.most {
		if err := l.push(0); err != nil {
			return err
		}
	}
	if l.buffer == nil {
		l.beginBatch()
	}
	return nil
}

func (l *link) beginBatch() {
	l.buffer = getBuffer(0)
	l.batch, l.tail = l.buffer.bytes[:0:bufferSize], tail{}
}

// growBatch moves the batch to a buffer as long as a message can be, which saves packets.
func (l *link) growBatch() {
	b := getBuffer(l.most)
	l.batch = append(b.bytes[:0:l.most], l.batch...)
	l.buffer.release()
	l.buffer = b
}

func (v *View) record(o *operation, form uint8, length int, offset uint64) record {
	return record{o.action, o.operator, v.typ.Operand, form | uint8(v.typ.Align), uint32(length), offset}
}

// addPlain adds an operation on size contiguous bytes.
func (l *link) addPlain(v *View, o *operation, offset uint64, size int) error {
	const slack = 16 // padding, or a swap's second operand
	room, replyRoom := recordSize+slack, 0
	if o.sends() {
		room += size
	}
	if o.action.fetches() {
		replyRoom = faultSize + slack + size
	}
	if err := l.reserve(room, replyRoom); err != nil {
		return err
	}
	l.batch = v.record(o, 0, size, offset).append(l.batch)
	return l.addData(v.typ, o, 0, o.at.Count())
}

// addShaped adds an operation in pieces, each of which names its whole extent.
func (l *link) addShaped(v *View, o *operation) error {
	const overhead = recordSize + 8 + 16 // with the stride, and addPlain's slack
	for skip := 0; skip < o.at.Count(); {
		least := overhead + pieceRoom + v.unit.Size
		if err := l.reserve(least, least); err != nil {
			return err
		}
		if (o.at.Count()-skip)*v.unit.Size > cap(l.batch)-len(l.batch) && cap(l.batch) < l.most {
			l.growBatch()
		}
		room, n := min(cap(l.batch)-len(l.batch), l.most-l.replySize)-overhead, 0
		l.batch = v.record(o, shaped, v.unit.Size, o.offset).append(l.batch)
		l.batch = binary.LittleEndian.AppendUint64(l.batch, uint64(v.unit.Stride))
		l.batch, n = o.at.AppendPiece(l.batch, skip, v.unit.Size, room)
		if err := l.addData(v.typ, o, skip, n); err != nil {
			return err
		}
		skip += n
	}
	return nil
}

// addChecks adds the records of actCheck for an operation.
func (l *link) addChecks(v *View, o *operation) error {
	const overhead = recordSize + 8
	for skip, n := 0, 0; skip < o.at.Count(); skip += n {
		if err := l.reserve(overhead+pieceRoom, 0); err != nil {
			return err
		}
		check := record{action: actCheck, form: shaped, length: uint32(v.unit.Size), offset: o.offset}
		if skip == 0 {
			check.operator = rma.Replace
		}
		l.batch = binary.LittleEndian.AppendUint64(check.append(l.batch), uint64(v.unit.Stride))
		l.batch, n = o.at.AppendPiece(l.batch, skip, 0, cap(l.batch)-len(l.batch))
	}
	return nil
}

// addData ends the record of n elements from number skip on.
func (l *link) addData(typ *datatype.Type, o *operation, skip, n int) error {
	size := n * typ.Size
	if o.sends() {
		data := l.batch[len(l.batch):][:size]
		if first, isRun := o.from.Run(); o.action == Swap {
			data = append(data[:0], o.src...)
		} else if isRun {
			copy(data, o.src[(first+skip)*typ.Size:])
		} else {
			o.from.Pack(data, o.src, layout.Unit{Size: typ.Size, Stride: typ.Size}, skip)
		}
		if l.swap {
			typ.Swap(data, data)
		}
		l.batch = l.batch[:len(l.batch)+roundUp(len(data), 8)]
	}
	if !o.action.fetches() {
		return nil
	}
	l.replySize += faultSize + roundUp(size, 8)
	return l.expect((&read{dst: o.dst, into: o.into, skip: skip, size: size, typ: typ, last: skip+n == o.at.Count()}).of(o))
}

// sendLarge sends a put, get or accumulate in pieces, between which other messages can pass.
func (l *link) sendLarge(v *View, o *operation) error {
	if l.buffer != nil || l.lazyLock.Load() != 0 {
		if err := l.push(0); err != nil {
			return err
		}
	}
	most, left := l.w.g.Peer(l.rank).MaxPayload, o.at.Count()*v.unit.Size
	total, began := left, time.Duration(0)
	if o.timed {
		began = sys.Now()
	}
	if o.action == Accumulate {
		most = l.most / v.unit.Size * v.unit.Size
	}
	return o.eachRun(v.unit, func(local, n int, remote uint64) (err error) {
		for done := 0; done < n && err == nil; done += most {
			size := min(n-done, most)
			if left -= size; left == 0 && o.timed {
				l.time(total, began)
			}
			h := transport.Header{Kind: kindPut, X: remote + uint64(done)}
			if o.action == Get {
				h.Kind, h.Flags, h.B = kindGet, flagAsk, uint32(size)
				if err = l.expect((&read{dst: o.dst[local+done:][:size], size: size, last: left == 0}).of(o)); err == nil {
					err = l.send(h, nil, 0)
				}
				if err == nil { // no reply would end Leave's wait for one that was not sent
					l.lastGet = l.lastRead
				}
				if err == nil && left > 0 && l.timings != nil && !o.tracked && l.lastGet > getsAhead {
					err = l.await(l.lastGet-getsAhead, false)
				}
				continue
			}
			if o.action == Accumulate {
				h.Kind, h.Code, h.B = kindAccumulate, uint16(v.typ.Operand)<<8|uint16(o.operator), uint32(v.unit.Size)<<8|uint32(v.typ.Align)
			}
			if left == 0 {
				h.Flags = flagAsk // saves the flush a message
			}
			err = l.send(h, o.src[local+done:][:size], 0)
		}
		return err
	})
}

// arm sets the backstop. The caller holds mu.
func (l *link) arm() {
	l.armed, l.watched = true, l.pushes
	if l.backstop == nil {
		l.backstop = time.AfterFunc(backstopDelay, l.tick)
	} else {
		l.backstop.Reset(backstopDelay)
	}
}

// tick sends a batch that has lain since the backstop was set.
func (l *link) tick() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.armed = false
	switch {
	case l.buffer == nil || l.w.g.Reachable(l.rank) != nil:
	case l.pushes == l.watched && l.hasCredit():
		l.keepFault(l.push(0)) // for the flush
	default:
		l.arm()
	}
}

// hasCredit reports whether send need not wait for a reply. The caller holds mu.
func (l *link) hasCredit() bool {
	return l.answered.Load() >= l.grant && l.asked.Load() < l.answered.Load()+mostAsked
}

// pushRequests sends a batch that has reads, if that takes no waiting. Otherwise the backstop does.
func (l *link) pushRequests() bool { return l.tryPush(false) }

// tryPush is pushRequests that, with always, sends any batch.
func (l *link) tryPush(always bool) bool {
	if !l.mu.TryLock() {
		return false
	}
	defer l.mu.Unlock()
	if (l.replySize > 0 || always && l.buffer != nil) && l.w.g.Reachable(l.rank) == nil {
		if l.hasty = l.hasCredit(); l.hasty {
			_ = l.push(0) // the batch stays, or the link reports it
		}
		l.hasty = false
		return l.replySize == 0
	}
	return true
}
