package win

import (
	"context"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/onesided/onesided/internal/datatype"
	"github.com/onesided/onesided/internal/datatype/layout"
	"github.com/onesided/onesided/rma"
)

// A fieldView is one of the fields of a view that has several.
type fieldView struct {
	View
	within int // its offset in the view's element
}

// Field is window.Field of the struct in, given the results of datatype.Of for the view's type.
func (v *View) Field(typ *datatype.Type, typeErr error, in reflect.Type, names string, want reflect.Type) (f View, err error) {
	err = v.Window().call("window.Field", -1, func() (err error) {
		switch paths := strings.Split(names, ","); {
		case typeErr != nil:
			return typeErr
		case v.parts != nil:
			return fmt.Errorf("%w: take the field from the window, not from a view of several", rma.ErrType)
		case len(paths) == 1:
			f, err = v.fieldAt(typ, in, names, want)
		default:
			f, err = v.fieldsAt(typ, in, paths, want)
		}
		return err
	})
	return f, err
}

func (v *View) fieldAs(typ *datatype.Type, offset int) View {
	f := v.w.viewAs(typ)
	f.fast, f.field, f.derived = nil, true, true
	f.unit.Stride, f.offset = v.unit.Stride, v.offset+offset
	return f
}

func (v *View) fieldAt(typ *datatype.Type, in reflect.Type, path string, want reflect.Type) (View, error) {
	offset, err := findField(in, path, want)
	return v.fieldAs(typ, offset), err
}

// fieldsAt pairs the named fields with those of a struct, or the elements of an array, in order.
func (v *View) fieldsAt(typ *datatype.Type, in reflect.Type, paths []string, want reflect.Type) (View, error) {
	f := v.fieldAs(typ, 0)
	isStruct := want.Kind() == reflect.Struct && want.NumField() == len(paths)
	if !isStruct && (want.Kind() != reflect.Array || want.Len() != len(paths)) {
		return f, fmt.Errorf("%w: a view of %d fields takes a struct or an array of as many, not %v", rma.ErrType, len(paths), want)
	}
	for i, path := range paths {
		var its reflect.StructField
		if isStruct {
			its = want.Field(i)
		} else {
			its.Type, its.Offset = want.Elem(), uintptr(i)*want.Elem().Size()
		}
		typ, err := datatype.OfType(its.Type)
		if err != nil {
			return f, err
		}
		part, err := v.fieldAt(typ, in, path, its.Type)
		if err == nil && slices.ContainsFunc(f.parts, func(other fieldView) bool {
			return other.offset < part.offset+typ.Size && part.offset < other.offset+other.typ.Size
		}) {
			err = fmt.Errorf("%w: field %s overlaps another of the view", rma.ErrArg, path)
		}
		if err != nil {
			return f, err
		}
		f.parts = append(f.parts, fieldView{part, int(its.Offset)})
	}
	return f, nil
}

// routeParts makes one operation for each field, on a copy that has only that field. It is complete locally on return.
func (v *View) routeParts(o *operation, e *endpoint) error {
	results, reads := make([][]byte, len(v.parts)), make([]*rma.Request, len(v.parts))
	for i := range v.parts {
		f := &v.parts[i]
		part := operation{
			name: o.name, action: o.action, operator: o.operator, target: o.target, disp: o.disp, at: o.at,
			offset: o.offset + uint64(f.offset-v.offset), from: layout.Contiguous(o.from.Count()), into: layout.Contiguous(o.at.Count()),
		}
		if o.sends() && o.from.Count() > 0 {
			part.src = datatype.NewBytes(o.from.Count() * f.unit.Size)
			o.from.Pack(part.src, o.src[f.within:], layout.Unit{Size: f.unit.Size, Stride: v.unit.Size}, 0)
		}
		if o.action.fetches() {
			results[i] = datatype.NewBytes(o.at.Count() * f.unit.Size)
			part.dst, part.tracked = results[i], true // so that its error goes to no other call
		}
		if err := f.route(&part, e); err != nil {
			return err
		}
		reads[i] = (*rma.Request)(part.request)
	}
	if err := rma.WaitAll(context.Background(), reads...); err != nil {
		return err
	}
	if l := e.opened.Load(); l != nil && o.notifies {
		if err := l.flush(remotely); err != nil {
			return err
		}
	}
	for i, result := range results {
		if f := &v.parts[i]; len(result) > 0 {
			o.into.Unpack(o.dst[f.within:], result, layout.Unit{Size: f.unit.Size, Stride: v.unit.Size}, 0)
		}
	}
	if o.notifies {
		return v.parts[0].route(&operation{name: o.name, action: Put, target: o.target, notifies: true, slot: o.slot}, e)
	}
	return nil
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
