package layout

import (
	"bytes"
	"math"
	"math/rand/v2"
	"testing"

	"pgregory.net/rapid"
)

func drawSize(t *rapid.T) int {
	return rapid.SampledFrom([]int{8, 1, 2, 3, 4, 12, 16, 40}).Draw(t, "size")
}

func drawUnit(t *rapid.T, size int) Unit {
	return Unit{size, size + rapid.SampledFrom([]int{0, 0, 0, 1, 8}).Draw(t, "other fields")}
}

// guard is the number of bytes, on each side of a buffer, that must not change.
const guard = 19

// noise returns random bytes: the shortest buffer for span elements, between guards.
func noise(seed byte, span int, u Unit) []byte {
	b := make([]byte, max((span-1)*u.Stride+u.Size, 0)+2*guard)
	_, _ = rand.NewChaCha8([32]byte{seed}).Read(b) // never fails
	return b
}

func inner(b []byte) []byte { return b[guard : len(b)-guard] }

func element(b []byte, u Unit, i int) []byte { return inner(b)[i*u.Stride:][:u.Size] }

func TestPackAndUnpackMoveElementByElement(t *testing.T) {
	check(t, func(t *rapid.T) {
		m, u := drawModel(t), drawUnit(t, drawSize(t))
		skip := rapid.IntRange(0, m.Count()).Draw(t, "skip")
		part := m.want[skip : m.Count()-rapid.IntRange(0, m.Count()-skip).Draw(t, "left out")]
		dense := Unit{u.Size, u.Size}

		buf, packed := noise(1, m.span(), u), noise(2, len(part), dense)
		want := bytes.Clone(packed)
		for i, at := range part {
			copy(element(want, dense, i), element(buf, u, at))
		}
		if m.Pack(inner(packed), inner(buf), u, skip); !bytes.Equal(packed, want) {
			t.Fatalf("Pack of %v differs", part)
		}

		packed, want = noise(3, len(part), dense), bytes.Clone(buf)
		for i, at := range part {
			copy(element(want, u, at), element(packed, dense, i))
		}
		if m.Unpack(inner(buf), inner(packed), u, skip); !bytes.Equal(buf, want) {
			t.Fatalf("Unpack of %v differs", part)
		}
	})
}

func TestCopyMovesElementByElement(t *testing.T) {
	check(t, func(t *rapid.T) {
		counts := ints(t, "counts", rapid.IntRange(1, 3).Draw(t, "dims"), 1, 9)
		to, from := drawShaped(t, counts), drawShaped(t, rapid.Permutation(counts).Draw(t, "other counts"))
		size := drawSize(t)
		du, su := drawUnit(t, size), drawUnit(t, size)
		dst, src := noise(1, to.span(), du), noise(2, from.span(), su)
		want := bytes.Clone(dst)
		for i := range to.want {
			copy(element(want, du, to.want[i]), element(src, su, from.want[i]))
		}
		if Copy(inner(dst), to.Layout, du, inner(src), from.Layout, su); !bytes.Equal(dst, want) {
			t.Fatalf("Copy from %v to %v differs", from.want, to.want)
		}
		if !bytes.Equal(src, noise(2, from.span(), su)) {
			t.Fatal("the source changed")
		}
	})
}

func TestMisuseTouchesNothing(t *testing.T) {
	u, column := Unit{8, 8}, Vector(4, 1, 2)
	src := bytes.Repeat([]byte{1}, 56)
	for name, misuse := range map[string]func(dst []byte){
		"short dst":     func(dst []byte) { Copy(dst[:55], column, u, src, Contiguous(4), u) },
		"short src":     func(dst []byte) { Copy(dst, Contiguous(4), u, src[:55], column, u) },
		"counts":        func(dst []byte) { Copy(dst, column, u, src, Contiguous(5), u) },
		"sizes":         func(dst []byte) { Copy(dst, column, u, src, column, Unit{4, 4}) },
		"stride":        func(dst []byte) { column.Unpack(dst, src[:32], Unit{8, 4}, 0) },
		"span in bytes": func(dst []byte) { Vector(2, 1, math.MaxInt/4+1).Unpack(dst, src[:16], u, 0) },
		"past the end":  func(dst []byte) { column.Pack(dst[:32], src, u, 1) },
		"negative skip": func(dst []byte) { column.Unpack(dst, src[:8], u, -1) },
		"invalid":       func(dst []byte) { Contiguous(-1).Unpack(dst, src[:8], u, 0) },
	} {
		t.Run(name, func(t *testing.T) {
			dst := make([]byte, 56)
			defer func() {
				if r := recover(); r == nil || bytes.Contains(dst, []byte{1}) {
					t.Errorf("panic %v, memory %v", r, dst)
				}
			}()
			misuse(dst)
		})
	}
}

func TestTransfersDoNotAllocate(t *testing.T) {
	u := Unit{8, 8}
	for _, l := range []Layout{Contiguous(4), Vector(4, 1, 2), Indexed([]int{1, 3}, []int{7, 0})} {
		var d Decoder
		if n := testing.AllocsPerRun(10, func() {
			var buf, packed [64]byte // allocated if they escape
			var wire [128]byte
			Copy(buf[:], l, u, packed[:], Contiguous(4), u)
			l.Pack(packed[:16], buf[:], u, 1)
			piece, _ := l.AppendPiece(wire[:0], 1, 0, len(wire))
			got, skip, n, _, err := d.Decode(piece)
			if err != nil {
				t.Fatal(err)
			}
			got.Unpack(buf[:], packed[:8*n], u, skip)
		}); n != 0 {
			t.Errorf("%v: %v allocations", picks(l, 0, 4), n)
		}
	}
}

func TestTransposesAndFarStridesMoveElementByElement(t *testing.T) {
	check(t, func(t *rapid.T) {
		size := rapid.SampledFrom([]int{4, 8, 16, 4, 3}).Draw(t, "size")
		du, su := drawUnit(t, size), drawUnit(t, size)
		rows, columns := rapid.IntRange(1, 70).Draw(t, "rows"), rapid.IntRange(1, 20).Draw(t, "columns")
		block, gap := rapid.IntRange(1, 2).Draw(t, "block"), rapid.IntRange(0, 1).Draw(t, "gap")
		pitch := rapid.SampledFrom([]int{64, 100, 2048}).Draw(t, "pitch")
		to := Strided([]int{columns, rows, block}, []int{block + gap, pitch, 1})
		from := Vector(columns, rows*block, rows*block+rapid.IntRange(0, 3).Draw(t, "padding"))
		dst, src := noise(1, to.Span(), du), noise(2, from.Span(), su)
		want, d, s := bytes.Clone(dst), to.Cursor(0), from.Cursor(0)
		for range to.Count() {
			i, _ := d.Next(1)
			j, _ := s.Next(1)
			copy(element(want, du, i), element(src, su, j))
		}
		if Copy(inner(dst), to, du, inner(src), from, su); !bytes.Equal(dst, want) {
			t.Fatal("Copy differs")
		}
	})
}
