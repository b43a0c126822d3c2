//go:build linux && !portable

package sys

import (
	"runtime"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Move has the kernel put this thread on another of its cores, if it has one. The thread's affinity is
// as before on return.
func Move() {
	runtime.LockOSThread() // so that the runtime starts no thread with the narrow affinity, either
	defer runtime.UnlockOSThread()
	allowed, err := affinity()
	var core uint32
	_, _, errno := unix.RawSyscall(unix.SYS_GETCPU, uintptr(unsafe.Pointer(&core)), 0, 0)
	if errno != 0 || err != nil || allowed.Count() < 2 {
		return
	}
	if allowed.Clear(int(core)); unix.SchedSetaffinityDynamic(0, allowed) == nil {
		allowed.Set(int(core))
		_ = unix.SchedSetaffinityDynamic(0, allowed) // a superset of what was just accepted
	}
}
