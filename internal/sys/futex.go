//go:build linux && !portable

package sys

import (
	"math"
	"sync"
	"sync/atomic"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Yield offers this thread's core to another thread, keeping its P.
func Yield() { unix.RawSyscallNoError(unix.SYS_SCHED_YIELD, 0, 0, 0) }

// The futex operations, without FUTEX_PRIVATE_FLAG: the words are shared between processes.
const futexWait, futexWake = 0, 1

// Sleep blocks this thread while the word holds value, until Wake or, if it is not 0, the timeout.
// It may return early.
func Sleep(word *atomic.Uint32, value uint32, timeout time.Duration) {
	var limit *unix.Timespec
	if timeout > 0 {
		limit = spareLimits.Get().(*unix.Timespec)
		defer spareLimits.Put(limit)
		*limit = unix.NsecToTimespec(int64(timeout))
	}
	_, _ = Block(unix.SYS_FUTEX, uintptr(unsafe.Pointer(word)), futexWait, uintptr(value), uintptr(unsafe.Pointer(limit)))
}

var spareLimits = sync.Pool{New: func() any { return new(unix.Timespec) }}

// FutexWait is Sleep for a short time, in which the thread keeps its P. The scheduler sees nothing of it.
func FutexWait(word *atomic.Uint32, value uint32, timeout time.Duration) {
	limit := unix.NsecToTimespec(int64(timeout))
	_, _, _ = unix.RawSyscall6(unix.SYS_FUTEX, uintptr(unsafe.Pointer(word)), futexWait, uintptr(value),
		uintptr(unsafe.Pointer(&limit)), 0, 0)
}

// Wake ends every Sleep on the word.
func Wake(word *atomic.Uint32) {
	_, _, _ = unix.RawSyscall(unix.SYS_FUTEX, uintptr(unsafe.Pointer(word)), futexWake, math.MaxInt32)
}
