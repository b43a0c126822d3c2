package win

import (
	"cmp"
	"encoding/binary"
	"math"
	"unsafe"

	"github.com/onesided/onesided/internal/datatype"
	"github.com/onesided/onesided/internal/datatype/bulk"
	"github.com/onesided/onesided/internal/datatype/layout"
	"github.com/onesided/onesided/internal/sys"
	"github.com/onesided/onesided/rma"
)

// A task is a decoded record. A plain one is a single element of its whole length.
type task struct {
	record
	spot
	skip, n  int
	src, dst []byte
	kernel   datatype.Kernel
}

// execute does the records of a batch, and appends their results. It trusts nothing in them, and
// reports false at the first that is malformed.
func (s *server) execute(o *origin, records, results []byte) (_ []byte, ok bool) {
	w := s.w
	var t task
	w.prefetch(records)
	for len(records) >= recordSize {
		t.record, records = decodeRecord(records), records[recordSize:]
		if t.action == actNotify {
			if t.record.offset >= uint64(w.slots) {
				return nil, false
			}
			if t.length == 0 || !o.failed {
				w.raise(&w.head, w.me, int(t.record.offset))
			}
			continue
		}
		if records, ok = s.decode(&t, records, results[len(results):cap(results)]); !ok {
			return nil, false
		}
		if t.action == actCheck {
			if t.operator != 0 {
				o.refusal = 0
			}
			o.refusal = cmp.Or(o.refusal, t.do(w))
			continue
		}
		f := o.refusal
		if f == 0 || t.form&shaped == 0 {
			f = t.do(w)
		}
		if t.dst == nil {
			o.wrote(f)
		} else {
			results = binary.LittleEndian.AppendUint64(results, uint64(f))
			results = results[:len(results)+roundUp(len(t.dst), 8)]
		}
	}
	return results, len(records) == 0
}

// decode fills in a task from what follows its record, and returns the rest. room is for its result.
func (s *server) decode(t *task, b, room []byte) (rest []byte, ok bool) {
	if t.length == 0 || t.length > maxElement || t.action > Swap || t.record.offset > maxOffset {
		return nil, false
	}
	size, n := int(t.length), 1
	t.at, t.unit, t.skip = layout.Contiguous(1), layout.Unit{Size: size, Stride: size}, 0
	if t.form&shaped != 0 {
		if len(b) < 8 {
			return nil, false
		}
		var err error
		stride := binary.LittleEndian.Uint64(b)
		t.at, t.skip, n, b, err = s.decoder.Decode(b[8:])
		if err != nil || stride < uint64(size) || stride > math.MaxInt || n > longestPiece/size && t.action != actCheck {
			return nil, false
		}
		t.unit.Stride = int(stride)
	}
	if !t.wellTyped(n) {
		return nil, false
	}
	t.src, t.dst, t.n = nil, nil, n
	if t.action.fetches() {
		if faultSize+roundUp(n*size, 8) > len(room) {
			return nil, false
		}
		t.dst = room[faultSize:][:n*size]
	}
	if t.action == Swap {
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
	case Swap:
		return n == 1 && t.kind.Comparable() && t.unit.Size == t.kind.Size()
	case Accumulate, Fetch:
		t.kernel = datatype.KernelOf(t.kind, t.operator)
		return t.kernel != nil && (t.operator >= rma.Replace || t.unit.Size%t.kind.Size() == 0)
	default:
		return true
	}
}

func (t *task) do(w *Window) fault {
	offset := t.record.offset
	if t.action == actLookup {
		w.regions.find(offset).append(t.dst[:0])
		return 0
	}
	if !fits(uint64(t.at.Span()), t.unit.Stride, maxOffset) {
		return newFault(faultRange, offset)
	}
	n := extent(t.at.Span(), t.unit)
	if !w.resolve(&t.spot, offset, n) {
		return t.doRuns(w)
	}
	switch mem, plain := t.bytes(), t.form&shaped == 0; {
	case t.action == actCheck:
	case t.action == Put && plain:
		bulk.Copy(mem, t.src)
	case t.action == Get && plain:
		bulk.Copy(t.dst, mem)
	case t.action == Put:
		t.at.Unpack(mem, t.src, t.unit, t.skip)
	case t.action == Get:
		t.at.Pack(t.dst, mem, t.unit, t.skip)
	case !datatype.Aligned(mem, min(int(t.form&^shaped), datatype.MaxAlign)):
		return newFault(faultAlignment, offset)
	default:
		if t.atomic(t.action, t.skip, t.kernel, t.src, t.dst); w.head.Watched() {
			w.alert(&w.head, w.me, offset, n)
		}
	}
	return 0
}

// doRuns is do for a task whose extent is not all there. In a dynamic window, each of its runs may yet be.
func (t *task) doRuns(w *Window) fault {
	if w.flavor != FlavorDynamic || t.at == layout.Contiguous(t.n) || t.form&shaped == 0 {
		return newFault(faultRange, t.record.offset)
	}
	run, cursor := *t, t.at.Cursor(t.skip)
	for done := 0; done < t.n; done += run.n {
		var first int
		first, run.n = cursor.Next(t.n - done)
		run.at, run.skip, run.record.offset = layout.Contiguous(run.n), 0, t.record.offset+uint64(first)*uint64(t.unit.Stride)
		if t.src != nil {
			run.src = t.src[done*t.unit.Size:][:run.n*t.unit.Size]
		}
		if t.dst != nil {
			run.dst = t.dst[done*t.unit.Size:][:run.n*t.unit.Size]
		}
		if f := run.do(w); f != 0 {
			return f
		}
	}
	return 0
}

// prefetch asks for the memory of the short accumulates that a batch begins with. Their stripes would
// make each wait for the cache miss of the one before.
func (w *Window) prefetch(records []byte) {
	const most, size = 256, recordSize + 8
	m := w.self().mapping.Load()
	for i := 0; i < most && len(records) >= 2*size && m != nil; i++ {
		r := decodeRecord(records)
		if r.action != Accumulate || r.form&shaped != 0 || r.length > 8 || r.offset >= uint64(len(m.Mem)) {
			return
		}
		sys.PrefetchForWrite(unsafe.Pointer(&m.Mem[r.offset]), 0, 1)
		records = records[size:]
	}
}
