package win

import (
	"encoding/binary"

	"github.com/onesided/onesided/internal/datatype"
)

// A tail is the last record of a batch, if a put that follows on from it may lengthen it.
type tail struct {
	at, end int    // in the batch
	next    uint64 // the offset after its data
}

// append is the short way for a small put that joins a batch. It reports false, having done nothing,
// where the general path has more to do, or to say.
func (v *View) append(src []byte, target, disp int) bool {
	if v == nil || uint(target) >= uint(len(v.fast)) {
		return false
	}
	e := &v.fast[target]
	l := e.opened.Load()
	if l == nil || !l.simple || e.epoch.Load()&epochOpen == 0 || disp < 0 || len(src) == 0 || len(src) > shortPut {
		return false
	}
	offset := uint64(disp) * uint64(v.unit.Size)
	if !fits(uint64(disp), v.unit.Size, e.data.Size) || uint64(len(src)) > e.data.Size-offset {
		return false
	}
	l.mu.Lock()
	room := l.buffer != nil && l.armed && len(l.batch)+recordSize+shortPut <= bufferSize && v.w.g.Reachable(target) == nil
	if room {
		l.addPut(v.typ, src, offset)
	}
	l.mu.Unlock()
	return room
}

// shortPut is a multiple of 8, so that it covers the padding.
const shortPut = 256

func (l *link) addPut(typ *datatype.Type, src []byte, offset uint64) {
	t, end := &l.tail, len(l.batch)
	if t.end != end || t.next != offset || end-t.at+len(src) > maxElement {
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
