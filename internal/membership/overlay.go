package membership

import "iter"

// Neighbours returns the ranks, of size, that rank passes news to: the first live one at or after
// each distance 2^k, and the live one before it.
func Neighbours(rank, size int, gone func(rank int) bool) iter.Seq[int] {
	return func(yield func(int) bool) {
		reached := 0
		for distance := 1; distance < size; distance *= 2 {
			d := distance
			for d < size && gone((rank+d)%size) {
				d++
			}
			if d > reached && d < size {
				if reached = d; !yield((rank + d) % size) {
					return
				}
			}
		}
		for d := size - 1; d > reached; d-- {
			if !gone((rank + d) % size) {
				yield((rank + d) % size)
				return
			}
		}
	}
}
