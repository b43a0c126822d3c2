package datatype

type (
	integer interface {
		int8 | int16 | int32 | int64 | uint8 | uint16 | uint32 | uint64
	}
	ordered interface{ integer | float32 | float64 }
	number  interface {
		ordered | complex64 | complex128
	}
)

// The loops are written out one by one, because Go does not inline a function passed as an argument.
// Where a loop takes a vector, that handles a prefix of long operands and the loop does the rest.

func sum[T number](v vector) Kernel {
	return func(dst, src []byte) {
		if len(src) >= vectorBytes {
			dst, src = v.run(dst, src)
		}
		d := Slice[T](dst)
		for i, x := range Slice[T](src) {
			d[i] += x
		}
	}
}

func prod[T number](v vector) Kernel {
	return func(dst, src []byte) {
		if len(src) >= vectorBytes {
			dst, src = v.run(dst, src)
		}
		d := Slice[T](dst)
		for i, x := range Slice[T](src) {
			d[i] *= x
		}
	}
}

// prodComplex128 rounds each partial product. Otherwise some targets would fuse it with the sum, and
// ranks would differ in the last bit. Those of complex64 are exact, as Go forms them in float64.
func prodComplex128(dst, src []byte) {
	d := Slice[complex128](dst)
	for i, x := range Slice[complex128](src) {
		a, b := real(d[i]), imag(d[i])
		d[i] = complex(float64(a*real(x))-float64(b*imag(x)), float64(a*imag(x))+float64(b*real(x)))
	}
}

func minimum[T ordered](v vector) Kernel {
	return func(dst, src []byte) {
		if len(src) >= vectorBytes {
			dst, src = v.run(dst, src)
		}
		d := Slice[T](dst)
		for i, x := range Slice[T](src) {
			d[i] = min(d[i], x)
		}
	}
}

func maximum[T ordered](v vector) Kernel {
	return func(dst, src []byte) {
		if len(src) >= vectorBytes {
			dst, src = v.run(dst, src)
		}
		d := Slice[T](dst)
		for i, x := range Slice[T](src) {
			d[i] = max(d[i], x)
		}
	}
}

func and[T integer](v vector) Kernel {
	return func(dst, src []byte) {
		if len(src) >= vectorBytes {
			dst, src = v.run(dst, src)
		}
		d := Slice[T](dst)
		for i, x := range Slice[T](src) {
			d[i] &= x
		}
	}
}

func or[T integer](v vector) Kernel {
	return func(dst, src []byte) {
		if len(src) >= vectorBytes {
			dst, src = v.run(dst, src)
		}
		d := Slice[T](dst)
		for i, x := range Slice[T](src) {
			d[i] |= x
		}
	}
}

func xor[T integer](v vector) Kernel {
	return func(dst, src []byte) {
		if len(src) >= vectorBytes {
			dst, src = v.run(dst, src)
		}
		d := Slice[T](dst)
		for i, x := range Slice[T](src) {
			d[i] ^= x
		}
	}
}

func logicalAnd[T integer](dst, src []byte) {
	d := Slice[T](dst)
	for i, x := range Slice[T](src) {
		d[i] = truth(d[i]) & truth(x)
	}
}

func logicalOr[T integer](dst, src []byte) {
	d := Slice[T](dst)
	for i, x := range Slice[T](src) {
		d[i] = truth(d[i] | x)
	}
}

func logicalXor[T integer](dst, src []byte) {
	d := Slice[T](dst)
	for i, x := range Slice[T](src) {
		d[i] = truth(d[i]) ^ truth(x)
	}
}

func truth[T integer](x T) T {
	if x != 0 {
		return 1
	}
	return 0
}

// A loc is an rma.Loc or an rma.Loc64.
type loc[V ordered, I int32 | int64] struct {
	Value V
	Index I
}

func minLoc[V ordered, I int32 | int64](dst, src []byte) {
	d := Slice[loc[V, I]](dst)
	for i, x := range Slice[loc[V, I]](src) {
		if old := &d[i]; x.Value < old.Value || tied(x.Value, old.Value) && winsTie(x, *old) {
			old.Value, old.Index = x.Value, x.Index
		}
	}
}

func maxLoc[V ordered, I int32 | int64](dst, src []byte) {
	d := Slice[loc[V, I]](dst)
	for i, x := range Slice[loc[V, I]](src) {
		if old := &d[i]; x.Value > old.Value || tied(x.Value, old.Value) && winsTie(x, *old) {
			old.Value, old.Index = x.Value, x.Index
		}
	}
}

func tied[V ordered](x, y V) bool { return x == y || isNaN(x) || isNaN(y) }

// winsTie reports whether x replaces old when their values are tied.
func winsTie[V ordered, I int32 | int64](x, old loc[V, I]) bool {
	if xNaN, oldNaN := isNaN(x.Value), isNaN(old.Value); xNaN != oldNaN {
		return xNaN
	}
	return x.Index < old.Index
}

func isNaN[V ordered](x V) bool { return x != x }
