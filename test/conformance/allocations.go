package conformance

import (
	"cmp"
	"errors"
	"fmt"
	"runtime"

	"github.com/onesided/onesided/comm"
	"github.com/onesided/onesided/mutex"
	"github.com/onesided/onesided/rma"
)

func allocationCases() []entry {
	entries := []entry{{"allocations/messages", messageAllocations}, {"allocations/mutex", mutexAllocations}}
	for f := range flavorCount {
		entries = append(entries, entry{"allocations/" + f.String(), func(all *rig) {
			f.within(all, func(r *rig, f flavor) { windowAllocations(all, r, f) })
		}})
	}
	return entries
}

// A probe is a call whose allocations are counted.
type probe struct {
	name string
	call func() error
}

// allocateNothing repeats each call on all ranks at once, so the count includes the work of serving
// peers. Pools fill and threads start now and then; a call that allocates does so every time.
func allocateNothing(r *rig, probes ...probe) {
	runs := r.scale(40, 100) + 4*r.n
	var all []error
	for _, p := range probes {
		var before, after runtime.MemStats
		for range 2 { // the first pass warms up
			r.barrier()
			runtime.ReadMemStats(&before)
			for range runs {
				must(p.call())
			}
			runtime.ReadMemStats(&after)
		}
		if n := int(after.Mallocs - before.Mallocs); n >= runs {
			all = append(all, fmt.Errorf("%s: %d allocations in %d calls", p.name, n, runs))
		}
	}
	r.barrier()
	must(errors.Join(all...))
}

// windowAllocations counts in step with all ranks, not only the window's: they may share this process.
func windowAllocations(all, r *rig, f flavor) {
	const n = 600
	w := expose[int64](r, f, n)
	src, dst, peer, disp := make([]int64, n), make([]int64, n), r.next(), w.at(r.next(), 0)
	row, column := rma.Contiguous(n/4), rma.Vector(n/4, 1, 4)
	flushed := func(err error) error { return cmp.Or(err, w.Flush(peer)) }
	must(w.LockAll())
	allocateNothing(all,
		probe{"Put", func() error { return flushed(w.Put(src[:1], peer, disp)) }},
		probe{"a long Put", func() error { return flushed(w.Put(src, peer, disp)) }},
		probe{"PutValue", func() error { return cmp.Or(w.PutValue(1, peer, disp), w.FlushAll()) }},
		probe{"Get", func() error { return flushed(w.Get(dst, peer, disp)) }},
		probe{"GetValue", func() error { return errOf(w.GetValue(peer, disp)) }},
		probe{"Accumulate", func() error { return flushed(w.Accumulate(src, peer, disp, rma.Sum)) }},
		probe{"GetAccumulate", func() error { return flushed(w.GetAccumulate(dst, src, peer, disp, rma.Max)) }},
		probe{"FetchAndOp", func() error { return errOf(w.FetchAndOp(1, peer, disp, rma.Sum)) }},
		probe{"CompareAndSwap", func() error { return errOf(w.CompareAndSwap(0, 1, peer, disp)) }},
		probe{"PutLayout", func() error { return flushed(w.PutLayout(src, row, peer, disp, column)) }},
		probe{"GetLayout", func() error { return flushed(w.GetLayout(dst, row, peer, disp, column)) }},
		probe{"AccumulateLayout", func() error { return flushed(w.AccumulateLayout(src, row, peer, disp, column, rma.Sum)) }},
		probe{"PutNotify", func() error { return cmp.Or(w.PutNotify(src[:1], peer, disp, 0), w.WaitNotify(forever, 0, 1)) }},
	)
	must(w.UnlockAll())
	origins, targets := []int{r.prev()}, []int{peer}
	allocateNothing(all,
		probe{"Lock", func() error { return cmp.Or(w.Lock(peer), w.PutValue(1, peer, disp), w.Unlock(peer)) }},
		probe{"PSCW", func() error {
			return cmp.Or(w.Post(origins), w.Start(targets), w.PutValue(1, peer, disp), w.Complete(), w.Wait())
		}},
		probe{"Fence", func() error { return cmp.Or(w.Fence(), w.PutValue(1, peer, disp), w.Fence()) }},
	)
	w.free()
}

func messageAllocations(r *rig) {
	src, dst := make([]float64, 8), make([]float64, 8)
	allocateNothing(r,
		probe{"Sendrecv", func() error { return errOf(comm.Sendrecv(r.c, src, r.next(), 0, dst, r.prev(), 0)) }},
		probe{"Barrier", r.c.Barrier},
		probe{"Allreduce", func() error { return comm.Allreduce(r.c, dst, src, rma.Sum) }},
		probe{"Bcast", func() error { return cmp.Or(comm.Bcast(r.c, dst, 0), r.c.Barrier()) }},
	)
}

func mutexAllocations(r *rig) {
	g, rwg := got(mutex.Create(r.c, 1)), got(mutex.CreateRW(r.c, 1))
	own, contended, rw := got(g.Mutex(r.next(), 0)), got(g.Mutex(0, 0)), got(rwg.Mutex(0, 0))
	allocateNothing(r,
		probe{"Lock", func() error { return cmp.Or(own.Lock(forever), errOf(own.Token()), own.Unlock()) }},
		probe{"TryLock", func() error { return cmp.Or(errOf(own.TryLock()), own.Unlock()) }},
		probe{"a contended Lock", func() error { return cmp.Or(contended.Lock(forever), contended.Unlock()) }},
		probe{"RLock", func() error { return cmp.Or(rw.RLock(forever), rw.RUnlock()) }},
	)
	must(g.Free())
	must(rwg.Free())
}
