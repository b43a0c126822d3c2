//go:build ib && rmadebug

package ib_test

import (
	"fmt"
	"log"
	"math/bits"
	"os"
	"slices"
	"syscall"
	"testing"

	"github.com/onesided/onesided/comm"
	"github.com/onesided/onesided/internal/communicator"
	"github.com/onesided/onesided/mutex"
	"github.com/onesided/onesided/rma"
	"github.com/onesided/onesided/test/jobtest"
	"github.com/onesided/onesided/window"
)

func TestStoppedTarget(t *testing.T) {
	succeed(t, jobtest.Job{Program: "stopped", Env: []string{forced, "RMA_TIMEOUT=0"}}, ranks{n: 2})
}

func TestStoppedTargetOfOtherByteOrder(t *testing.T) {
	job := jobtest.Job{Program: "stopped", Args: []string{"swapped"}, Env: []string{forced, "RMA_TIMEOUT=0"}}
	succeed(t, job, ranks{n: 2})
}

// useAStoppedRank has rank 0 work on rank 1's windows and mutex while no thread of rank 1 runs.
func useAStoppedRank(world *comm.Comm) {
	const n = 100_000
	target := pids(world)[1]
	g, last := must(mutex.Create(world, 1)), int64(2*n-1)
	if len(os.Args) > 1 { // rank 0 takes rank 1 for one of the other byte order; the guest has no emulator
		(*communicator.Comm)(world).Group().Peer(1).Swapped, last = world.Rank() == 0, int64(bits.ReverseBytes64(uint64(last)))
	}
	for _, w := range []*window.Window[int64]{must(window.Allocate[int64](world, n)), must(window.Create(world, make([]int64, n)))} {
		check(w.LockAll(window.NoCheck), world.Barrier())
		if world.Rank() == 0 {
			stop(target)
			transfer(w, n)
			m := must(g.Mutex(1, 0))
			check(m.Lock(forever), errOf(m.Token()), m.Unlock())
			equal("the target is still stopped", inState(target, "T"), true)
			check(syscall.Kill(target, syscall.SIGCONT))
		}
		if check(w.UnlockAll(), world.Barrier()); world.Rank() == 1 {
			equal("the last element", w.Local()[n-1], last)
		}
		check(w.Free())
	}
	check(g.Free())
}

func transfer(w *window.Window[int64], longest int) {
	for _, n := range []int{1, 500, longest} {
		src, dst := make([]int64, n), make([]int64, n)
		for i := range src {
			src[i] = int64(n + i)
		}
		check(w.Put(src, 1, 0), w.Flush(1), w.Get(dst, 1, 0), w.Flush(1))
		equal("a get returns the put", slices.Equal(dst, src), true)
	}
	src, dst := slices.Repeat([]int64{1, 2, 3, 4}, 32), make([]int64, 4*32)
	row, column := rma.Contiguous(4*32), rma.Vector(4, 32, 99) // finer runs go in a message
	check(w.PutLayout(src, row, 1, 0, column), w.Flush(1), w.GetLayout(dst, row, 1, 0, column), w.Flush(1))
	equal("a column", slices.Equal(dst, src), true)
	check(w.PutValue(77, 1, 1), w.Flush(1))
	equal("a value", must(w.GetValue(1, 1)), 77)
}

func TestCounts(t *testing.T) {
	t.Log(succeed(t, jobtest.Job{Program: "counts", Env: []string{forced}}, ranks{n: 2}).Stdout)
}

// cost returns what f adds to this rank's counters.
func cost(world *comm.Comm, f func()) map[string]uint64 {
	node, rise := (*communicator.Comm)(world).Group().Node, map[string]uint64{}
	before := node.Counters()
	f()
	for i, c := range node.Counters() {
		rise[c.Name] = c.Value - before[i].Value
	}
	return rise
}

func within(what string, got, least, most uint64) {
	if fmt.Printf("%s: %d\n", what, got); got < least || got > most {
		log.Panicf("%s: %d, want %d to %d", what, got, least, most)
	}
}

func messages(cost map[string]uint64) uint64 {
	return cost["ib short messages"] + cost["ib medium messages"] + cost["ib long messages"]
}

func count(world *comm.Comm) {
	w, g := must(window.Allocate[int64](world, 128)), must(mutex.Create(world, 1))
	m := must(g.Mutex(1, 0))
	lock := func() { check(m.Lock(forever), m.Unlock()) }
	puts := func() {
		for i := range 64 {
			check(w.PutValue(1, 1, 2*i))
		}
		check(w.Flush(1))
	}
	if world.Rank() == 1 {
		lock() // so the word is not as rank 0 expects it
	}
	if check(world.Barrier()); world.Rank() == 0 {
		for _, when := range []string{"after another rank's", "after its own"} {
			c := cost(world, lock)
			within("round trips of a lock and an unlock "+when, c["ib round trips"], 2, 3)
			within("their messages", messages(c), 0, 0)
		}
		check(w.LockAll())
		puts()
		c := cost(world, puts)
		within("cgo calls to post 64 puts and a flush", c["ib post calls"], 1, 4)
		within("their round trips", c["ib round trips"], 1, 1)
		within("their messages", messages(c), 0, 0)
		within("their allocations", uint64(testing.AllocsPerRun(20, puts)), 0, 0)
		within("allocations of a lock and an unlock", uint64(testing.AllocsPerRun(20, lock)), 0, 0)
		check(w.UnlockAll())

		c = cost(world, func() { check(w.Lock(1), w.PutValue(1, 1, 0), w.Unlock(1)) })
		within("round trips and messages of a window's Lock, Put and Unlock", c["ib round trips"]+messages(c), 1, 3)
	}
	check(world.Barrier(), w.Free(), g.Free())
}
