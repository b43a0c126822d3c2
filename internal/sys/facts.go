package sys

import (
	"crypto/sha256"
	"fmt"
	"net"
	"os"
	"runtime"
)

// Atomics64 reports whether Go's 64-bit atomics are atomic between processes. On 32-bit mips, and
// on ARM before v7, they take a lock inside the process.
const Atomics64 = runtime.GOARCH != "mips" && runtime.GOARCH != "mipsle" && runtime.GOARCH != "arm"

// A Span is some memory of this process, and the address of as many bytes in another.
type Span struct {
	Local  []byte
	Remote uint64
}

// Identity is equal for ranks that can share memory, or reach each other on loopback: those of one kernel and user that
// see each other's abstract sockets and process ids.
type Identity [16]byte

// Identify returns this process's Identity.
func Identify() Identity { return identify("/") }

func identify(root string) Identity {
	text := fmt.Append(kernelName(root), os.Geteuid())
	for _, space := range []string{"net", "pid"} {
		name, _ := os.Readlink(root + "/proc/self/ns/" + space) // a kernel without namespaces has none
		text = append(text, name...)
	}
	sum := sha256.Sum256(text)
	return Identity(sum[:])
}

// Kernel returns a name for the running kernel. Ranks that agree on it compete for the same cores,
// even from different namespaces.
func Kernel() [8]byte {
	sum := sha256.Sum256(kernelName("/"))
	return [8]byte(sum[:])
}

// kernelName returns the id of this boot. Where that is hidden, the host's name and network addresses tell machines apart.
func kernelName(root string) []byte {
	if boot, err := os.ReadFile(root + "/proc/sys/kernel/random/boot_id"); err == nil && len(boot) > 0 {
		return boot
	}
	host, _ := os.Hostname() // whatever is missing is missing for all ranks here
	text := []byte(host)
	interfaces, _ := net.Interfaces()
	for _, i := range interfaces {
		addresses, _ := i.Addrs()
		text = fmt.Append(text, i.HardwareAddr, addresses)
	}
	return text
}
