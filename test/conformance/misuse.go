package conformance

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"runtime"
	"slices"
	"time"

	"github.com/onesided/onesided/arch"
	"github.com/onesided/onesided/comm"
	"github.com/onesided/onesided/mutex"
	"github.com/onesided/onesided/rma"
	"github.com/onesided/onesided/window"
)

// operations makes each call that reads or writes a window, on one element.
func operations(w *window.Window[int64], target, disp int) calls {
	made := calls{}
	for name, op := range operationsOn(w, target, disp) {
		made[name] = op()
	}
	return made
}

func operationsOn(w *window.Window[int64], target, disp int) map[string]func() error {
	src, dst, one := []int64{-1}, []int64{0}, rma.Contiguous(1)
	ops := layoutOperations(w, src, one, target, disp, one)
	maps.Copy(ops, map[string]func() error{
		"Put":                func() error { return w.Put(src, target, disp) },
		"PutValue":           func() error { return w.PutValue(-1, target, disp) },
		"PutNotify":          func() error { return w.PutNotify(src, target, disp, 0) },
		"Get":                func() error { return w.Get(dst, target, disp) },
		"GetValue":           func() error { return errOf(w.GetValue(target, disp)) },
		"Accumulate":         func() error { return w.Accumulate(src, target, disp, rma.Sum) },
		"GetAccumulate":      func() error { return w.GetAccumulate(dst, src, target, disp, rma.Sum) },
		"FetchAndOp":         func() error { return errOf(w.FetchAndOp(-1, target, disp, rma.Sum)) },
		"FetchAndOpInto":     func() error { return w.FetchAndOpInto(&dst[0], -1, target, disp, rma.Sum) },
		"CompareAndSwap":     func() error { return errOf(w.CompareAndSwap(0, -1, target, disp)) },
		"CompareAndSwapInto": func() error { return w.CompareAndSwapInto(&dst[0], 0, -1, target, disp) },
		"RPut":               func() error { return outcome(w.RPut(src, target, disp)) },
		"RGet":               func() error { return outcome(w.RGet(dst, target, disp)) },
		"RAccumulate":        func() error { return outcome(w.RAccumulate(src, target, disp, rma.Sum)) },
		"RGetAccumulate":     func() error { return outcome(w.RGetAccumulate(dst, src, target, disp, rma.Sum)) },
	})
	return ops
}

func layoutOperations(w *window.Window[int64], src []int64, here rma.Layout, target, disp int, there rma.Layout) map[string]func() error {
	dst := make([]int64, len(src))
	return map[string]func() error{
		"PutLayout":           func() error { return w.PutLayout(src, here, target, disp, there) },
		"GetLayout":           func() error { return w.GetLayout(dst, here, target, disp, there) },
		"AccumulateLayout":    func() error { return w.AccumulateLayout(src, here, target, disp, there, rma.Sum) },
		"GetAccumulateLayout": func() error { return w.GetAccumulateLayout(dst, here, src, here, target, disp, there, rma.Sum) },
		"RPutLayout":          func() error { return outcome(w.RPutLayout(src, here, target, disp, there)) },
		"RGetLayout":          func() error { return outcome(w.RGetLayout(dst, here, target, disp, there)) },
		"RAccumulateLayout":   func() error { return outcome(w.RAccumulateLayout(src, here, target, disp, there, rma.Sum)) },
		"RGetAccumulateLayout": func() error {
			return outcome(w.RGetAccumulateLayout(dst, here, src, here, target, disp, there, rma.Sum))
		},
	}
}

// outcome returns the error of a call, or else that of its request.
func outcome(req *rma.Request, err error) error {
	if err != nil {
		return err
	}
	return req.Wait(forever)
}

// windowCalls makes each call on a window that can fail, but Free.
func windowCalls(w *window.Window[int64]) calls {
	made := operations(w, 0, 0)
	maps.Copy(made, calls{
		"Fence": w.Fence(), "Post": w.Post([]int{0}), "Start": w.Start([]int{0}),
		"Complete": w.Complete(), "Wait": w.Wait(), "Test": errOf(w.Test()),
		"Lock": w.Lock(0), "LockShared": w.LockShared(0), "Unlock": w.Unlock(0),
		"LockAll": w.LockAll(), "UnlockAll": w.UnlockAll(), "Sync": w.Sync(),
		"Flush": w.Flush(0), "FlushLocal": w.FlushLocal(0), "FlushAll": w.FlushAll(), "FlushLocalAll": w.FlushLocalAll(),
		"WaitNotify": w.WaitNotify(forever, 0, 1), "TestNotify": errOf(w.TestNotify(0, 1)),
	})
	return made
}

// localCalls makes each call that only looks at a window or changes its local part.
func localCalls(w *window.Window[int64]) calls {
	return calls{
		"Shared": errOf(w.Shared(0)), "SharedAll": errOf(w.SharedAll()),
		"Attach": errOf(w.Attach([]int64{0})), "Detach": w.Detach([]int64{0}),
		"As": errOf(window.As[uint64](w)), "SetInfo": w.SetInfo("no_locks", "true"),
	}
}

func badRanges(r *rig, f flavor) {
	const n = 1234
	w := expose[int64](r, f, n)
	must(w.LockAll())
	for target := range r.n {
		// In a dynamic window, the error may come from the flush.
		settled := func(err error) error {
			if f.isDynamic() {
				return cmp.Or(err, w.Flush(target))
			}
			return err
		}
		disps := []int{w.at(target, n), -1, math.MaxInt, math.MaxInt/8 + 1, math.MinInt}
		if r.Short && target != r.next() {
			disps = disps[:1]
		}
		for _, disp := range disps {
			for name, op := range operationsOn(w.Window, target, disp) {
				label(fmt.Sprint(name, " at ", disp), func() { equal(refused(settled(op()), rma.ErrRange).Rank, target, "the error's rank") })
			}
		}
		ones := slices.Repeat([]int64{1}, 57)
		for name, op := range layoutOperations(w.Window, ones, rma.Contiguous(2), target, w.at(target, 0), rma.Vector(2, 1, n)) {
			calls{name + " past the end": settled(op())}.refused(rma.ErrRange)
		}
		calls{"a long Put": settled(w.Put(slices.Repeat(ones, 1000), target, w.at(target, 0)))}.refused(rma.ErrRange)
		if err := refused(settled(w.Put(ones, target, w.at(target, 1200))), rma.ErrRange); !f.isDynamic() {
			mentions(err, fmt.Sprint("rank ", target), 1200, 57, n)
		}
		equal(got(w.GetValue(target, w.at(target, n-1))), 0, "the last element")
	}
	must(w.UnlockAll())
	r.barrier()
	same(w.mem, make([]int64, n), "the memory")
	expect(!got(w.TestNotify(0, 1)), "a refused PutNotify notifies nobody")
	w.free()
}

func freedWindow(r *rig, f flavor) {
	w := expose[int64](r, f, 5000)
	w.free()
	windowCalls(w.Window).refused(rma.ErrClosed)
	localCalls(w.Window).refused(rma.ErrClosed)
	calls{"Free": w.Free()}.refused(rma.ErrClosed)
	if f != createdOnAllocMem && f != dynamicOnAllocMem {
		runtime.KeepAlive(slices.Max(w.mem)) // a bug in a real program, but no fault
	}
}

func badArguments(r *rig) {
	windowCalls(nil).refused(rma.ErrArg)
	localCalls(nil).refused(rma.ErrArg)
	calls{
		"Free":  (*window.Window[int64])(nil).Free(),
		"Field": errOf(window.Field[int32]((*window.Window[particle])(nil), "ID")),
	}.refused(rma.ErrArg)

	w := expose[int64](r, allocated, 4)
	for _, rank := range []int{-1, r.n, math.MaxInt, comm.AnySource} {
		calls{
			"Lock": w.Lock(rank), "LockShared": w.LockShared(rank), "Unlock": w.Unlock(rank),
			"Post": w.Post([]int{0, rank}), "Start": w.Start([]int{0, rank}),
		}.refused(rma.ErrRank)
		must(w.LockAll())
		operations(w.Window, rank, 0).refused(rma.ErrRank)
		calls{"Flush": w.Flush(rank), "FlushLocal": w.FlushLocal(rank)}.refused(rma.ErrRank)
		must(w.UnlockAll())
	}
	calls{"Post": w.Post([]int{0, 0}), "Start": w.Start([]int{0, 0})}.refused(rma.ErrArg, rma.ErrRank)
	calls{"an unknown assertion": w.Lock(0, 0x80), "Attach": errOf(w.Attach([]int64{0}))}.refused(rma.ErrArg)

	must(w.LockAll())
	one, two, peer := []int64{1}, []int64{1, 2}, r.next()
	calls{
		"op 0":            w.Accumulate(one, peer, 0, 0),
		"op 200":          w.GetAccumulate(two[:1], one, peer, 0, 200),
		"FetchAndOp":      errOf(w.FetchAndOp(1, peer, 0, rma.NoOp+1)),
		"NoOp":            w.Accumulate(one, peer, 0, rma.NoOp),
		"NoOp, in layout": w.AccumulateLayout(one, rma.Contiguous(1), peer, 0, rma.Contiguous(1), rma.NoOp),
		"nil result":      w.FetchAndOpInto(nil, 1, peer, 0, rma.Sum),
		"nil swap result": w.CompareAndSwapInto(nil, 0, 1, peer, 0),
		"negative count":  w.WaitNotify(forever, 0, -1),
	}.refused(rma.ErrArg)
	calls{
		"short result":     w.GetAccumulate(one, two, peer, 0, rma.Sum),
		"no source":        w.GetAccumulate(one, nil, peer, 0, rma.Sum),
		"slot 16":          w.PutNotify(one, peer, 0, 16),
		"slot -1":          w.PutNotify(one, peer, 0, -1),
		"WaitNotify on 16": w.WaitNotify(forever, 16, 1),
	}.refused(rma.ErrRange, rma.ErrArg)
	must(w.UnlockAll())
	r.barrier()
	same(w.mem, make([]int64, 4), "the memory")
	w.free()
}

func badLayouts(r *rig) {
	w := expose[int64](r, created, 100)
	must(w.LockAll())
	src, four, peer := slices.Repeat([]int64{1}, 20), rma.Contiguous(4), r.next()
	both := func(why string, here, there rma.Layout) {
		for name, op := range layoutOperations(w.Window, src, here, peer, 0, there) {
			calls{name + ", " + why: op()}.refused(rma.ErrRange)
		}
	}
	for why, bad := range map[string]rma.Layout{
		"negative count":   rma.Contiguous(-4),
		"negative stride":  rma.Vector(2, 2, -3),
		"overflow":         rma.Vector(4, 1, math.MaxInt/2),
		"bytes overflow":   rma.Vector(2, 2, math.MaxInt/8+1),
		"unequal lists":    rma.Indexed([]int{2, 2}, []int{0}),
		"negative block":   rma.Indexed([]int{2, 2}, []int{0, -5}),
		"missing stride":   rma.Strided([]int{2, 2}, []int{1}),
		"box out of array": rma.Subarray([]int{3, 3}, []int{2, 2}, []int{2, 0}),
		"too far":          rma.Vector(2, 2, 99),
	} {
		both(why+" at the origin", bad, four)
		both(why+" at the target", four, bad)
	}
	five := rma.Vector(5, 1, 2)
	calls{
		"a longer source":  w.PutLayout(src, five, peer, 0, four),
		"a shorter result": w.GetLayout(src, four, peer, 0, five),
	}.refused(rma.ErrRange)
	both("both invalid", rma.Contiguous(-1), rma.Contiguous(-1))
	for _, twice := range []rma.Layout{rma.Vector(2, 2, 1), rma.Indexed([]int{2, 2}, []int{5, 4}), rma.Strided([]int{2, 2}, []int{3, 3})} {
		calls{
			"PutLayout":           w.PutLayout(src, four, peer, 0, twice),
			"AccumulateLayout":    w.AccumulateLayout(src, four, peer, 0, twice, rma.Sum),
			"GetLayout":           w.GetLayout(src, twice, peer, 0, four),
			"GetAccumulateLayout": w.GetAccumulateLayout(src[:10], twice, src[10:], four, peer, 0, four, rma.Sum),
		}.refused(rma.ErrRange)
	}
	must(w.UnlockAll())
	r.barrier()
	same(src, slices.Repeat([]int64{1}, 20), "the buffer")
	same(w.mem, make([]int64, 100), "the memory")
	w.free()
}

func badAttaches(r *rig) {
	w, mem := got(window.CreateDynamic[int64](r.c)), make([]int64, 30)
	gone, kept := everyone(r, int64(got(w.Attach(mem[:10])))), everyone(r, int64(got(w.Attach(mem[10:20]))))
	calls{
		"the same again": errOf(w.Attach(mem[10:20])),
		"inside":         errOf(w.Attach(mem[12:14])),
		"across the end": errOf(w.Attach(mem[19:25])),
		"around":         errOf(w.Attach(mem)),
		"never attached": w.Detach(mem[20:]),
	}.refused(rma.ErrRange, rma.ErrArg)

	peer := r.next()
	must(w.LockAll())
	got(w.GetValue(peer, int(gone[peer]))) // an origin may remember the region now
	r.barrier()
	must(w.Detach(mem[:10]))
	calls{"a second Detach": w.Detach(mem[:10])}.refused(rma.ErrRange, rma.ErrArg)
	r.barrier()
	for _, disp := range []int{0, int(gone[peer])} {
		for name, op := range operationsOn(w, peer, disp) {
			calls{name + " on detached memory": cmp.Or(op(), w.Flush(peer))}.refused(rma.ErrRange)
		}
	}
	must(w.PutValue(7, peer, int(kept[peer])+9))
	must(w.UnlockAll())
	r.barrier()
	same(mem, slices.Insert(make([]int64, 29), 19, 7), "the memory")
	must(w.Free())

	block := got(window.AllocMem[int64](r.c, 10))
	must(window.FreeMem(r.c, block))
	calls{
		"a second FreeMem":   window.FreeMem(r.c, block),
		"FreeMem of a slice": window.FreeMem(r.c, mem),
		"AllocMem(-1)":       errOf(window.AllocMem[int64](r.c, -1)),
	}.refused(rma.ErrArg)
	calls{"AllocMem of pointers": errOf(window.AllocMem[*int64](r.c, 1))}.refused(rma.ErrType)
}

// pick returns odd on one rank and usual on the others.
func pick[T any](r *rig, rank int, odd, usual T) T {
	if r.me == rank {
		return odd
	}
	return usual
}

// badConstructors has one rank at a time get a constructor wrong, which must fail on all.
func badConstructors(r *rig) {
	calls{
		"pointer":   errOf(window.Allocate[*int32](r.c, 1)),
		"string":    errOf(window.Create(r.c, []string{""})),
		"interface": errOf(window.CreateDynamic[error](r.c)),
		"nested":    errOf(window.Allocate[[2]struct{ M map[int]int }](r.c, 1)),
	}.refused(rma.ErrType)
	r.inTurn("culprit", func(rank int) {
		calls{
			"negative length": errOf(window.Allocate[int32](r.c, pick(r, rank, -1, 1))),
			"negative slots":  errOf(window.Allocate[int32](r.c, 1, window.Slots(pick(r, rank, -1, 1)))),
			"bad info":        errOf(window.Create(r.c, []int32{0}, window.Info("no_locks", pick(r, rank, "perhaps", "true")))),
			"mutex count":     errOf(mutex.Create(r.c, pick(r, rank, -1, 5))),
			"RW mutex count":  errOf(mutex.CreateRW(r.c, pick(r, rank, -1, 5))),
			"quantum":         errOf(mutex.Create(r.c, 1, mutex.Quantum(pick(r, rank, -time.Second, 0)))),
		}.refused(rma.ErrArg)
		calls{"pointers on one rank": allocateEither[*int64, int64](r, rank)}.refused(rma.ErrType, rma.ErrMismatch)
		if r.n > 1 {
			calls{
				"kind": allocateEither[float64, int64](r, rank),
				"size": allocateEither[int32, int64](r, rank),
				"offsets": allocateEither[rma.Loc[float32], struct {
					Index int32
					Value float32
				}](r, rank),
			}.refused(rma.ErrMismatch)
		}
	})
	putAndGet(r, allocated)
}

func allocateEither[Odd, Usual any](r *rig, rank int) error {
	if r.me == rank {
		return errOf(window.Allocate[Odd](r.c, 1))
	}
	return errOf(window.Allocate[Usual](r.c, 1))
}

// noMemory has one rank at a time ask for 64 TiB, and for more bytes than an int can count.
func noMemory(r *rig) {
	type slab [1 << 16]byte
	r.inTurn("culprit", func(rank int) {
		causes := []error{rma.ErrNoMemory}
		if !r.c.Arch(rank).Has(arch.Long64) {
			causes = append(causes, rma.ErrRange) // there, the size overflows too
		}
		calls{"Allocate": errOf(window.Allocate[slab](r.c, pick(r, rank, 1<<30, 1)))}.refused(causes...)
		if r.me == rank {
			calls{"AllocMem": errOf(window.AllocMem[slab](r.c, 1<<30))}.refused(causes...)
		}
		calls{
			"Allocate":     errOf(window.Allocate[int64](r.c, pick(r, rank, math.MaxInt, 1))),
			"mutex.Create": errOf(mutex.Create(r.c, pick(r, rank, math.MaxInt, 1))),
		}.refused(rma.ErrNoMemory, rma.ErrRange)
	})
	shared.within(r, func(host *rig, _ flavor) {
		calls{"AllocateShared": errOf(window.AllocateShared[slab](host.c, pick(host, 0, 1<<30, 1)))}.refused(rma.ErrNoMemory, rma.ErrRange)
	})
	putAndGet(r, allocated)
}
