package rma

import (
	"bytes"
	"fmt"
	"reflect"

	"github.com/onesided/onesided/internal/datatype/bulk"
	"github.com/onesided/onesided/internal/datatype/layout"
)

// Pack copies the elements that from picks in src to the start of dst, which must have room for them. T holds no pointers.
func Pack[T any](dst, src []T, from Layout) error {
	l := layout.Layout(from)
	packed, spread, unit, err := operands("rma.Pack", dst, src, l, false)
	if err == nil && bulk.Overlap(packed, spread) {
		spread = bytes.Clone(spread)
	}
	if err == nil {
		l.Pack(packed, spread, unit, 0)
	}
	return err
}

// Unpack is the reverse of [Pack]: it fills the elements that to picks in dst from the start of src.
func Unpack[T any](dst []T, to Layout, src []T) error {
	l := layout.Layout(to)
	packed, spread, unit, err := operands("rma.Unpack", src, dst, l, true)
	if err == nil && bulk.Overlap(packed, spread) {
		packed = bytes.Clone(packed)
	}
	if err == nil {
		l.Unpack(spread, packed, unit, 0)
	}
	return err
}

// operands checks a call, and returns the bytes of its packed elements and of the slice that they are picked from.
func operands[T any](op string, packed, spread []T, l layout.Layout, written bool) (_, _ []byte, unit layout.Unit, err error) {
	typ := reflect.TypeFor[T]()
	if typ.Size() == 0 || hasPointers(typ) {
		err = fmt.Errorf("%w: %v holds pointers, or has size 0", ErrType, typ)
	} else if err = l.Check(len(spread), written); err != nil {
		err = fmt.Errorf("%w: the %w", ErrRange, err)
	} else if len(packed) < l.Count() {
		err = fmt.Errorf("%w: the layout picks %d elements, and the packed slice has %d", ErrRange, l.Count(), len(packed))
	}
	if err != nil {
		return nil, nil, unit, &Error{Op: op, Rank: -1, Err: err}
	}
	return bulk.Bytes(packed[:l.Count()]), bulk.Bytes(spread[:l.Span()]), layout.Unit{Size: int(typ.Size()), Stride: int(typ.Size())}, nil
}

func hasPointers(typ reflect.Type) bool {
	switch typ.Kind() {
	case reflect.Array:
		return hasPointers(typ.Elem())
	case reflect.Struct:
		for i := range typ.NumField() {
			if hasPointers(typ.Field(i).Type) {
				return true
			}
		}
		return false
	}
	return typ.Kind() > reflect.Complex128
}
