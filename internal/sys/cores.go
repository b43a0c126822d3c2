package sys

import (
	"math/bits"
)

// Cores is a set of processors, one bit each.
type Cores []byte

// Has reports whether a processor is in the set.
func (c Cores) Has(cpu int) bool { return uint(cpu)/8 < uint(len(c)) && c[cpu/8]&(1<<(cpu%8)) != 0 }

// List returns the processors' numbers, in order.
func (c Cores) List() (cpus []int) {
	for cpu := range 8 * len(c) {
		if c.Has(cpu) {
			cpus = append(cpus, cpu)
		}
	}
	return cpus
}

// Shared returns how many processors are in both sets.
func (c Cores) Shared(other Cores) (n int) {
	for i := range min(len(c), len(other)) {
		n += bits.OnesCount8(c[i] & other[i])
	}
	return n
}

// Union adds the processors of other to c, and returns the result, as append does.
func (c Cores) Union(other Cores) Cores {
	c = append(c, make(Cores, max(len(other)-len(c), 0))...)
	for i, b := range other {
		c[i] |= b
	}
	return c
}
