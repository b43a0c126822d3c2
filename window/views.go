package window

import (
	"fmt"
	"reflect"
	"strings"

	"github.com/onesided/onesided/internal/datatype"
	"github.com/onesided/onesided/rma"
)

// As returns a view of w whose elements are U: the same memory, epochs and flushes. It is local,
// and is not freed. Displacements and lengths scale by bytes, in a dynamic window too.
//
// It is rma.ErrType if the ranks differ in byte order, or a part is not aligned for U.
func As[U, T any](w *Window[T]) (*Window[U], error) {
	call := w.core().group().Begin("window.As", -1)
	typ, err := derive[U](w.view())
	if err == nil && w.v.field {
		err = errFieldView
	} else if err == nil {
		err = w.v.c.checkView(typ)
	}
	if err != nil {
		return nil, call.End(0, err)
	}
	u := &Window[U]{v: w.v.c.viewAs(typ)}
	u.v.derived = true
	return u, call.End(0, nil)
}

func derive[U any](v *view) (*datatype.Type, error) {
	if err := v.core().err(); err != nil {
		return nil, err
	}
	return datatype.Of[U]()
}

func (c *core) checkView(typ *datatype.Type) error {
	if err := c.checkByteOrder(); err != nil {
		return err
	}
	for rank := range c.peers {
		if c.n.OtherWordSize(c.g.World(rank)) && typ.CheckPortable() != nil {
			return blame(rank, typ.CheckPortable())
		}
		if part := c.peers[rank].data; part.Size > 0 && int(part.Address)%typ.Align != 0 {
			return blame(rank, fmt.Errorf("%w: its part is not aligned to the %d bytes of %v", rma.ErrType, typ.Align, typ))
		}
	}
	return nil
}

// Field returns a view of one field of w's structs, such as "Mass" or "State.Hits", whose type is F.
// Element i of the view is that field of element i of w, so operations on it leave the other fields
// alone. It shares w's epochs and flushes, is local, and is not freed.
func Field[F, T any](w *Window[T], name string) (*Window[F], error) {
	call := w.core().group().Begin("window.Field", -1)
	typ, err := derive[F](w.view())
	offset := 0
	if err == nil {
		offset, err = findField(reflect.TypeFor[T](), name, reflect.TypeFor[F]())
	}
	if err != nil {
		return nil, call.End(0, err)
	}
	f := &Window[F]{v: w.v.c.viewAs(typ)}
	f.v.fast, f.v.field, f.v.derived = nil, true, true
	f.v.unit.Stride, f.v.offset = w.v.unit.Stride, w.v.offset+offset
	return f, call.End(0, nil)
}

func findField(in reflect.Type, path string, want reflect.Type) (offset int, err error) {
	for name := range strings.SplitSeq(path, ".") {
		if in.Kind() != reflect.Struct {
			return 0, fmt.Errorf("%w: %v is not a struct, so it has no field %q", rma.ErrType, in, name)
		}
		field, ok := in.FieldByName(strings.TrimSpace(name))
		if !ok {
			return 0, fmt.Errorf("%w: %v has no field %q", rma.ErrArg, in, name)
		}
		for _, i := range field.Index { // more than one if the field is promoted
			offset, in = offset+int(in.Field(i).Offset), in.Field(i).Type
		}
	}
	if in != want {
		return 0, fmt.Errorf("%w: field %s is %v, not %v", rma.ErrType, path, in, want)
	}
	return offset, nil
}
