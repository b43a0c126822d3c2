package host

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
	var allowed unix.CPUSet
	var core uint32
	_, _, errno := unix.RawSyscall(unix.SYS_GETCPU, uintptr(unsafe.Pointer(&core)), 0, 0)
	if errno != 0 || unix.SchedGetaffinity(0, &allowed) != nil || allowed.Count() < 2 {
		return
	}
	others := allowed
	if others.Clear(int(core)); unix.SchedSetaffinity(0, &others) == nil {
		_ = unix.SchedSetaffinity(0, &allowed) // a superset of what was just accepted
	}
}
