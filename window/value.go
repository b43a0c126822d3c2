package window

import (
	"fmt"

	"github.com/onesided/onesided/internal/datatype"
	"github.com/onesided/onesided/internal/datatype/layout"
	"github.com/onesided/onesided/rma"
)

// The calls on one element pass it through a buffer, so that it never escapes to the heap.

// startValue starts o on one element, with operands that the caller gets back on return. Unless o
// has a dst, it waits for what o fetches, and copies that to result.
func (v *view) startValue(o *operation, first, second, result []byte) error {
	at := roundUp(len(first)+len(second), 8)
	b := getBuffer(at + len(result))
	one := layout.Contiguous(1)
	o.from, o.into, o.at, o.borrowed = one, one, one, true
	o.src = append(append(b.bytes[:0], first...), second...)
	if result != nil {
		o.dst, o.awaited = b.bytes[at:][:len(result)], b
		clear(o.dst) // what ProcNull gives
	}
	err := v.start(o)
	if err == nil {
		copy(result, o.dst)
	}
	b.release()
	return err
}

// startInto is startValue for a result that arrives by the next flush.
func startInto[T any](w *Window[T], o *operation, result *T, first, second []byte) error {
	if result == nil {
		return w.core().group().Begin(o.name, o.target).End(0, fmt.Errorf("%w: nil result", rma.ErrArg))
	}
	o.dst = datatype.One(result)
	return w.view().startValue(o, first, second, nil)
}
