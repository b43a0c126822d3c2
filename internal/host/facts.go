package host

import (
	"crypto/sha256"
	"fmt"
	"math/bits"
	"os"
	"runtime"

	"golang.org/x/sys/unix"
)

// Atomics64 reports whether Go's 64-bit atomics are atomic between processes. On 32-bit mips, and
// on ARM before v7, they take a lock inside the process.
const Atomics64 = runtime.GOARCH != "mips" && runtime.GOARCH != "mipsle" && runtime.GOARCH != "arm"

// Identity is equal for ranks that can share memory: those of one kernel and user that see each
// other's abstract sockets and process ids.
type Identity [16]byte

// Identify returns this process's Identity.
func Identify() (id Identity, err error) {
	boot, err := os.ReadFile("/proc/sys/kernel/random/boot_id")
	if err != nil {
		return id, err
	}
	text := fmt.Append(boot, os.Geteuid())
	for _, space := range []string{"net", "pid"} {
		name, err := os.Readlink("/proc/self/ns/" + space)
		if err != nil {
			return id, err
		}
		text = append(text, name...)
	}
	sum := sha256.Sum256(text)
	return Identity(sum[:]), nil
}

// Cores is a set of processors, one bit each.
type Cores []byte

// Allowed returns the processors that this process may run on.
func Allowed() (Cores, error) {
	var set unix.CPUSet
	if err := unix.SchedGetaffinity(0, &set); err != nil {
		return nil, os.NewSyscallError("sched_getaffinity", err)
	}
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
	return cores, nil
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
