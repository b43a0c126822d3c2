package datatype

import (
	"bytes"
	"math"
	"math/rand/v2"
	"testing"

	"github.com/onesided/onesided/rma"
)

// noise returns n random bytes, aligned for any type.
func noise(seed byte, n int) []byte {
	b := Bytes(make([]uint64, n/8+1))[:n]
	_, _ = rand.NewChaCha8([32]byte{seed}).Read(b) // never fails
	return b
}

// eachFloat replaces the floats in b, if k is made of floats.
func eachFloat(k Kind, b []byte, f func(x float64) float64) {
	switch k {
	case Float32, Complex64:
		for i, x := range Slice[float32](b) {
			Slice[float32](b)[i] = float32(f(float64(x)))
		}
	case Float64, Complex128:
		for i, x := range Slice[float64](b) {
			Slice[float64](b)[i] = f(x)
		}
	}
}

func TestAssemblyAgreesWithGo(t *testing.T) {
	twins := newKernels(new(vectorTable))
	random := rand.New(rand.NewPCG(1, 2))
	spice := func(x float64) float64 {
		return []float64{x, x, x, 0, math.Copysign(0, -1), math.NaN(), math.Inf(1), math.Inf(-1)}[random.IntN(8)]
	}
	oneNaN := func(x float64) float64 {
		if math.IsNaN(x) {
			return math.NaN()
		}
		return x
	}
	for k := Int8; k <= Complex128; k++ {
		size := k.Size()
		old, src := noise(1, maxUnpreempted+1024), noise(2, maxUnpreempted+1024)
		eachFloat(k, old[:2048], spice)
		eachFloat(k, src[:2048], spice)
		compare := func(op rma.Op, to, from, n int) {
			got, want := bytes.Clone(old[:to+n+vectorBytes]), bytes.Clone(old[:to+n+vectorBytes])
			kernels[k][op](got[to:], src[from:][:n])
			twins[k][op](want[to:], src[from:][:n])
			eachFloat(k, got, oneNaN)
			eachFloat(k, want, oneNaN)
			if !bytes.Equal(got, want) {
				t.Fatalf("%v of %v differs: %d bytes from offset %d to %d", op, k, n, from, to)
			}
		}
		for op, v := range vectors()[k] {
			if v == nil {
				continue
			}
			for n := 0; n < 4*vectorBytes; n += size {
				compare(rma.Op(op), random.IntN(64)*size, random.IntN(64)*size, n)
			}
			compare(rma.Op(op), size, 3*size, maxUnpreempted+vectorBytes+size)
		}
	}
}

func TestKernelsStayInsideAShortDestination(t *testing.T) {
	memory := make([]float64, 64)
	defer func() {
		if r := recover(); r == nil || memory[20] != 0 {
			t.Errorf("panic %v, memory %v", r, memory)
		}
	}()
	KernelOf(Float64, rma.Sum)(Bytes(memory)[:20*8], noise(1, 64*8))
}
