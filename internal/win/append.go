package win

import (
	"encoding/binary"

	"github.com/onesided/onesided/internal/datatype"
	"github.com/onesided/onesided/internal/progress/request"
	"github.com/onesided/onesided/rma"
)

// A tail is the last record of a batch, if a put that follows on from it may lengthen it.
type tail struct {
	at, end int    // in the batch
	next    uint64 // the offset after its data
}

// append is the short way for a small put that joins a batch. It reports false, having done nothing,
// where the general path has more to do, or to say.
func (v *View) append(src []byte, target, disp int) bool {
	l, offset := v.joinable(len(src), target, disp)
	if l == nil {
		return false
	}
	l.mu.Lock()
	room := l.hasRoom()
	if room {
		l.addPut(v.typ, src, offset)
	}
	l.mu.Unlock()
	return room
}

// joinable returns the link whose batch a valid operation on a few bytes may join, and their offset; or nil.
func (v *View) joinable(size, target, disp int) (*link, uint64) {
	if v == nil || uint(target) >= uint(len(v.fast)) {
		return nil, 0
	}
	e := &v.fast[target]
	l := e.opened.Load()
	if l == nil || !l.simple || e.epoch.Load()&epochOpen == 0 || disp < 0 || size == 0 || size > shortPut {
		return nil, 0
	}
	offset := uint64(disp) * uint64(v.unit.Size)
	if !fits(uint64(disp), v.unit.Size, e.data.Size) || uint64(size) > e.data.Size-offset {
		return nil, 0
	}
	return l, offset
}

// hasRoom reports whether one more short operation fits in the batch, which it begins if there is none. The caller holds mu.
func (l *link) hasRoom() bool {
	if l.w.g.Reachable(l.rank) != nil || max(len(l.batch), l.replySize)+recordSize+shortPut > bufferSize {
		return false
	}
	if l.buffer == nil {
		l.markIncomplete()
		l.beginBatch()
	}
	if !l.armed {
		l.arm()
	}
	return true
}

// shortPut is a multiple of 8, so that it covers the padding.
const shortPut = 256

func (l *link) addPut(typ *datatype.Type, src []byte, offset uint64) {
	t, end := &l.tail, len(l.batch)
	if end == 0 || t.end != end || t.next != offset || end-t.at+len(src) > maxElement {
		t.at = end
		l.batch = record{action: Put, kind: typ.Kind, form: uint8(typ.Align), offset: offset}.append(l.batch)
		end += recordSize
	}
	// Padding leaves the batch longer than the tail's end, which closes the record.
	t.end, t.next = end+len(src), offset+uint64(len(src))
	l.batch = l.batch[:(t.end+7)&^7]
	copy(l.batch[end:], src)
	binary.LittleEndian.PutUint32(l.batch[t.at+lengthAt:], uint32(t.end-t.at-recordSize))
}

// appendOther is append for a short get or accumulate. It reports false, having done nothing, if the
// general path must be taken.
func (v *View) appendOther(name string, a Action, op rma.Op, buf []byte, target, disp int) (*request.State, bool) {
	l, offset := v.joinable(len(buf), target, disp)
	if l == nil {
		return nil, false
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if a == Get|Request && (l.replySize == 0 || !v.w.n.Progress.Holds(&l.deferred)) || !l.hasRoom() { // issue decides about the first
		return nil, false
	}
	r := record{a &^ Request, op, v.typ.Operand, uint8(v.typ.Align), uint32(len(buf)), offset}
	if r.action == Accumulate {
		l.batch = append(r.append(l.batch), buf...)
		l.batch = l.batch[:roundUp(len(l.batch), 8)]
		return nil, true
	}
	pending := read{name: name, dst: buf, size: len(buf), typ: v.typ, last: true}
	if a&Request != 0 {
		pending.request = request.New(&v.w.n.Requests)
		v.w.n.Progress.Defer(&l.deferred)
	}
	l.batch, l.replySize = r.append(l.batch), l.replySize+faultSize+roundUp(len(buf), 8)
	return pending.request, l.expect(&pending) == nil // after an error the general path only reports it
}
