//go:build linux

package lifetime

import (
	"slices"
	"testing"

	"github.com/onesided/onesided/comm"
	"github.com/onesided/onesided/rma"
	"github.com/onesided/onesided/test/jobtest"
	"github.com/onesided/onesided/window"
)

func TestStaleSlicesReachNoLaterMemory(t *testing.T) {
	jobtest.Job{Program: "stale", Ranks: 2}.Succeed(t)
}

func storeToStaleSlices(c *comm.Comm) {
	var stale [][]int64
	for round := range 90 {
		n := []int{1, 5000, 300_000}[round%3]
		block := must(window.AllocMem[int64](c, n))
		windows := []*window.Window[int64]{must(window.Allocate[int64](c, n)), must(window.AllocateShared[int64](c, n)), must(window.Create(c, block))}
		for _, s := range stale {
			s[0], s[len(s)-1] = 1, 1
		}
		check(c.Barrier())
		for _, w := range windows {
			expect(all(w.Local(), 0), "round %d: a stale store is in a window from %v", round, w.Flavor())
			stale = append(stale, w.Local(), must(w.Shared(1-c.Rank())))
			check(w.Free())
		}
		check(window.FreeMem(c, block))
	}
}

func TestAccumulatesAreAtomicAcrossWindows(t *testing.T) {
	onEachTransport(t, jobtest.Job{Program: "aliases", Ranks: 3})
}

// Each rank adds to the same elements of rank 0 through a window of its own, which begins elsewhere.
func accumulateThroughAliases(c *comm.Comm) {
	const n, at, rounds = 6000, 3000, 10_000
	allocated := must(window.Allocate[int64](c, n))
	for _, mem := range [][]int64{allocated.Local(), must(window.AllocMem[int64](c, n)), make([]int64, n)} {
		dynamic := must(window.CreateDynamic[int64](c))
		windows := []*window.Window[int64]{must(window.Create(c, mem)), must(window.Create(c, mem[1500:])), dynamic}
		w, disp := windows[c.Rank()], []int{at, at - 1500, must(dynamic.Attach(mem)) + at}[c.Rank()]
		check(c.Barrier(), w.LockAll())
		for range rounds {
			check(w.Accumulate([]int64{1}, 0, disp, rma.Sum), w.Accumulate([]int64{1, 2}, 0, disp, rma.Sum))
		}
		check(w.UnlockAll(), c.Barrier())
		expect(c.Rank() != 0 || mem[at] == 6*rounds && mem[at+1] == 6*rounds, "the sums are %v", mem[at:at+2])
	}
}

func TestAnAccumulateMayReadItsTarget(t *testing.T) {
	jobtest.Job{Program: "overlap", Ranks: 1}.Succeed(t)
}

func accumulateOntoItself(c *comm.Comm) {
	const n = 50_000
	w := must(window.Allocate[int64](c, n+1))
	copy(w.Local(), slices.Repeat([]int64{1}, n+1))
	check(w.LockAll(), w.Accumulate(w.Local()[:n], 0, 1, rma.Sum), w.UnlockAll())
	expect(all(w.Local()[1:], 2), "the source changed while it was read")
}
