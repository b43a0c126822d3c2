//go:build linux && !portable && (amd64 || arm64)

package shm

import (
	"bytes"
	"runtime"
	"testing"
	"unsafe"

	"golang.org/x/sys/unix"
)

// refuse has the kernel refuse system calls on this thread, as a sandbox would. The thread ends with the goroutine.
func refuse(t *testing.T, calls ...uint32) {
	runtime.LockOSThread()
	filter := []unix.SockFilter{{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS}}
	for _, call := range calls {
		filter = append(filter, unix.SockFilter{Code: unix.BPF_JMP | unix.BPF_JEQ | unix.BPF_K, K: call, Jf: 1},
			unix.SockFilter{Code: unix.BPF_RET | unix.BPF_K, K: unix.SECCOMP_RET_ERRNO | uint32(unix.EOPNOTSUPP)})
	}
	filter = append(filter, unix.SockFilter{Code: unix.BPF_RET | unix.BPF_K, K: unix.SECCOMP_RET_ALLOW})
	program := &unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]}
	if err := unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0); err != nil {
		t.Fatal(err)
	}
	if _, _, errno := unix.Syscall(unix.SYS_PRCTL, unix.PR_SET_SECCOMP, unix.SECCOMP_MODE_FILTER, uintptr(unsafe.Pointer(program))); errno != 0 {
		t.Fatal(errno)
	}
}

func TestMemoryGoesBackWhereNoHoleCanBePunched(t *testing.T) {
	for name, calls := range map[string][]uint32{"fallocate": {unix.SYS_FALLOCATE}, "and madvise": {unix.SYS_FALLOCATE, unix.SYS_MADVISE}} {
		t.Run(name, func(t *testing.T) {
			refuse(t, calls...)
			a, err := openArena(0)
			if err != nil {
				t.Fatal(err)
			}
			defer a.free()
			defer a.unmapAll()
			for _, size := range []int{300 << 10, 8 << 20, 8 << 20} {
				mem, err := a.Allocate(size)
				if err != nil {
					t.Fatal(err)
				}
				if at, _ := a.Export(mem); (at.ChunkSize != 0) != (len(calls) == 1) {
					t.Errorf("peers find it at %+v", at)
				}
				copy(mem, bytes.Repeat([]byte{1}, size))
				if a.Release(mem); size > privateMapping && mem[size/2] != 0 {
					t.Error("the pages are still there")
				}
			}
			var stat unix.Stat_t
			if err := unix.Fstat(a.fd, &stat); err != nil || stat.Blocks*512 > int64(controlSize+mostUnused) {
				t.Errorf("the file keeps %d bytes: %v", stat.Blocks*512, err)
			}
		})
	}
}
