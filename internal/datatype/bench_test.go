package datatype

import (
	"fmt"
	"testing"

	"github.com/onesided/onesided/internal/datatype/bulk"
	"github.com/onesided/onesided/rma"
)

// operands returns two buffers of n bytes whose pages are in memory.
func operands(n int) (dst, src []byte) {
	d, s := make([]float64, n/8), make([]float64, n/8)
	for i := range s {
		d[i], s[i] = 1, 1
	}
	return Bytes(d), Bytes(s)
}

func BenchmarkCopy(b *testing.B) {
	for _, n := range []int{8, 256, 4 << 10, 64 << 10, 1 << 20, 4 << 20, 64 << 20} {
		dst, src := operands(n)
		b.Run(fmt.Sprintf("bytes=%d/by=builtin", n), func(b *testing.B) {
			b.SetBytes(int64(n))
			for range b.N {
				copy(dst, src)
			}
		})
		b.Run(fmt.Sprintf("bytes=%d/by=Copy", n), func(b *testing.B) {
			b.SetBytes(int64(n))
			for range b.N {
				bulk.Copy(dst, src)
			}
		})
	}
}

func BenchmarkSumFloat64(b *testing.B) {
	for _, n := range []int{8, 1 << 10, 64 << 10, 1 << 20} {
		b.Run(fmt.Sprintf("bytes=%d", n), func(b *testing.B) {
			dst, src := operands(n)
			add := KernelOf(Float64, rma.Sum)
			b.SetBytes(int64(n))
			for b.Loop() {
				add(dst, src)
			}
		})
	}
}

func benchmarkSwap[T any](b *testing.B) {
	t, err := Of[T]()
	if err != nil {
		b.Fatal(err)
	}
	dst, src := operands(1 << 20)
	b.SetBytes(1 << 20)
	for b.Loop() {
		t.Swap(dst, src)
	}
}

func BenchmarkSwap1MiB(b *testing.B) {
	b.Run("type=float64", benchmarkSwap[float64])
	b.Run("type=Loc", benchmarkSwap[rma.Loc[float64]])
}

func BenchmarkOf(b *testing.B) {
	for b.Loop() {
		if _, err := Of[float64](); err != nil {
			b.Fatal(err)
		}
	}
}
