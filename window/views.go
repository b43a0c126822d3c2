package window

import (
	"reflect"

	"github.com/onesided/onesided/internal/datatype"
)

// As returns a view of w whose elements are U: the same memory, epochs and flushes. It is local,
// and is not freed. Displacements and lengths scale by bytes, in a dynamic window too.
//
// It is rma.ErrType if the ranks differ in byte order, or a part is not aligned for U.
func As[U, T any](w *Window[T]) (*Window[U], error) {
	typ, err := datatype.Of[U]()
	return typed[U](w.view().As(typ, err))
}

// Field returns a view of one field of w's structs, such as "Mass" or "State.Hits", whose type is F.
// Element i of the view is that field of element i of w, so operations on it leave the other fields
// alone. It shares w's epochs and flushes, is local, and is not freed.
//
// For several fields, name them with commas between, as in "X, Y". F is then a struct, or an array, with one
// field for each name, in that order. An accumulating call is atomic for each field, and a get waits for its data.
func Field[F, T any](w *Window[T], name string) (*Window[F], error) {
	typ, err := datatype.Of[F]()
	return typed[F](w.view().Field(typ, err, reflect.TypeFor[T](), name, reflect.TypeFor[F]()))
}

// Shared returns another rank's part, for loads and stores; for comm.ProcNull, the first part that
// is not empty. It works for any rank of this host whose memory is not a plain Go slice, and is
// rma.ErrUnsupported for others; only under comm.Local does a plain slice work too. A rank of the other
// byte order is rma.ErrType.
func (w *Window[T]) Shared(rank int) ([]T, error) {
	mem, err := w.view().Shared(rank)
	return datatype.Slice[T](mem), err
}

// SharedAll returns all parts of a window from [AllocateShared] as one slice.
func (w *Window[T]) SharedAll() ([]T, error) {
	mem, err := w.view().SharedAll()
	return datatype.Slice[T](mem), err
}
