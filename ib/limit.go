//go:build ib

package ib

import (
	"errors"
	"fmt"
	"os"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/onesided/onesided/rma"
)

const (
	noLimit = ^uint64(0)
	// pairMemory is about what the queues of one queue pair lock.
	pairMemory = 128 << 10
)

// lockLimit returns RLIMIT_MEMLOCK, in bytes.
func lockLimit() uint64 {
	var limit unix.Rlimit
	if unix.Getrlimit(unix.RLIMIT_MEMLOCK, &limit) != nil {
		return noLimit
	}
	return limit.Cur
}

// pinnedBytes returns how much of the limit this process has used.
func pinnedBytes() (bytes uint64, ok bool) {
	status, _ := os.ReadFile("/proc/self/status") // without it, the answer is unknown
	_, rest, _ := strings.Cut(string(status), "VmPin:")
	_, err := fmt.Sscan(rest, &bytes)
	return bytes << 10, err == nil
}

// overLimit reports whether the kernel refused to lock more memory. With a limit of 0 it says EPERM.
func overLimit(err error) bool {
	return errors.Is(err, unix.ENOMEM) || errors.Is(err, unix.EPERM) && lockLimit() == 0
}

// explain names the likely cause of a lack of memory.
func explain(err error) error {
	if !overLimit(err) {
		return err
	}
	limit := "unlimited"
	if bytes := lockLimit(); bytes != noLimit {
		limit = fmt.Sprintf("%d KiB, and may need raising", bytes>>10)
	}
	return fmt.Errorf("%w: %w; the locked-memory limit (ulimit -l) is %s", rma.ErrNoMemory, err, limit)
}
