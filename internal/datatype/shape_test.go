package datatype

import (
	"bytes"
	"fmt"
	"go/token"
	"go/types"
	"reflect"
	"slices"
	"testing"

	"pgregory.net/rapid"
)

// sample is one type as reflect and as the type checker, which knows every target, describe it.
type sample struct {
	rt      reflect.Type
	checked types.Type
}

var leafSamples = func() (all []sample) {
	for _, v := range []any{
		int64(0), int8(0), int16(0), int32(0), false, uint8(0), uint16(0), uint32(0), uint64(0),
		float32(0), float64(0), complex64(0), complex128(0), 0, uint(0), uintptr(0),
	} {
		rt := reflect.TypeOf(v)
		all = append(all, sample{rt, types.Universe.Lookup(rt.Name()).Type()})
	}
	return all
}()

func drawSample(t *rapid.T, depth int) sample {
	switch form := rapid.IntRange(0, 3).Draw(t, "form"); {
	case depth == 0 || form == 3:
		return rapid.SampledFrom(leafSamples).Draw(t, "leaf")
	case form == 2:
		n, e := rapid.SampledFrom([]int{2, 1, 3, 0, 11}).Draw(t, "length"), drawSample(t, depth-1)
		return sample{reflect.ArrayOf(n, e.rt), types.NewArray(e.checked, int64(n))}
	}
	var fields []reflect.StructField
	var vars []*types.Var
	for i := range rapid.SampledFrom([]int{2, 1, 3, 4, 0, 12}).Draw(t, "fields") {
		name, f := fmt.Sprint("F", i), drawSample(t, depth-1)
		fields = append(fields, reflect.StructField{Name: name, Type: f.rt})
		vars = append(vars, types.NewField(token.NoPos, nil, name, f.checked, false))
	}
	return sample{reflect.StructOf(fields), types.NewStruct(vars, nil)}
}

// drawType draws a type of nested structs and arrays whose size is not 0.
func drawType(t *rapid.T) (sample, *Type) {
	s := drawSample(t, rapid.IntRange(1, 3).Draw(t, "depth"))
	if s.rt.Size() == 0 {
		s = leafSamples[0]
	}
	typ, err := newType(s.rt, nil)
	if err != nil {
		t.Fatal(err)
	}
	return s, typ
}

type leaf struct {
	offset, size int64
	info         types.BasicInfo
}

// leaves lists the numbers and bools of a type at offset at, as laid out by sizes.
func leaves(typ types.Type, sizes types.Sizes, at int64) (all []leaf) {
	switch typ := typ.(type) {
	case *types.Basic:
		all = []leaf{{at, sizes.Sizeof(typ), typ.Info()}}
	case *types.Array:
		for i := range typ.Len() {
			all = append(all, leaves(typ.Elem(), sizes, at+i*sizes.Sizeof(typ.Elem()))...)
		}
	case *types.Struct:
		for i, offset := range sizes.Offsetsof(slices.Collect(typ.Fields())) {
			all = append(all, leaves(typ.Field(i).Type(), sizes, at+offset)...)
		}
	}
	return all
}

var targets = [2]types.Sizes{narrow: types.SizesFor("gc", "386"), wide: types.SizesFor("gc", "amd64")}

// image is all that ranks must agree on about a type.
func (s sample) image(w wordSize) string {
	return fmt.Sprint(targets[w].Sizeof(s.checked), leaves(s.checked, targets[w], 0))
}

func TestSwapReversesEachNumberAndNothingElse(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		s, typ := drawType(t)
		n := rapid.SampledFrom([]int{1, 2, 0, 7, 2*batchBytes/typ.Size + 1}).Draw(t, "elements") * typ.Size
		extra, odd := rapid.IntRange(0, typ.Size-1).Draw(t, "extra bytes"), rapid.IntRange(0, 7).Draw(t, "offset")
		src, dst := noise(1, odd+n+extra)[odd:], noise(2, n+typ.Size+1)[1:]
		original, want := bytes.Clone(src), slices.Concat(src[:n], dst[n:])
		numbers := leaves(s.checked, targets[native], 0)
		for value := range slices.Chunk(want[:n], typ.Size) {
			for _, l := range numbers {
				number := value[l.offset:][:l.size]
				if l.info&types.IsComplex != 0 {
					slices.Reverse(number[:l.size/2])
					number = number[l.size/2:]
				}
				slices.Reverse(number)
			}
		}
		if typ.Swap(dst, src); !bytes.Equal(dst, want) || !bytes.Equal(src, original) {
			t.Fatalf("%v: a swap gave other bytes, or changed its source", typ)
		}
		if typ.Swap(dst[:n], dst[:n]); !bytes.Equal(dst[:n], original[:n]) {
			t.Fatalf("%v: a swap in place did not restore the values", typ)
		}
	})
}

func TestPortabilityAgreesWithTheTypeChecker(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		for range 5 {
			s, typ := drawType(t)
			for w, sizes := range targets {
				if got, want := typ.shape.extent[w].size, sizes.Sizeof(s.checked); got != want {
					t.Fatalf("%v has %d bytes, not %d, where a word has %d", typ, want, got, wordSize(w).bytes())
				}
			}
			if err := typ.CheckPortable(); (err == nil) != (s.image(narrow) == s.image(wide)) {
				t.Fatalf("%v: error %v", typ, err)
			}
		}
	})
}

func TestHashIsEqualExactlyForEqualLayouts(t *testing.T) {
	images, hashes := map[uint32]string{}, map[string]uint32{}
	rapid.Check(t, func(t *rapid.T) {
		for range 5 {
			s, typ := drawType(t)
			image := s.image(native)
			if known, ok := images[typ.Hash]; ok && known != image {
				t.Fatalf("%s and %s have one hash", known, image)
			}
			if known, ok := hashes[image]; ok && known != typ.Hash {
				t.Fatalf("%s has two hashes", image)
			}
			images[typ.Hash], hashes[image] = image, typ.Hash
		}
	})
}
