//go:build linux && !portable

package sys

import (
	"os"

	"golang.org/x/sys/unix"
)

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
