package conformance

import (
	"reflect"
	"runtime"
	"slices"

	"github.com/onesided/onesided/arch"
	"github.com/onesided/onesided/comm"
	"github.com/onesided/onesided/rma"
	"github.com/onesided/onesided/window"
)

var windowCases = []entry{
	{"window/fences", manyFences},
	{"window/pscw", pscwNeighbours},
	{"window/shared-memory", sharedMemory},
	{"window/many-regions", manyRegions},
	{"window/many-windows", manyWindows},
	{"window/keeps-memory", keepsMemory},
	{"window/store-then-load", storeThenLoad},
	{"window/epoch-races", epochRaces},
	{"window/info", info},
	{"window/bad-epoch", badEpochs},
	{"window/bad-argument", badArguments},
	{"window/bad-layout", badLayouts},
	{"window/bad-attach", badAttaches},
	{"window/bad-constructor", badConstructors},
	{"window/no-memory", noMemory},
}

// sharedMemory loads and stores other ranks' memory directly, wherever that is possible.
func sharedMemory(r *rig) {
	direct := func(r *rig, f flavor, opts ...window.Option) *exposure[int32] {
		w := expose[int32](r, f, r.n+r.me, opts...)
		reach := func(rank int) bool { return r.sharesMemory(rank) && !r.differs(r.me, rank, arch.BigEndian) }
		must(w.LockAll())
		for rank := range r.n {
			switch theirs, err := w.Shared(rank); {
			case reach(rank):
				equal(len(got(theirs, err)), r.n+rank, "the length of a shared part")
				theirs[r.me] = 258
			case r.sharesMemory(rank):
				calls{"Shared across byte orders": err}.refused(rma.ErrType)
			default:
				calls{"Shared across hosts": err}.refused(rma.ErrUnsupported, rma.ErrType)
			}
		}
		calls{"Shared": errOf(w.Shared(r.n))}.refused(rma.ErrRank)
		must(w.Sync())
		r.barrier()
		must(w.Sync())
		for rank := range r.n {
			equal(w.mem[rank] == 258, reach(rank), "whether a peer's store arrived")
		}
		must(w.UnlockAll())
		return w
	}
	direct(r, allocated).free()
	shared.within(r, func(host *rig, f flavor) {
		apart := direct(host, f, window.SharedNoncontig())
		equal(reflect.ValueOf(apart.mem).Pointer()%4096, 0, "a part's offset in its page")
		apart.free()
		w := direct(host, f)
		if whole, err := w.SharedAll(); host.mixed(arch.BigEndian) {
			calls{"SharedAll across byte orders": err}.refused(rma.ErrType)
		} else {
			must(err)
			for rank := range host.n {
				expect(&whole[0] == &got(w.Shared(rank))[0], "parts follow one another")
				whole = whole[w.Len(rank):]
			}
			equal(len(whole), 0, "what is left after the last part")
		}
		w.free()
	})
	if slices.ContainsFunc(r.ranks(), func(rank int) bool { return !r.sharesMemory(rank) }) {
		calls{"AllocateShared across hosts": errOf(window.AllocateShared[int32](r.c, 1))}.refused(rma.ErrUnsupported)
	}
}

func manyRegions(r *rig) {
	const count = 1000
	w := got(window.CreateDynamic[uint64](r.c))
	regions := fill(count, func(i int) []uint64 { return make([]uint64, 1+i%5) })
	mine := make([]int64, count)
	for round := range 2 { // the second time, every other region is a new one
		for i := 0; i < count; i += round + 1 {
			if round > 0 {
				must(w.Detach(regions[i]))
				regions[i] = make([]uint64, 1+i%5)
			}
			mine[i] = int64(got(w.Attach(regions[i])))
			expect(mine[i] > 0, "a displacement is positive")
		}
		disps := got(comm.Allgatherv(r.c, mine))
		must(w.LockAll())
		for i, disp := range disps[r.next()] {
			must(w.Put(words(1+i%5, r.next(), i, round), r.next(), int(disp)))
		}
		must(w.FlushAll())
		r.barrier()
		for i, region := range regions {
			same(region, words(len(region), r.me, i, round), "the region")
		}
		for target := range r.n {
			for i := r.me; i < count; i += 97 {
				equal(got(w.GetValue(target, int(disps[target][i]))), mix(target, i, round), "a region's first element")
			}
		}
		must(w.UnlockAll())
		r.barrier()
	}
	must(w.Free())
}

// manyWindows keeps windows open side by side, and checks that reused memory comes back zeroed.
func manyWindows(r *rig) {
	for range 2 {
		ws := fill(r.scale(6, 40), func(i int) *exposure[uint64] { return expose[uint64](r, allocated, 1+300*i) })
		for _, w := range ws {
			same(w.mem, make([]uint64, len(w.mem)), "new memory")
		}
		r.barrier()
		for i, w := range ws {
			must(w.Lock(r.next()))
			must(w.Put(words(len(w.mem), i), r.next(), 0))
		}
		for _, w := range slices.Backward(ws) {
			must(w.Unlock(r.next()))
		}
		r.barrier()
		for i, w := range ws {
			same(w.mem, words(len(w.mem), i), "the local memory")
			w.free()
		}
	}
}

// keepsMemory leaves the only reference to a slice with the window, and then collects garbage.
func keepsMemory(r *rig) {
	const n = 5000
	w, d := got(window.Create(r.c, words(n, r.me))), got(window.CreateDynamic[uint64](r.c))
	disps := everyone(r, int64(got(d.Attach(words(n, r.me)))))
	runtime.GC()
	litter := fill(20, func(i int) []uint64 { return words(n, -1) })
	r.barrier()
	for w, disp := range map[*window.Window[uint64]]int{w: 0, d: int(disps[r.next()])} {
		dst := make([]uint64, n)
		must(w.LockShared(r.next()))
		must(w.Get(dst, r.next(), disp))
		must(w.Unlock(r.next()))
		same(dst, words(n, r.next()), "the memory")
	}
	runtime.KeepAlive(litter)
	must(w.Free())
	must(d.Free())
}

func info(r *rig) {
	w := expose[byte](r, allocated, 3, window.NoLocks(), window.SameSize(), window.Info("unknown", "x"),
		window.Info("accumulate_ordering", "none"), window.Info("accumulate_ops", "same_op"),
		window.Info("same_disp_unit", "true"), window.Info("mpi_minimum_memory_alignment", "4096"))
	equal(reflect.ValueOf(w.mem).Pointer()%4096, 0, "the address modulo its alignment")
	equal(w.Info()["no_locks"], "true", "no_locks")
	equal(w.Info()["unknown"], "", "an unknown key")
	calls{"Lock": w.Lock(0), "LockShared": w.LockShared(0), "LockAll": w.LockAll()}.refused(rma.ErrEpoch)
	w.visit(r, fence, func(target int) { must(w.Accumulate([]byte{1}, target, 2, rma.Sum)) })
	equal(w.mem[2], byte(r.n), "the sum")
	must(w.SetInfo("unknown", "x"))
	must(w.SetInfo("accumulate_ops", "same_op_no_op"))
	equal(w.Info()["accumulate_ops"], "same_op_no_op", "a key that was set later")
	calls{"SetInfo": w.SetInfo("no_locks", "perhaps")}.refused(rma.ErrArg)
	w.free()
}
