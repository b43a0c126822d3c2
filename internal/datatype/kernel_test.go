package datatype

import (
	"bytes"
	"cmp"
	"errors"
	"flag"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/onesided/onesided/rma"
)

// TestMain fixes the seed of the property tests, unless -rapid.seed gives another.
func TestMain(m *testing.M) {
	if err := flag.Set("rapid.seed", "1"); err != nil {
		panic(err)
	}
	os.Exit(m.Run())
}

func mustOf[T any](t testing.TB) *Type {
	t.Helper()
	typ, err := Of[T]()
	if err != nil {
		t.Fatal(err)
	}
	return typ
}

// meanings says what each operator that is defined for T does to one element.
type meanings[T any] map[rma.Op]func(old, x T) T

// same is equality that tells the zeros apart, and takes all NaNs for one.
func same[T any](a, b T) bool {
	return bytes.Equal(One(&a), One(&b)) || fmt.Sprint(a) == fmt.Sprint(b)
}

// checkOps checks that T has kind k and exactly the given operators, besides Replace and NoOp.
func checkOps[T any](t *testing.T, k Kind, values *rapid.Generator[T], ops meanings[T]) {
	ops[rma.Replace] = func(_, x T) T { return x }
	ops[rma.NoOp] = func(old, _ T) T { return old }
	typ := mustOf[T](t)
	t.Run(typ.String(), func(t *testing.T) {
		if typ.Kind != k || k != Opaque && k.Size() != typ.Size {
			t.Fatalf("kind %v of %d bytes, want %v", typ.Kind, typ.Kind.Size(), k)
		}
		for op := rma.Sum; op <= rma.NoOp; op++ {
			_, err := typ.Kernel(op)
			if defined := ops[op] != nil; defined != (err == nil) || defined != (KernelOf(k, op) != nil) {
				t.Fatalf("%v: error %v", op, err)
			}
			if err != nil && (!errors.Is(err, rma.ErrType) || !strings.Contains(err.Error(), op.String())) {
				t.Errorf("%v: error %v", op, err)
			}
		}
		rapid.Check(t, func(t *rapid.T) {
			pool := rapid.SliceOfN(values, 4, 8).Draw(t, "values")
			random := rand.New(rand.NewPCG(rapid.Uint64().Draw(t, "order"), 0))
			n := random.IntN(3 * vectorBytes / typ.Size)
			old, src := make([]T, n+1), make([]T, n+1) // the last is not combined
			for i := range old {
				old[i], src[i] = pool[random.IntN(len(pool))], pool[random.IntN(len(pool))]
			}
			for op, meaning := range ops {
				kernel, _ := typ.Kernel(op)
				dst := slices.Clone(old)
				kernel(Bytes(dst), Bytes(src[:n]))
				for i := range dst {
					want := old[i]
					if i < n {
						want = meaning(want, src[i])
					}
					if !same(dst[i], want) {
						t.Fatalf("element %d of %d: %v %v %v is %v, not %v", i, n, old[i], op, src[i], want, dst[i])
					}
				}
			}
		})
	})
}

type anyInteger interface {
	~int8 | ~int16 | ~int32 | ~int64 | ~int | ~uint8 | ~uint16 | ~uint32 | ~uint64 | ~uint | ~uintptr
}

func integers[T anyInteger]() *rapid.Generator[T] {
	return rapid.Map(rapid.Int64(), func(x int64) T { return T(x) })
}

func floats[T float32 | float64]() *rapid.Generator[T] {
	special := rapid.SampledFrom([]float64{0, math.Copysign(0, -1), math.NaN(), math.Inf(1), math.Inf(-1)})
	return rapid.Map(rapid.OneOf(rapid.Float64Range(-1e6, 1e6), special), func(x float64) T { return T(x) })
}

func checkInteger[T anyInteger](t *testing.T, k Kind) {
	bit := map[bool]T{true: 1}
	checkOps(t, k, integers[T](), meanings[T]{
		rma.Sum:        func(a, b T) T { return a + b },
		rma.Prod:       func(a, b T) T { return a * b },
		rma.Min:        func(a, b T) T { return min(a, b) },
		rma.Max:        func(a, b T) T { return max(a, b) },
		rma.And:        func(a, b T) T { return a & b },
		rma.Or:         func(a, b T) T { return a | b },
		rma.Xor:        func(a, b T) T { return a ^ b },
		rma.LogicalAnd: func(a, b T) T { return bit[a != 0 && b != 0] },
		rma.LogicalOr:  func(a, b T) T { return bit[a != 0 || b != 0] },
		rma.LogicalXor: func(a, b T) T { return bit[(a != 0) != (b != 0)] },
	})
	checkLoc(t, k+toLoc, integers[T]())
}

func checkFloat[T float32 | float64](t *testing.T, k Kind) {
	checkOps(t, k, floats[T](), meanings[T]{
		rma.Sum:  func(a, b T) T { return a + b },
		rma.Prod: func(a, b T) T { return a * b },
		rma.Min:  func(a, b T) T { return min(a, b) },
		rma.Max:  func(a, b T) T { return max(a, b) },
	})
	checkLoc(t, k+toLoc, floats[T]())
}

func checkLoc[V cmp.Ordered](t *testing.T, k Kind, values *rapid.Generator[V]) {
	type loc = rma.Loc[V]
	first := func(sign int) func(a, b loc) loc {
		return func(a, b loc) loc {
			order := cmp.Compare(a.Value, b.Value) // a NaN comes first
			if a.Value == a.Value && b.Value == b.Value {
				order *= sign
			}
			if cmp.Or(order, cmp.Compare(a.Index, b.Index)) <= 0 {
				return a
			}
			return b
		}
	}
	locs := rapid.Custom(func(t *rapid.T) loc {
		return loc{Value: values.Draw(t, "value"), Index: rapid.Int32Range(-2, 2).Draw(t, "index")}
	})
	checkOps(t, k, locs, meanings[loc]{rma.MinLoc: first(1), rma.MaxLoc: first(-1)})
}

// checkComplex uses small whole numbers, whose products are exact however they are rounded.
func checkComplex[T complex64 | complex128](t *testing.T, k Kind) {
	parts := rapid.SliceOfN(rapid.IntRange(-999, 999), 2, 2)
	values := rapid.Map(parts, func(p []int) T { return T(complex(float64(p[0]), float64(p[1]))) })
	checkOps(t, k, values, meanings[T]{
		rma.Sum:  func(a, b T) T { return a + b },
		rma.Prod: func(a, b T) T { return a * b },
	})
}

func TestEveryOperatorOnEveryKind(t *testing.T) {
	type named int16
	checkInteger[int8](t, Int8)
	checkInteger[named](t, Int16)
	checkInteger[int32](t, Int32)
	checkInteger[int64](t, Int64)
	checkInteger[uint8](t, Uint8)
	checkInteger[uint16](t, Uint16)
	checkInteger[uint32](t, Uint32)
	checkInteger[uint64](t, Uint64)
	checkInteger[int](t, Int32+Kind(native))
	checkInteger[uintptr](t, Uint32+Kind(native))
	checkFloat[float32](t, Float32)
	checkFloat[float64](t, Float64)
	checkComplex[complex64](t, Complex64)
	checkComplex[complex128](t, Complex128)
	checkOps(t, Bool, rapid.Bool(), meanings[bool]{
		rma.LogicalAnd: func(a, b bool) bool { return a && b },
		rma.LogicalOr:  func(a, b bool) bool { return a || b },
		rma.LogicalXor: func(a, b bool) bool { return a != b },
	})
	checkOps(t, Opaque, rapid.Make[[2]rma.Loc[bool]](), meanings[[2]rma.Loc[bool]]{})
	checkOps(t, Opaque, rapid.Make[rma.Loc[bool]](), meanings[rma.Loc[bool]]{})
}

func TestComplexProductIsNeverFused(t *testing.T) {
	// Rounded, x*x is 1 + 2^-29, which the other partial product cancels. Fused, 2^-60 is left.
	const x, y = 1 + 0x1p-30, 1 + 0x1p-29
	for _, c := range [][2]complex128{{complex(x, y), complex(x, 1)}, {complex(y, x), complex(1, x)}} {
		if KernelOf(Complex128, rma.Prod)(One(&c[0]), One(&c[1])); real(c[0]) != 0 {
			t.Errorf("the real part is %x", real(c[0]))
		}
	}
}

func TestUnknownOperatorsAndKinds(t *testing.T) {
	for _, op := range []rma.Op{0, rma.NoOp + 1, 255} {
		if _, err := mustOf[int64](t).Kernel(op); !errors.Is(err, rma.ErrArg) || KernelOf(Int64, op) != nil {
			t.Errorf("%v: error %v", op, err)
		}
	}
	if k := kindCount; KernelOf(k, rma.Replace) != nil || k.Size() != 0 || k.Comparable() || k.String() != fmt.Sprintf("Kind(%d)", uint8(k)) {
		t.Errorf("%v passes for a kind", k)
	}
}
