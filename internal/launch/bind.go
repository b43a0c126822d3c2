package launch

import (
	"fmt"
	"os"
	"slices"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/onesided/onesided/rma"
)

// CPUs is a set of CPUs, by the kernel's numbers.
type CPUs []int

// Cores returns a binding that gives each rank one of this process's CPUs, in turn.
func Cores() ([]CPUs, error) {
	all, err := allowed()
	return slices.Collect(slices.Chunk(all, 1)), err
}

// Within returns a binding that gives each rank one of sets in turn, less the CPUs that this
// process may not use. Sets with nothing left are dropped; it is an error if all are.
func Within(sets []CPUs) ([]CPUs, error) {
	all, err := allowed()
	if err != nil {
		return nil, err
	}
	var bind []CPUs
	for _, set := range sets {
		set = slices.DeleteFunc(slices.Clone(set), func(cpu int) bool { return !slices.Contains(all, cpu) })
		if len(set) > 0 {
			bind = append(bind, set)
		}
	}
	if len(bind) == 0 {
		return nil, fmt.Errorf("%w: this process may use CPUs %v, and none of %v", rma.ErrArg, all, sets)
	}
	return bind, nil
}

func allowed() (CPUs, error) {
	var set unix.CPUSet
	if err := unix.SchedGetaffinity(0, &set); err != nil {
		return nil, os.NewSyscallError("sched_getaffinity", err)
	}
	var cpus CPUs
	for cpu := range 8 * int(unsafe.Sizeof(set)) {
		if set.IsSet(cpu) {
			cpus = append(cpus, cpu)
		}
	}
	return cpus, nil
}

// onCPUs calls f with the current thread pinned to cpus, if there are any.
func onCPUs(cpus CPUs, f func() error) error {
	if len(cpus) == 0 {
		return f()
	}
	var before, set unix.CPUSet
	if err := unix.SchedGetaffinity(0, &before); err != nil {
		return os.NewSyscallError("sched_getaffinity", err)
	}
	for _, cpu := range cpus {
		if cpu >= 0 {
			set.Set(cpu)
		}
	}
	if err := unix.SchedSetaffinity(0, &set); err != nil {
		return fmt.Errorf("%w: cannot bind to CPUs %v: %w", rma.ErrArg, cpus, err)
	}
	defer unix.SchedSetaffinity(0, &before) //nolint:errcheck // the thread had this set a moment ago
	return f()
}
