//go:build linux

package lifetime

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"runtime/metrics"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/onesided/onesided/comm"
	"github.com/onesided/onesided/internal/communicator"
	"github.com/onesided/onesided/mutex"
	"github.com/onesided/onesided/test/jobtest"
	"github.com/onesided/onesided/window"
)

func heapInUse() uint64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return stats.HeapAlloc
}

func TestAStalledRankCostsBoundedMemory(t *testing.T) {
	jobtest.Job{Program: "stalled", Ranks: 2, Env: []string{"RMA_TRANSPORT=shm", "RMA_TIMEOUT=0"}}.Succeed(t)
}

// Rank 1 is stopped while it sleeps in WaitNotify, and for a mutex.
func floodAStalledRank(c *comm.Comm) {
	const n = 300_000
	w, m, pid := must(window.Allocate[int64](c, 1)), must(must(mutex.CreateRW(c, 1)).Mutex(0, 0)), []int{os.Getpid()}
	if c.Rank() == 0 {
		check(m.RLock(forever))
	}
	if check(c.Barrier(), comm.Bcast(c, pid, 1)); c.Rank() == 1 {
		locked := make(chan error)
		go func() { locked <- m.Lock(forever) }()
		go func() {
			for len((*communicator.Comm)(c).Group().Node.Progress.Waits()) < 2 {
				runtime.Gosched()
			}
			check(syscall.Kill(pid[0], syscall.SIGSTOP))
		}()
		check(w.WaitNotify(forever, 0, n), <-locked, m.Unlock())
		return
	}
	for !bytes.Contains(must(os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid[0]))), []byte(") T ")) {
		time.Sleep(time.Millisecond) // only a parent can wait for it
	}
	before := heapInUse()
	check(w.LockAll(), m.RUnlock())
	for range n {
		ctx, cancel := context.WithCancel(forever)
		check(w.PutNotify([]int64{1}, 1, 0, 0))
		expect(m.Lock(cancelled{ctx, new(int)}) != nil, "Lock passed a waiter") // and wakes it again
		cancel()
	}
	grown := int64(heapInUse() - before)
	check(syscall.Kill(pid[0], syscall.SIGCONT), w.UnlockAll())
	expect(grown < 2<<20, "the heap grew by %d bytes", grown)
}

// cancelled is a context that ends once a call has looked at it.
type cancelled struct {
	context.Context
	looks *int
}

func (c cancelled) Err() error {
	if *c.looks++; *c.looks > 1 {
		return context.Canceled
	}
	return nil
}

func (c cancelled) Done() <-chan struct{} {
	done := make(chan struct{})
	close(done)
	return done
}

func TestANotificationWakesFewWaiters(t *testing.T) {
	onEachTransport(t, jobtest.Job{Program: "waiters", Ranks: 2})
}

// counted counts how often its waiters go to sleep.
type counted struct {
	context.Context
	sleeps *atomic.Int64
}

func (c counted) Done() <-chan struct{} {
	c.sleeps.Add(1)
	return nil
}

// The waiters have a slot each, and then all share one.
func wakeManyWaiters(c *comm.Comm) {
	const n = 500
	w := must(window.Allocate[int64](c, 1, window.Slots(n)))
	check(w.LockAll())
	for _, slots := range []int{n, 1} {
		ctx := counted{forever, new(atomic.Int64)}
		var waiters sync.WaitGroup
		for i := 0; i < n && c.Rank() == 0; i++ {
			waiters.Go(func() { check(w.WaitNotify(ctx, i%slots, 1), comm.Send(c, []byte{}, 1, 0)) })
		}
		for c.Rank() == 0 && ctx.sleeps.Load() < n {
			runtime.Gosched()
		}
		check(c.Barrier())
		for i := 0; i < n && c.Rank() == 1; i++ {
			check(w.PutNotify(nil, 0, 0, i%slots), errOf(comm.Recv(c, []byte{}, 0, 0)))
		}
		waiters.Wait()
		expect(ctx.sleeps.Load() < 10*n, "%d waiters on %d slots slept %d times", n, slots, ctx.sleeps.Load())
	}
}

func TestMappingsStayFew(t *testing.T) { jobtest.Job{Program: "mappings", Ranks: 3}.Succeed(t) }

func mappings() int { return bytes.Count(must(os.ReadFile("/proc/self/maps")), []byte("\n")) }

func mapManyWindowsAndBlocks(c *comm.Comm) {
	next, before := (c.Rank()+1)%c.Size(), mappings()
	for range 500 {
		w, m := must(window.Allocate[int64](c, 1)), must(must(mutex.Create(c, 1)).Mutex(next, 0))
		check(w.Lock(next), w.PutValue(1, next, 0), w.Unlock(next), m.Lock(forever), m.Unlock())
	}
	expect(mappings() < before+50, "1,000 small objects took %d mappings", mappings()-before)
	w := must(window.CreateDynamic[byte](c))
	check(w.LockAll())
	for range 300 {
		block := must(window.AllocMem[byte](c, 2<<20+1))
		disp := must(w.Attach(block)) // the same on all ranks
		check(c.Barrier(), w.PutValue(1, next, disp), c.Barrier(), w.Detach(block), window.FreeMem(c, block))
	}
	expect(mappings() < before+250, "300 freed blocks left %d mappings", mappings()-before)
}

func TestADeadRanksMemoryGoesWithItsWindow(t *testing.T) {
	result := jobtest.Job{Program: "dead", Ranks: 3, KeepGoing: true}.Run(t)
	if strings.Count(result.Stdout, "given back\n") != 2 {
		t.Errorf("%s%s", result.Stdout, result.Stderr)
	}
}

// files returns the number of open memory files, and the bytes of the largest.
func files() (n int, largest int64) {
	for _, path := range must(filepath.Glob("/proc/self/fd/*")) {
		var stat syscall.Stat_t
		if name, _ := os.Readlink(path); strings.Contains(name, "memfd:") && syscall.Stat(path, &stat) == nil {
			n, largest = n+1, max(largest, stat.Blocks*512)
		}
	}
	return n, largest
}

// A second window keeps the dead rank's file mapped after the first is freed.
func outliveALargeRank(c *comm.Comm) {
	large, small := must(window.Allocate[byte](c, c.Rank()/2*(64<<20))), must(window.Allocate[byte](c, 1))
	check(small.LockAll(), small.PutValue(1, 2, 0), small.UnlockAll())
	if must(c.Agree(true)); c.Rank() == 2 {
		check(syscall.Kill(os.Getpid(), syscall.SIGKILL))
	}
	must(c.Agree(true))
	check(large.Free())
	before, largest := files()
	expect(largest < 1<<20, "a file still holds %d bytes", largest)
	check(small.Free())
	after, _ := files()
	expect(after == before-1, "%d of %d files are still open", after, before)
	fmt.Println("given back")
}

func TestManyLockedWindowsShareTheirStopsOfTheWorld(t *testing.T) {
	jobtest.Job{Program: "many-locked", Ranks: 2, Env: []string{"RMA_TRANSPORT=shm"}}.Succeed(t)
}

func closeManyLockedWindows() {
	const windows = 500
	rank(func(c *comm.Comm) {
		for range windows {
			check(must(window.Allocate[int64](c, 1)).LockAll())
		}
		check(c.Close())
		stops := []metrics.Sample{{Name: "/sched/pauses/total/other:seconds"}}
		metrics.Read(stops)
		var count uint64
		for _, n := range stops[0].Value.Float64Histogram().Counts {
			count += n
		}
		expect(count < windows/2, "the world was stopped %d times", count)
	})()
}
