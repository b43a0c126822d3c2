package sys

import (
	"crypto/sha256"
	"fmt"
	"os"
	"runtime"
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
