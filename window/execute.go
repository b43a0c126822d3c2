package window

import (
	"encoding/binary"
	"math"

	"github.com/onesided/onesided/internal/datatype"
	"github.com/onesided/onesided/internal/datatype/layout"
	"github.com/onesided/onesided/internal/sys/debug"
	"github.com/onesided/onesided/rma"
)

// A task is a decoded record. A plain one is a single element of its whole length.
type task struct {
	record
	spot
	skip     int
	src, dst []byte
	kernel   datatype.Kernel
}

// execute does the records of a batch, and appends their results. It trusts nothing in them, and
// reports false at the first that is malformed.
func (s *server) execute(g *guest, records, results []byte) (_ []byte, ok bool) {
	c := s.c
	t := task{spot: spot{c: c, head: c.head.control}}
	for len(records) >= recordSize {
		t.record, records = decodeRecord(records), records[recordSize:]
		if t.action == actNotify {
			if t.record.offset >= uint64(c.slots) {
				return nil, false
			}
			if t.length == 0 || !g.failed {
				c.raise(&c.head, c.me, int(t.record.offset))
			}
			continue
		}
		if records, ok = s.decode(&t, records, results[len(results):cap(results)]); !ok {
			return nil, false
		}
		if f := t.do(); t.dst == nil {
			g.wrote(f)
		} else {
			results = binary.LittleEndian.AppendUint64(results, uint64(f))
			results = results[:len(results)+roundUp(len(t.dst), 8)]
		}
	}
	return results, len(records) == 0
}

// decode fills in a task from what follows its record, and returns the rest. room is for its result.
func (s *server) decode(t *task, b, room []byte) (rest []byte, ok bool) {
	if t.length == 0 || t.length > maxElement || t.action > actSwap || t.record.offset > maxOffset {
		return nil, false
	}
	size, n := int(t.length), 1
	t.at, t.unit, t.skip, t.spot.offset = layout.Contiguous(1), layout.Unit{Size: size, Stride: size}, 0, t.record.offset
	if t.form&shaped != 0 {
		if len(b) < 8 {
			return nil, false
		}
		var err error
		stride := binary.LittleEndian.Uint64(b)
		t.at, t.skip, n, b, err = s.decoder.Decode(b[8:])
		if err != nil || stride < uint64(size) || stride > math.MaxInt || n > bufferSize/size {
			return nil, false
		}
		t.unit.Stride = int(stride)
	}
	if !t.wellTyped(n) {
		return nil, false
	}
	t.src, t.dst = nil, nil
	if t.action.fetches() {
		if faultSize+roundUp(n*size, 8) > len(room) {
			return nil, false
		}
		t.dst = room[faultSize:][:n*size]
	}
	if t.action == actSwap {
		n = 2
	}
	if t.action.sends(t.operator) {
		if roundUp(n*size, 8) > len(b) {
			return nil, false
		}
		t.src, b = b[:n*size], b[roundUp(n*size, 8):]
	}
	return b, true
}

// wellTyped reports whether the task's action suits n of its elements, and finds its kernel.
func (t *task) wellTyped(n int) bool {
	switch t.action {
	case actLookup:
		return n == 1 && t.length == regionSize
	case actSwap:
		return n == 1 && t.kind.Comparable() && t.unit.Size == t.kind.Size()
	case actAccumulate, actFetch:
		t.kernel = datatype.KernelOf(t.kind, t.operator)
		return t.kernel != nil && (t.operator >= rma.Replace || t.unit.Size%t.kind.Size() == 0)
	default:
		return true
	}
}

func (t *task) do() fault {
	c, offset := t.c, t.record.offset
	if t.action == actLookup {
		c.regions.find(offset).append(t.dst[:0])
		return 0
	}
	if t.mem = nil; fits(uint64(t.at.Span()), t.unit.Stride, maxOffset) {
		t.mem = c.resolve(offset, extent(t.at.Span(), t.unit))
	}
	if t.mem == nil {
		return newFault(faultRange, offset)
	}
	if t.action >= actAccumulate && !datatype.Aligned(t.mem, min(int(t.form&^shaped), datatype.MaxAlign)) {
		return newFault(faultAlignment, offset)
	}
	t.unmask(t.src)
	switch plain := t.form&shaped == 0; {
	case t.action == actPut && plain:
		copy(t.mem, t.src)
	case t.action == actGet && plain:
		copy(t.dst, t.mem)
	case t.action == actPut:
		t.at.Unpack(t.mem, t.src, t.unit, t.skip)
	case t.action == actGet:
		t.at.Pack(t.dst, t.mem, t.unit, t.skip)
	case t.action == actSwap:
		t.swap(t.src, t.dst)
	default:
		t.update(t.skip, t.kernel, t.src, t.dst)
	}
	t.unmask(t.dst)
	return 0
}

// unmask swaps data on a rank that only claims the other byte order. Its elements may be a field of
// the window's, so each is swapped as part of a whole one.
func (t *task) unmask(data []byte) {
	if !debug.Enabled || !t.c.n.Disguised {
		return
	}
	typ := t.c.typ
	if t.unit.Size%typ.Size == 0 {
		typ.Swap(data, data)
		return
	}
	b := getBuffer(typ.Size)
	defer b.release()
	whole := b.bytes[:typ.Size]
	field := whole[t.record.offset%uint64(typ.Size):][:t.unit.Size]
	for ; len(data) > 0; data = data[len(field):] {
		copy(field, data)
		typ.Swap(whole, whole)
		copy(data, field)
	}
}
