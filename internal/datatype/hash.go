package datatype

import "math/bits"

// A fingerprint is the sum, over a shape's leaves, of weight(kind) * base^offset, modulo a prime.
// It ignores how the leaves are nested, and that of an array takes O(log length) steps.
//
// The bases are unrelated. Were kindBase base+1, say, an int16 would weigh as much as two int8.
const (
	prime    = 1<<61 - 1
	base     = 0x0b5a_d4ec_eda1_ce2b
	kindBase = 0x1c69_b3f7_4ac4_ae35
	sizeBase = 0x0d83_3e80_4f4c_574b
)

func (s *shape) fingerprint() uint64 {
	switch {
	case s.leaf != Opaque:
		return weight(s.leaf)
	case s.elem != nil:
		return mulMod(s.elem.print, series(powMod(base, s.elem.size), s.rt.Len()))
	}
	var total uint64
	for _, f := range s.fields {
		total = (total + mulMod(f.print, powMod(base, f.offset))) % prime
	}
	return total
}

func (s *shape) hash() uint32 { return digest(s.print, s.size) }

func (s *shape) signature() uint32 {
	if s.uniform != Opaque {
		return digest(weight(s.uniform), s.uniform.Size())
	}
	return s.hash()
}

func weight(k Kind) uint64 { return powMod(kindBase, int(k)) }

// digest folds a fingerprint and a size, which stands for any final padding, into 32 bits.
func digest(fingerprint uint64, size int) uint32 {
	h := (fingerprint + powMod(sizeBase, size)) % prime
	return uint32(h ^ h>>32)
}

func mulMod(a, b uint64) uint64 {
	hi, lo := bits.Mul64(a, b)
	return bits.Rem64(hi, lo, prime)
}

func powMod(x uint64, n int) uint64 {
	power := uint64(1)
	for ; n > 0; n, x = n/2, mulMod(x, x) {
		if n%2 == 1 {
			power = mulMod(power, x)
		}
	}
	return power
}

// series returns 1 + x + ... + x^(n-1).
func series(x uint64, n int) uint64 {
	switch {
	case n == 0:
		return 0
	case n%2 == 1:
		return (1 + mulMod(x, series(x, n-1))) % prime
	}
	return mulMod(1+x, series(mulMod(x, x), n/2))
}
