package datatype

import (
	"errors"
	"reflect"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"unsafe"

	"github.com/onesided/onesided/rma"
)

func errorOf[T any]() error {
	_, err := Of[T]()
	return err
}

func wantError(t *testing.T, err, cause error, phrases ...string) {
	t.Helper()
	for _, phrase := range phrases {
		if !errors.Is(err, cause) || !strings.Contains(err.Error(), phrase) {
			t.Errorf("got %v, want %v with %q", err, cause, phrase)
		}
	}
}

func TestTypesWithPointersOrNoSizeAreRefused(t *testing.T) {
	type node struct {
		Key  int64
		Next *node
	}
	for _, err := range []error{
		errorOf[*int](), errorOf[string](), errorOf[[]byte](), errorOf[map[int]int](), errorOf[chan int](),
		errorOf[func()](), errorOf[any](), errorOf[unsafe.Pointer](), errorOf[[2]string](), errorOf[atomic.Pointer[int]](),
	} {
		wantError(t, err, rma.ErrType, "holds pointers")
	}
	wantError(t, errorOf[struct{ List [2]node }](), rma.ErrType, "field List[0].Next is *datatype.node")
	wantError(t, errorOf[struct{}](), rma.ErrType, "size 0")
	wantError(t, errorOf[[0]int64](), rma.ErrType, "size 0")
}

func TestMismatchNamesTheFieldAndBothLayouts(t *testing.T) {
	type particle struct {
		ID  int32
		Pos [2]float64
	}
	type counted struct{ Cells [2]struct{ N uint } }
	wantError(t, mustOf[int](t).CheckPortable(), rma.ErrMismatch, "32-bit ranks it is int32 (4 bytes)", "64-bit ranks it is int64 (8 bytes)")
	wantError(t, mustOf[counted](t).CheckPortable(), rma.ErrMismatch, "field Cells[0].N has 4 bytes at offset 0, or 8 at offset 0")
	wantError(t, mustOf[particle](t).CheckPortable(), rma.ErrMismatch, "field Pos has 16 bytes at offset 4, or 16 at offset 8",
		"{ID int32 @0, Pos [2]float64 @4} (20 bytes)", "{ID int32 @0, Pos [2]float64 @8} (24 bytes)")
	wantError(t, mustOf[rma.Loc[float64]](t).CheckPortable(), rma.ErrMismatch, "padding after field Index",
		"{Value float64 @0, Index int32 @8} (12 bytes)", "{Value float64 @0, Index int32 @8} (16 bytes)")
}

func TestAtomicsAlignAlikeOnEveryTarget(t *testing.T) {
	typ := mustOf[struct {
		Flag  int32
		Count atomic.Int64
	}](t)
	if err := typ.CheckPortable(); err != nil || typ.Size != 16 {
		t.Errorf("size %d, error %v", typ.Size, err)
	}
}

// Ranks of different machines compare these numbers.
func TestHashesAreTheSameOnEveryMachine(t *testing.T) {
	type record struct {
		Pos  [3]complex128
		Tag  uint16
		Live bool
		Age  float32
	}
	got := [...]uint32{mustOf[float64](t).Hash, mustOf[record](t).Hash, mustOf[[1 << 20]rma.Loc[int8]](t).Signature}
	if want := [...]uint32{0x6cb61730, 0x94d22abf, 0xd9508af2}; got != want {
		t.Errorf("got %#v, want %#v", got, want)
	}
}

func TestMessagesMatchBySignature(t *testing.T) {
	type point struct{ X, Y float64 }
	for _, c := range []struct {
		a, b *Type
		want bool
	}{
		{mustOf[float64](t), mustOf[[3]point](t), true},
		{mustOf[float64](t), mustOf[int64](t), false},
		{mustOf[float64](t), mustOf[complex128](t), false},
		{mustOf[int32](t), mustOf[rma.Loc[int32]](t), true},
		{mustOf[int32](t), mustOf[rma.Loc[uint32]](t), false},
	} {
		if c.a.Matches(c.b.Signature) != c.want || c.a.Hash == c.b.Hash {
			t.Errorf("%v and %v: want a match %v, and two hashes", c.a, c.b, c.want)
		}
	}
}

func TestCostGrowsWithTheDeclarationOnly(t *testing.T) {
	type l1 struct{ A, B, C, D rma.Loc[int16] }
	type l2 struct{ A, B, C, D, E, F, G, H l1 }
	type l3 struct{ A, B, C, D, E, F, G, H l2 }
	type l4 struct{ A, B, C, D, E, F, G, H l3 }
	var typ *Type
	allocations := testing.AllocsPerRun(1, func() { typ, _ = newType(reflect.TypeFor[[1 << 15]l4](), nil) })
	if text := typ.Describe(); allocations > 500 || len(text) > 1100 || !strings.HasSuffix(text, "... (536870912 bytes)") {
		t.Errorf("%v allocations for %s", allocations, text)
	}
}

func TestOfGivesOneTypeAndThenAllocatesNothing(t *testing.T) {
	type fresh struct{ A, B int16 }
	var got [8]*Type
	var wg sync.WaitGroup
	for i := range got {
		wg.Go(func() { got[i], _ = Of[fresh]() })
	}
	wg.Wait()
	var again *Type
	allocations := testing.AllocsPerRun(10, func() { again, _ = Of[fresh]() })
	for _, typ := range got {
		if typ == nil || typ != again || allocations != 0 {
			t.Fatalf("got %p, then %p with %v allocations", typ, again, allocations)
		}
	}
}

func TestTypesThatShareASlotAreToldApart(t *testing.T) {
	for n := 1; n <= len(slots)+1; n++ {
		p := reflect.Zero(reflect.PointerTo(reflect.ArrayOf(n, reflect.TypeFor[byte]()))).Interface()
		if typ, err := lookup(p); err != nil || typ.Size != n {
			t.Fatalf("%T: got %v, %v", p, typ, err)
		}
	}
}

func TestViewsShareMemory(t *testing.T) {
	s := []uint16{0, 0, 0}
	Bytes(s)[2], One(&s[1])[1] = 1, 1
	if view := Slice[uint16](Bytes(s)[:5]); len(view) != 2 || &view[0] != &s[0] || view[1] != 0x0101 {
		t.Errorf("got %v", view)
	}
	if len(Bytes[int64](nil)) != 0 || Slice[int64](Bytes(s)) != nil {
		t.Error("a view of nothing is not empty")
	}
}
