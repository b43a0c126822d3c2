package sys

import (
	"crypto/sha256"
	"os"
)

// Kernel returns a name for the running kernel. Ranks that agree on it compete for the same cores,
// even from different namespaces.
func Kernel() [8]byte {
	boot, _ := os.ReadFile("/proc/sys/kernel/random/boot_id") // Identify reports the error
	sum := sha256.Sum256(boot)
	return [8]byte(sum[:])
}
