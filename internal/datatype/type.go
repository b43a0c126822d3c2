package datatype

import (
	"cmp"
	"fmt"
	"reflect"
	"sync"
	"sync/atomic"
	"unsafe"

	"github.com/onesided/onesided/rma"
)

// Type describes an element type. It is immutable, and there is one for each Go type.
//
// A type's leaves are the numbers and bools in it, however deeply nested. Hash and Signature are
// the same on every architecture if [Type.CheckPortable] returns nil.
type Type struct {
	Size  int
	Align int
	Kind  Kind
	// Operand is what operators work on: Kind, or else that of all leaves if they have one kind and no padding.
	Operand Kind

	// Hash covers the size of the type and the kinds and offsets of its leaves, but no names.
	Hash uint32

	// Signature is Hash, except that a type whose leaves are all of one kind, with no padding, has
	// the signature of that kind. Messages match by it, as in MPI.
	Signature uint32

	key        unsafe.Pointer // see typeKey
	kernels    *kernelRow
	shape      *shape
	name       string
	unportable error
}

// verdict is the result of Of for one Go type.
type verdict struct {
	t   *Type
	err error
}

var (
	verdicts sync.Map                   // of every type seen: reflect.Type to verdict
	slots    [1024]atomic.Pointer[Type] // the first valid type to fall into each slot
)

// Of returns the description of T. It allocates only the first time it sees T. A type that holds
// pointers or has size 0 is an error that wraps [rma.ErrType].
func Of[T any]() (*Type, error) { return lookup((*T)(nil)) }

// OfType is Of for a type that is known only at run time.
func OfType(rt reflect.Type) (*Type, error) {
	return lookup(reflect.Zero(reflect.PointerTo(rt)).Interface())
}

// lookup returns the Type that the nil pointer p points to.
func lookup(p any) (*Type, error) {
	key := typeKey(p)
	if t := slot(key).Load(); t != nil && t.key == key {
		return t, nil
	}
	return lookupSlow(p)
}

// typeKey returns the first word of an interface value, which identifies its dynamic type.
func typeKey(p any) unsafe.Pointer { return *(*unsafe.Pointer)(unsafe.Pointer(&p)) }

// slot returns the slot of a key. The runtime's type records are more than 32 bytes apart.
func slot(key unsafe.Pointer) *atomic.Pointer[Type] {
	return &slots[uintptr(key)>>5%uintptr(len(slots))]
}

func lookupSlow(p any) (*Type, error) {
	rt := reflect.TypeOf(p).Elem()
	known, ok := verdicts.Load(rt)
	if !ok {
		t, err := newType(rt, typeKey(p))
		known, ok = verdicts.LoadOrStore(rt, verdict{t, err})
		if !ok && err == nil {
			slot(t.key).CompareAndSwap(nil, t)
		}
	}
	v := known.(verdict)
	return v.t, v.err
}

func newType(rt reflect.Type, key unsafe.Pointer) (*Type, error) {
	s, bad := shapes{}.of(rt)
	switch {
	case bad != nil && bad.path == "":
		return nil, fmt.Errorf("%w: %v holds pointers", rma.ErrType, rt)
	case bad != nil:
		return nil, fmt.Errorf("%w: %v holds pointers: %s is %v", rma.ErrType, rt, fieldName(bad.path), bad.rt)
	case rt.Size() == 0:
		return nil, fmt.Errorf("%w: %v has size 0", rma.ErrType, rt)
	}
	operand := cmp.Or(s.kind(), s.uniform)
	return &Type{
		Size:       s.size,
		Align:      rt.Align(),
		Kind:       s.kind(),
		Operand:    operand,
		Hash:       s.hash(),
		Signature:  s.signature(),
		key:        key,
		kernels:    &kernels[operand],
		shape:      s,
		name:       rt.String(),
		unportable: s.checkPortable(),
	}, nil
}

// String returns Go's name for the type.
func (t *Type) String() string { return t.name }

// Matches reports whether a message whose sender's type has the given Signature may be received
// into elements of t.
func (t *Type) Matches(signature uint32) bool { return t.Signature == signature }

// CheckPortable returns nil if the type has the same layout and meaning on Go's 32- and 64-bit
// targets. Otherwise its error wraps [rma.ErrMismatch], and names the first field that differs and
// both layouts. The verdict is the same on every target.
func (t *Type) CheckPortable() error { return t.unportable }
