package win

import (
	"fmt"
	"math"

	"github.com/onesided/onesided/internal/datatype"
	"github.com/onesided/onesided/internal/datatype/layout"
	"github.com/onesided/onesided/internal/group"
	"github.com/onesided/onesided/rma"
)

// View is a window as elements of one type. The views of one window share all its state.
type View struct {
	fast      []endpoint // the endpoints, if a displacement indexes their memory as a slice; else nil
	endpoints []endpoint
	w         *Window
	Kind      datatype.Kind
	typ       *datatype.Type
	kernels   [kernelCount]datatype.Kernel // by operator; nil where the type cannot be accumulated so
	unit      layout.Unit
	offset    int         // of the field in the window's element
	field     bool        // made by Field
	parts     []fieldView // if Field has named several
	derived   bool        // made by As or Field
}

const kernelCount = rma.NoOp + 1

func (w *Window) viewAs(typ *datatype.Type) View {
	v := View{endpoints: w.endpoints, w: w, Kind: typ.Kind, typ: typ, unit: layout.Unit{Size: typ.Size, Stride: typ.Size}}
	if w.flavor != FlavorDynamic {
		v.fast = w.endpoints
	}
	for op := rma.Sum; op < kernelCount && typ.Size <= maxElement; op++ {
		v.kernels[op] = datatype.KernelOf(typ.Operand, op)
	}
	return v
}

// Window returns the view's window; nil for a nil or zero view.
func (v *View) Window() *Window {
	if v == nil {
		return nil
	}
	return v.w
}

// Kernel returns the loop of an operator, or nil if the view's elements have none.
func (v *View) Kernel(op rma.Op) datatype.Kernel {
	if op < kernelCount {
		return v.kernels[op]
	}
	return nil
}

// Local is window.Window.Local.
func (v *View) Local() []byte {
	if w := v.Window(); w != nil && !v.field && !w.Released() {
		if m := w.self().mapping.Load(); m != nil {
			return m.Mem
		}
	}
	return nil
}

// Len is window.Window.Len.
func (v *View) Len(rank int) int {
	if v == nil || uint(rank) >= uint(len(v.endpoints)) {
		return 0
	}
	return int(min(v.endpoints[rank].data.Size/uint64(v.unit.Stride), math.MaxInt))
}

// As is window.As, given the results of datatype.Of for the new element.
func (v *View) As(typ *datatype.Type, typeErr error) (as View, err error) {
	err = v.Window().call("window.As", -1, func() error {
		if typeErr != nil {
			return typeErr
		}
		if v.field {
			return errFieldView
		}
		as = v.w.viewAs(typ)
		as.derived = true
		return v.w.checkView(typ)
	})
	return as, err
}

func (w *Window) checkView(typ *datatype.Type) error {
	if err := w.checkByteOrder(); err != nil {
		return err
	}
	for rank := range w.endpoints {
		if w.g.Peer(rank).OtherWordSize && typ.CheckPortable() != nil {
			return group.Blame(rank, typ.CheckPortable())
		}
		if part := w.endpoints[rank].data; part.Size > 0 && part.Address%uint64(typ.Align) != 0 {
			return group.Blame(rank, fmt.Errorf("%w: its part is not aligned to the %d bytes of %v", rma.ErrType, typ.Align, typ))
		}
	}
	return nil
}
