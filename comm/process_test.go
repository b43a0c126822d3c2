//go:build linux

package comm_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"runtime"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/onesided/onesided/comm"
	"github.com/onesided/onesided/internal/sys/debug"
	"github.com/onesided/onesided/rma"
	"github.com/onesided/onesided/test/jobtest"
)

func via(link string, more ...string) []string { return append(more, "RMA_TRANSPORT="+link) }

func lines(text string) []string { return strings.Split(strings.TrimSpace(text), "\n") }

func identityProgram() {
	before := runtime.GOMAXPROCS(0)
	comm.Main(func(c *comm.Comm) error {
		fmt.Println(c.Rank(), c.Size(), c.Transport(0), runtime.GOMAXPROCS(0) > before)
		for _, name := range allNames {
			check(errors.Join(collective(c, name, 1, 0), collective(c, name, 9000, c.Size()-1)))
		}
		return nil
	})
}

func TestProcesses(t *testing.T) {
	eachLink(t, func(t *testing.T, link string) {
		got := lines(jobtest.Job{Program: "identity", Ranks: 3, Env: via(link)}.Succeed(t).Stdout)
		slices.Sort(got)
		equal(t, got, []string{"0 3 " + link + " true", "1 3 " + link + " true", "2 3 " + link + " true"})
	})
	alone := jobtest.Job{Program: "identity", Env: []string{"GOMAXPROCS=1"}}.Command(t)
	equal(t, string(must(alone.Output())), "0 1 shm true\n")
}

func failProgram() {
	comm.Main(func(c *comm.Comm) error {
		if c.Rank() == 1 {
			return errors.New("my own error")
		}
		select {}
	})
}

func abortProgram() {
	comm.Main(func(c *comm.Comm) error {
		if check(c.Barrier()); c.Rank() == 1 {
			c.Self().Abort(7)
		}
		select {}
	})
}

func TestOneRankEndsTheJob(t *testing.T) {
	eachLink(t, func(t *testing.T, link string) {
		failed := jobtest.Job{Program: "fail", Ranks: 3, Env: via(link), KeepGoing: true}.Run(t)
		equal(t, failed.Status, 1)
		contains(t, failed.Stderr, "rank 1: my own error")
		equal(t, jobtest.Job{Program: "abort", Ranks: 3, Env: via(link), KeepGoing: true}.Run(t).Status, 7)
	})
	refused := jobtest.Job{Program: "fail", Ranks: 2, Env: via("udp")}.Run(t)
	equal(t, refused.Status, 1)
	contains(t, refused.Stderr, "RMA_TRANSPORT", "shm, tcp or ib")
}

// stopProgram's rank 0 falls silent.
func stopProgram() {
	comm.Main(func(c *comm.Comm) error {
		pids := make([]int, c.Size())
		check(comm.Allgather(c, pids, []int{os.Getpid()}))
		if c.Rank() == 0 {
			check(syscall.Kill(pids[0], syscall.SIGSTOP))
			select {}
		}
		awaitDeath(c, 0)
		rest := must(c.Shrink())
		if check(rest.Barrier()); rest.Rank() == 0 && c.Transport(0) != "shm" { // where it was killed already
			check(syscall.Kill(pids[0], syscall.SIGKILL))
		}
		fmt.Println(members(rest, c))
		return nil
	})
}

func TestSilentRankIsGivenUp(t *testing.T) {
	eachLink(t, func(t *testing.T, link string) {
		t.Parallel()
		job := jobtest.Job{Program: "stop", Ranks: 3, Env: via(link, "RMA_TIMEOUT=3s"), KeepGoing: true}
		equal(t, job.Succeed(t).Stdout, "[1 2]\n[1 2]\n")
	})
}

func processorTime() time.Duration {
	var usage syscall.Rusage
	check(syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

func idleProgram() {
	const wait = 2 * time.Second
	comm.Main(func(c *comm.Comm) error {
		check(c.Barrier())
		before := processorTime()
		if c.Rank() == 0 {
			time.Sleep(wait)
		}
		check(c.Barrier())
		if used := processorTime() - before; used > wait/20 {
			return fmt.Errorf("a wait of %v used %v of a core", wait, used)
		}
		return nil
	})
}

func TestWaitingIsCheap(t *testing.T) {
	eachLink(t, func(t *testing.T, link string) {
		t.Parallel()
		jobtest.Job{Program: "idle", Ranks: 2, Env: via(link)}.Succeed(t)
	})
}

// busyProgram's rank 1 posts receives, and then computes on all of its processors, making no call,
// until a file says that rank 0 has sent everything. Each message needs an answer from it.
func busyProgram() {
	const messages = 50
	comm.Main(func(c *comm.Comm) error {
		workers := runtime.GOMAXPROCS(0)
		var reqs []*rma.Request
		for range messages * c.Rank() {
			reqs = append(reqs, must(comm.Irecv(c, make([]byte, 33<<10), 0, 0)).Request)
		}
		for range 100 { // a run of waits, which the transport must not count on to go on
			check(c.Barrier())
		}
		if c.Rank() == 0 {
			for range messages {
				check(comm.Send(c, make([]byte, 33<<10), 1, 0))
			}
			return os.Mkdir(os.Args[1], 0o700)
		}
		var done atomic.Bool
		defer done.Store(true)
		for range workers - 1 {
			go func() {
				for !done.Load() {
				}
			}()
		}
		for errOf(os.Stat(os.Args[1])) != nil {
			for start := time.Now(); time.Since(start) < 50*time.Millisecond; { // a system call would free a processor
			}
		}
		return rma.WaitAll(context.Background(), reqs...)
	})
}

func TestBusyRankAnswers(t *testing.T) {
	eachLink(t, func(t *testing.T, link string) {
		jobtest.Job{Program: "busy", Ranks: 2, Args: []string{t.TempDir() + "/sent"}, Env: via(link, "GOMAXPROCS=1")}.Succeed(t)
	})
}

func allocationsProgram() {
	comm.Main(func(c *comm.Comm) error {
		for _, n := range []int{1, 1000} {
			for _, name := range []string{"Barrier", "Allreduce", "Bcast", "PingPong"} {
				step := workloads(c, n)[name]
				run := func() {
					check(step())
					check(c.Barrier()) // a rank that runs ahead has its messages stored
				}
				// The race detector makes sync.Pool drop a share of what it is given.
				if count := testing.AllocsPerRun(500, run); count > 0 && !debug.Race {
					return fmt.Errorf("%s of %d elements allocates %v times", name, n, count)
				}
			}
		}
		return nil
	})
}

func TestNoAllocations(t *testing.T) {
	eachLink(t, func(t *testing.T, link string) {
		jobtest.Job{Program: "allocations", Ranks: 2, Env: via(link)}.Succeed(t)
	})
}
