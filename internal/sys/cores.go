package sys

import (
	"math/bits"
	"os"

	"golang.org/x/sys/unix"
)

// Cores is a set of processors, one bit each.
type Cores []byte

// mostCores is the largest NR_CPUS of Linux.
const mostCores = 8192

func affinity() (unix.CPUSetDynamic, error) {
	set := unix.NewCPUSet(mostCores)
	return set, os.NewSyscallError("sched_getaffinity", unix.SchedGetaffinityDynamic(0, set))
}

// Allowed returns the processors that this process may run on.
func Allowed() (Cores, error) {
	set, err := affinity()
	var cores Cores
	for cpu, left := 0, set.Count(); left > 0; cpu++ {
		if cpu%8 == 0 {
			cores = append(cores, 0)
		}
		if set.IsSet(cpu) {
			cores[cpu/8] |= 1 << (cpu % 8)
			left--
		}
	}
	return cores, err
}

// Pin binds this thread to some processors, and returns the function that undoes it.
func Pin(cpus []int) (undo func(), err error) {
	before, err := affinity()
	if err != nil {
		return nil, err
	}
	set := unix.NewCPUSet(mostCores)
	for _, cpu := range cpus {
		if cpu >= 0 {
			set.Set(cpu)
		}
	}
	undo = func() { _ = unix.SchedSetaffinityDynamic(0, before) } // the thread had this set a moment ago
	return undo, unix.SchedSetaffinityDynamic(0, set)
}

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
