//go:build linux

package conformance_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/onesided/onesided/comm"
	"github.com/onesided/onesided/internal/bootstrap/launch"
	"github.com/onesided/onesided/internal/sys"
	"github.com/onesided/onesided/internal/sys/debug"
	"github.com/onesided/onesided/mutex"
	"github.com/onesided/onesided/rma"
	"github.com/onesided/onesided/test/jobtest"
	"github.com/onesided/onesided/window"
)

// must ends a rank on an error.
func must[T any](v T, err error) T {
	check(err)
	return v
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func TestNoLauncher(t *testing.T) {
	out, err := jobtest.Job{Program: "suite", Args: []string{"-short"}}.Command(t).CombinedOutput()
	if err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	passed(t, string(out), 1)
}

func TestCrossMemoryAttachDenied(t *testing.T) {
	cases := "messages/sizes|types/int64|(window/(large|put-get|layouts|tickets|requests|notify|busy-target)|program)/(create|dynamic)$"
	job := jobtest.Job{Program: "denied", Ranks: 3, Args: []string{"-short", "-run", cases}, Env: over("shm")}
	passed(t, job.Succeed(t).Stdout, 3)
}

// denyCrossMemory makes process_vm_readv and process_vm_writev fail in this process, as containers do.
func denyCrossMemory() {
	const jumpIfEqual = unix.BPF_JMP | unix.BPF_JEQ | unix.BPF_K
	filter := []unix.SockFilter{
		{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS}, // the call's number
		{Code: jumpIfEqual, K: unix.SYS_PROCESS_VM_READV, Jt: 2},
		{Code: jumpIfEqual, K: unix.SYS_PROCESS_VM_WRITEV, Jt: 1},
		{Code: unix.BPF_RET, K: unix.SECCOMP_RET_ALLOW},
		{Code: unix.BPF_RET, K: unix.SECCOMP_RET_ERRNO | uint32(unix.EPERM)},
	}
	program := unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]}
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	check(unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0))
	if _, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, unix.SECCOMP_FILTER_FLAG_TSYNC,
		uintptr(unsafe.Pointer(&program))); errno != 0 {
		log.Fatal("seccomp: ", errno)
	}
	if _, err := unix.ProcessVMReadv(os.Getpid(), nil, nil, 0); !errors.Is(err, unix.EPERM) {
		log.Fatal("the filter lets process_vm_readv through: ", err)
	}
}

func TestMoreRanksThanCores(t *testing.T) {
	for _, transport := range transports {
		t.Run(transport, func(t *testing.T) {
			args := []string{"-short", "-run", "window/fences|window/epochs/allocate|collectives/all|^mutex/no-starvation$"}
			passed(t, jobtest.Job{Program: "suite", Ranks: 16, Args: args, Env: over(transport)}.Succeed(t).Stdout, 16)
		})
	}
}

func TestSixtyFourRanks(t *testing.T) {
	for _, transport := range transports {
		t.Run(transport, func(t *testing.T) {
			var count, resident int
			out := jobtest.Job{Program: "crowd", Ranks: 64, Env: over(transport)}.Succeed(t).Stdout
			if _, err := fmt.Sscan(out, &count, &resident); err != nil || count != 64*crowdRounds {
				t.Fatalf("got %q (%v), want a count of %d", out, err, 64*crowdRounds)
			}
			t.Logf("the largest rank has %d KiB resident", resident)
			if resident >= 10<<10 && !debug.Race {
				t.Error("that is 10 MiB or more")
			}
		})
	}
}

const crowdRounds = 10

// crowd counts the ranks' turns at a mutex. It prints the count, and the most KiB that a rank has resident beside
// the pages of this large program, which all ranks share.
func crowd(world *comm.Comm) error {
	w, g := must(window.Allocate[int32](world, 1)), must(mutex.Create(world, 1))
	m := must(g.Mutex(0, 0))
	check(w.LockAll())
	for range crowdRounds {
		check(m.Lock(context.Background()))
		sys.Yield() // so that a queue forms
		check(cmp.Or(w.PutValue(must(w.GetValue(0, 0))+1, 0, 0), w.Flush(0), m.Unlock()))
	}
	check(cmp.Or(w.UnlockAll(), world.Barrier()))

	resident := []int64{0}
	status := string(must(os.ReadFile("/proc/self/status")))
	for name, sign := range map[string]int64{"VmHWM:": 1, "RssFile:": -1} {
		var kib int64
		_, after, _ := strings.Cut(status, name)
		must(fmt.Sscan(after, &kib))
		resident[0] += sign * kib
	}
	check(comm.Allreduce(world, resident, resident, rma.Max))
	if world.Rank() == 0 {
		fmt.Println(w.Local()[0], resident[0])
	}
	return cmp.Or(g.Free(), w.Free())
}

func TestAbort(t *testing.T) {
	for _, transport := range transports {
		if got := (jobtest.Job{Program: "abort", Ranks: 3, Env: over(transport)}).Run(t); got.Status != 42 {
			t.Errorf("%s: got %+v, want status 42", transport, got)
		}
	}
}

func abort(world *comm.Comm) error {
	if world.Rank() == 1 {
		world.Abort(42)
	}
	return world.Barrier()
}

// TestKillLeavesNothing kills the launcher of a job that has windows and mutexes.
func TestKillLeavesNothing(t *testing.T) {
	for _, transport := range transports {
		t.Run(transport, func(t *testing.T) {
			tmp := t.TempDir()
			cmd := jobtest.Job{Program: "launcher", Env: append(over(transport), "TMPDIR="+tmp)}.Command(t)
			cmd.Stderr = os.Stderr
			out := must(cmd.StdoutPipe())
			check(cmd.Start())
			var ranks []unix.PollFd
			for range 3 {
				var pid int
				must(fmt.Fscanln(out, &pid))
				fd := must(unix.PidfdOpen(pid, 0))
				defer unix.Close(fd)
				ranks = append(ranks, unix.PollFd{Fd: int32(fd), Events: unix.POLLIN})
				if files := scratchFiles(pid); len(files) > 0 {
					t.Errorf("a rank uses files that would outlive it: %q", files)
				}
			}
			check(cmd.Process.Kill())
			if err := cmd.Wait(); err == nil {
				t.Error("the job ended before it was killed")
			}
			for i := 0; i < len(ranks); {
				if n, err := unix.Poll(ranks[i:i+1], 60_000); n > 0 {
					i++
				} else if !errors.Is(err, unix.EINTR) {
					t.Fatal("a rank outlived its launcher: ", err)
				}
			}
			if left := must(os.ReadDir(tmp)); len(left) > 0 {
				t.Errorf("left behind: %v", left)
			}
		})
	}
}

// scratchFiles lists what a process has open or mapped in /dev/shm and /tmp, its program aside.
func scratchFiles(pid int) []string {
	dir := fmt.Sprint("/proc/", pid)
	names := strings.Fields(string(must(os.ReadFile(dir + "/maps"))))
	for _, fd := range must(filepath.Glob(dir + "/fd/*")) {
		target, _ := os.Readlink(fd) // it may have been closed since
		names = append(names, target)
	}
	program := must(os.Readlink(dir + "/exe"))
	return slices.DeleteFunc(names, func(name string) bool {
		return name == program || !strings.HasPrefix(name, "/dev/shm/") && !strings.HasPrefix(name, "/tmp/")
	})
}

func launcher() {
	job := launch.Job{Groups: []launch.Group{must(jobtest.Job{Program: "hang", Ranks: 3}.Group())}, Stdout: os.Stdout, Stderr: os.Stderr}
	os.Exit(must(job.Run(context.Background())))
}

// hang prints its pid and waits for good.
func hang(world *comm.Comm) error {
	w := must(window.Allocate[byte](world, 1<<20))
	must(window.Create(world, must(window.AllocMem[byte](world, 1<<20))))
	must(mutex.Create(world, 10))
	fmt.Println(os.Getpid())
	return w.WaitNotify(context.Background(), 0, 1)
}

func TestWaitsEndWithTheirPeer(t *testing.T) {
	for _, transport := range transports {
		for _, victim := range []string{"0", "2"} {
			t.Run(transport+"/"+victim, func(t *testing.T) {
				job := jobtest.Job{Program: "lose", Ranks: 4, Args: []string{victim}, Env: over(transport), KeepGoing: true}
				if out := job.Succeed(t); out.Stdout != strings.Repeat("3 survive\n", 3) {
					t.Errorf("got %+v", out)
				}
			})
		}
	}
}

// loseARank kills one rank while the others wait for it in every way.
func loseARank(world *comm.Comm) error {
	ctx, victim := context.Background(), must(strconv.Atoi(os.Args[1]))
	survivor := (victim + 1) % world.Size()
	var ws [4]*window.Window[int32]
	for i := range ws {
		ws[i] = must(window.Allocate[int32](world, 1))
	}
	g := must(mutex.Create(world, 1))
	hosted, held := must(g.Mutex(victim, 0)), must(g.Mutex(survivor, 0))
	if world.Rank() == victim {
		check(cmp.Or(hosted.Lock(ctx), held.Lock(ctx), ws[0].Lock(victim), world.Barrier(), world.Barrier()))
		check(unix.Kill(os.Getpid(), unix.SIGKILL))
		select {}
	}
	check(world.Barrier())

	waits := map[string]func() error{
		"Recv":             func() error { _, err := comm.Recv(world, []byte{0}, victim, 0); return err },
		"Recv from anyone": func() error { _, err := comm.Recv(world, []byte{0}, comm.AnySource, 1); return err },
		"Lock":             func() error { return cmp.Or(ws[0].Lock(victim), ws[0].PutValue(1, victim, 0), ws[0].Unlock(victim)) },
		"Fence":            func() error { return ws[1].Fence() },
		"Wait":             func() error { return cmp.Or(ws[2].Post([]int{victim}), ws[2].Wait()) },
		"WaitNotify":       func() error { return ws[3].WaitNotify(ctx, 0, 1) },
		"a mutex it hosts": func() error { return hosted.Lock(ctx) },
		"a mutex it holds": func() error { return held.Lock(ctx) },
	}
	var all sync.WaitGroup
	for name, wait := range waits {
		all.Go(func() {
			if err := wait(); !errors.Is(err, rma.ErrRankFailed) {
				log.Fatalf("%s: got %v, want %v", name, err, rma.ErrRankFailed)
			}
		})
	}
	if err := world.Barrier(); !errors.Is(err, rma.ErrRankFailed) { // the victim may leave it first
		check(err)
	}
	all.Wait()

	if failed := world.Failed(); !slices.Equal(failed, []int{victim}) {
		return fmt.Errorf("the failed ranks are %v", failed)
	}
	if err := held.Lock(ctx); !errors.Is(err, mutex.ErrOwnerDied) {
		return fmt.Errorf("a dead holder's mutex gives %w", err)
	}
	rest := must(world.Shrink())
	check(cmp.Or(held.Recover(ctx, func(int) error { return nil }), held.Lock(ctx), held.Unlock(), rest.Barrier()))
	fmt.Println(rest.Size(), "survive")
	return rest.Close()
}

// TestColumnIsOneTransfer counts what the kernel sends for a column of 4096 numbers.
func TestColumnIsOneTransfer(t *testing.T) {
	var bytes, segments int
	out := jobtest.Job{Program: "column", Ranks: 2, Env: over("tcp")}.Succeed(t).Stdout
	if _, err := fmt.Sscan(out, &bytes, &segments); err != nil {
		t.Fatalf("%q: %v", out, err)
	}
	if payload := 8 * columnRows; bytes < payload || bytes > payload+1024 || segments > 16 {
		t.Errorf("%d bytes of data took %d bytes in %d segments", payload, bytes, segments)
	}
}

const columnRows = 4096

func countColumn(world *comm.Comm) error {
	w := must(window.Allocate[float64](world, columnRows*512))
	if world.Rank() == 0 {
		check(w.LockShared(1))
		must(w.GetValue(1, 0))
		bytes, segments := sent()
		check(w.PutLayout(make([]float64, columnRows), rma.Contiguous(columnRows), 1, 7, rma.Vector(columnRows, 1, 512)))
		check(w.Unlock(1))
		moreBytes, moreSegments := sent()
		fmt.Println(moreBytes-bytes, moreSegments-segments)
	}
	return w.Free()
}

// sent adds up the kernel's counters of this process's TCP sockets.
func sent() (bytes, segments int) {
	for _, entry := range must(os.ReadDir("/proc/self/fd")) {
		if info, err := unix.GetsockoptTCPInfo(must(strconv.Atoi(entry.Name())), unix.IPPROTO_TCP, unix.TCP_INFO); err == nil {
			bytes += int(info.Bytes_sent - info.Bytes_retrans)
			segments += int(info.Data_segs_out - info.Total_retrans)
		}
	}
	return bytes, segments
}
