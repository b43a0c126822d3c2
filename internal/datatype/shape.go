package datatype

import (
	"reflect"
	"strings"
)

// shape is the structure of a type without pointers: a leaf, an array or a struct. It takes memory
// in proportion to the type's declaration, not its size.
type shape struct {
	rt     reflect.Type
	size   int
	leaf   Kind    // Opaque for an array or a struct
	elem   *shape  // of an array
	fields []field // of a struct

	uniform Kind       // the kind of all leaves, if they have one kind and no padding
	print   uint64     // see fingerprint
	plan    plan       // how to swap it
	extent  [2]extent  // on each word size
	differs *disparity // the first leaf that depends on the word size, if any
}

type field struct {
	*shape
	name   string
	offset int
	at     [2]int64 // the offset on each word size
}

// pointerField locates the part of a type that holds pointers.
type pointerField struct {
	path string
	rt   reflect.Type
}

// shapes holds the shapes made so far, so that a type that occurs many times is walked once.
type shapes map[reflect.Type]*shape

func (seen shapes) of(rt reflect.Type) (*shape, *pointerField) {
	if s := seen[rt]; s != nil {
		return s, nil
	}
	s := &shape{rt: rt, size: int(rt.Size()), leaf: leafKind(rt)}
	switch {
	case rt.Kind() == reflect.Array:
		elem, bad := seen.of(rt.Elem())
		if bad != nil {
			return nil, &pointerField{"[0]" + bad.path, bad.rt}
		}
		s.elem = elem
	case rt.Kind() == reflect.Struct:
		for f := range rt.Fields() {
			part, bad := seen.of(f.Type)
			if bad != nil {
				return nil, &pointerField{"." + f.Name + bad.path, bad.rt}
			}
			s.fields = append(s.fields, field{shape: part, name: f.Name, offset: int(f.Offset)})
		}
	case s.leaf == Opaque:
		return nil, &pointerField{"", rt}
	}
	s.uniform = s.uniformKind()
	s.print = s.fingerprint()
	s.plan = s.swapPlan()
	s.layOut(narrow)
	s.layOut(wide)
	s.differs = s.firstDisparity()
	seen[rt] = s
	return s, nil
}

// leafKind returns the kind of a number or bool, and Opaque for any other type.
func leafKind(rt reflect.Type) Kind {
	var family []Kind
	switch rt.Kind() {
	case reflect.Bool:
		return Bool
	case reflect.Int, reflect.Int8, reflect.Int16, reflect.Int32, reflect.Int64:
		family = []Kind{Int8, Int16, Int32, Int64}
	case reflect.Uint, reflect.Uint8, reflect.Uint16, reflect.Uint32, reflect.Uint64, reflect.Uintptr:
		family = []Kind{Uint8, Uint16, Uint32, Uint64}
	case reflect.Float32, reflect.Float64:
		family = []Kind{Float32, Float64}
	case reflect.Complex64, reflect.Complex128:
		family = []Kind{Complex64, Complex128}
	}
	for _, k := range family {
		if k.Size() == int(rt.Size()) {
			return k
		}
	}
	return Opaque
}

// kind returns what operators see. A Loc is known by its fields, so a type defined from one is one.
func (s *shape) kind() Kind {
	if len(s.fields) != 2 {
		return s.leaf
	}
	value, index := s.fields[0], s.fields[1]
	if value.name == "Value" && Int8 <= value.leaf && value.leaf <= Float64 && index.name == "Index" {
		switch index.leaf {
		case Int32:
			return value.leaf + toLoc
		case Int64:
			return value.leaf + toLoc64
		}
	}
	return Opaque
}

func (s *shape) uniformKind() Kind {
	if s.elem != nil {
		return s.elem.uniform
	}
	kind, filled := s.leaf, 0
	for _, f := range s.fields {
		if f.size == 0 {
			continue
		}
		if filled > 0 && f.uniform != kind {
			return Opaque
		}
		kind, filled = f.uniform, filled+f.size
	}
	if s.leaf == Opaque && filled != s.size {
		return Opaque
	}
	return kind
}

// fieldName words a path such as ".Pos[0].X" for an error.
func fieldName(path string) string { return "field " + strings.TrimPrefix(path, ".") }
