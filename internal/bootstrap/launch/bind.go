package launch

import (
	"fmt"
	"slices"

	"github.com/onesided/onesided/internal/sys"
	"github.com/onesided/onesided/rma"
)

// CPUs is a set of CPUs, by the kernel's numbers.
type CPUs []int

// Cores returns a binding that gives each rank one of this process's CPUs, in turn.
func Cores() ([]CPUs, error) {
	all, err := sys.Allowed()
	return slices.Collect(slices.Chunk(CPUs(all.List()), 1)), err
}

// Within returns a binding that gives each rank one of sets in turn, less the CPUs that this
// process may not use. Sets with nothing left are dropped; it is an error if all are.
func Within(sets []CPUs) ([]CPUs, error) {
	all, err := sys.Allowed()
	if err != nil {
		return nil, err
	}
	var bind []CPUs
	for _, set := range sets {
		set = slices.DeleteFunc(slices.Clone(set), func(cpu int) bool { return !all.Has(cpu) })
		if len(set) > 0 {
			bind = append(bind, set)
		}
	}
	if len(bind) == 0 {
		return nil, fmt.Errorf("%w: this process may use CPUs %v, and none of %v", rma.ErrArg, all.List(), sets)
	}
	return bind, nil
}

// onCPUs calls f with the current thread pinned to cpus, if there are any.
func onCPUs(cpus CPUs, f func() error) error {
	if len(cpus) == 0 {
		return f()
	}
	undo, err := sys.Pin(cpus)
	if err != nil {
		return fmt.Errorf("%w: cannot bind to CPUs %v: %w", rma.ErrArg, cpus, err)
	}
	defer undo()
	return f()
}
