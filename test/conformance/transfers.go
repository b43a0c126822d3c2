package conformance

import (
	"context"
	"encoding/binary"
	"errors"
	"slices"

	"github.com/onesided/onesided/arch"
	"github.com/onesided/onesided/comm"
	"github.com/onesided/onesided/rma"
	"github.com/onesided/onesided/window"
)

func attributes(r *rig, f flavor) {
	length := func(rank int) int { return rank % 3 * 1001 }
	w := expose[int32](r, f, length(r.me))
	equal([2]int{w.Rank(), w.Size()}, [2]int{r.me, r.n}, "rank and size")
	rank, ok := w.Translate(r.next(), r.c)
	expect(ok && rank == r.next(), "ranks translate to the communicator's")
	equal(w.Flavor(), [...]window.Flavor{window.FlavorAllocate, window.FlavorCreate, window.FlavorCreate,
		window.FlavorShared, window.FlavorDynamic, window.FlavorDynamic}[f], "the flavor")
	same(w.mem, make([]int32, length(r.me)), "new memory")

	want := fill(r.n, length)
	if f.isDynamic() {
		clear(want)
	}
	same(fill(r.n, w.Len), want, "the lengths")
	equal([2]int{w.Len(-1), w.Len(r.n)}, [2]int{}, "the lengths of bad ranks")
	equal(len(w.Local()), want[r.me], "the length of Local")
	expect(want[r.me] == 0 || &w.Local()[0] == &w.mem[0], "Local is the caller's memory")

	w.visit(r, fence, func(target int) {
		if n := length(target); n > 0 {
			must(w.Accumulate([]int32{1}, target, w.at(target, n-1), rma.Sum))
		}
	})
	if len(w.mem) > 0 {
		equal(int(w.mem[len(w.mem)-1]), r.n, "the last element")
	}
	w.free()
}

// putAndGet moves runs of bytes of many lengths and alignments, between guard bytes.
func putAndGet(r *rig, f flavor) {
	const slot = 9000
	w := expose[byte](r, f, r.n*slot)
	for round, n := range []int{0, 1, 3, 8, 63, 257, 4097, 8200} {
		data := func(origin, target int) []byte {
			return slices.Concat(make([]byte, 1+round), fill(n, func(i int) byte { return byte(mix(origin, target, i)) }),
				make([]byte, slot-n-1-round))
		}
		clear(w.mem)
		w.visit(r, lockAll, func(target int) {
			must(w.Put(data(r.me, target)[1+round:][:n], target, w.at(target, r.me*slot+1+round)))
		})
		same(w.mem, slices.Concat(fill(r.n, func(origin int) []byte { return data(origin, r.me) })...), "the local memory")

		read := fill(r.n, func(int) []byte { return make([]byte, slot) })
		w.visit(r, fence, func(target int) {
			must(w.Get(read[target][1+round:][:n], target, w.at(target, r.next()*slot+1+round)))
		})
		for target := range r.n {
			same(read[target], data(r.next(), target), "what Get read")
		}
	}
	w.free()
}

func largeTransfers(r *rig, f flavor) {
	n := r.large()
	w := expose[uint64](r, f, n)
	src, dst, old := words(n, r.me), make([]uint64, n), make([]uint64, n)
	times := func(k uint64, s []uint64) []uint64 { return fill(n, func(i int) uint64 { return k * s[i] }) }
	for _, step := range slices.Compact([]int{1 % r.n, r.n - 1}) {
		target := (r.me + step) % r.n
		disp := w.at(target, 0)
		r.barrier()
		must(w.Lock(target))
		must(w.Put(src, target, disp))
		must(w.Flush(target))
		must(w.Accumulate(src, target, disp, rma.Sum))
		must(w.GetAccumulate(old, src, target, disp, rma.Sum))
		must(w.Flush(target))
		must(w.Get(dst, target, disp))
		must(w.Unlock(target))
		r.barrier()
		same(src, words(n, r.me), "the source")
		same(old, times(2, src), "GetAccumulate's result")
		same(dst, times(3, src), "what Get read")
		same(w.mem, times(3, words(n, (r.me+r.n-step)%r.n)), "the local memory")
	}
	w.free()
}

// windowRequests overwrites each buffer as soon as the library has given it back.
func windowRequests(r *rig, f flavor) {
	for _, n := range []int{1, 9001} {
		w := expose[uint64](r, f, r.n*n)
		for _, e := range []epoch{lockAll, fence, pscw} {
			w.visit(r, e, func(target int) {
				src := words(n, r.me, int(e))
				finish(w.RPut(src, target, w.at(target, r.me*n)))
				clear(src)
			})
			var late []*rma.Request
			read := fill(r.n, func(int) []uint64 { return make([]uint64, n) })
			w.visit(r, e, func(target int) {
				dst, disp := make([]uint64, n), w.at(target, r.me*n)
				req := got(w.RGet(dst, target, disp))
				<-req.Done()
				expect(got(req.Test()), "Test agrees with Done")
				same(dst, words(n, r.me, int(e)), "what RGet read")
				late = append(late, got(w.RGet(read[target], target, disp)))
			})
			must(rma.WaitAll(forever, late...))
			same(read[r.next()], words(n, r.me, int(e)), "what a request read that outlived its epoch")
			w.visit(r, e, func(target int) {
				src, old, disp := words(n, 5), make([]uint64, n), w.at(target, r.me*n)
				finish(w.RAccumulate(src, target, disp, rma.Replace))
				copy(src, words(n, 6))
				req := got(w.RGetAccumulate(old, src, target, disp, rma.Replace))
				until(func() bool { return got(req.Test()) })
				clear(src)
				same(old, words(n, 5), "RGetAccumulate's result")
			})
			same(w.mem, slices.Repeat(words(n, 6), r.n), "the local memory")
		}

		w.visit(r, lockAll, func(target int) {
			src, dst, disp := words(n, 7), make([]uint64, n), w.at(target, r.me*n)
			must(w.Put(src, target, disp))
			must(w.FlushLocal(target))
			clear(src)
			must(w.FlushAll())
			must(w.GetAccumulate(dst, nil, target, disp, rma.NoOp))
			must(w.FlushLocalAll())
			same(dst, words(n, 7), "the result after a local flush")
		})
		w.free()
	}
}

func deferredAtomics(r *rig, f flavor) {
	w := expose[int32](r, f, r.n)
	for e := range epochCount {
		clear(w.mem)
		results := make([][4]int32, r.n)
		w.visit(r, e, func(target int) {
			into, disp := &results[target], w.at(target, r.me)
			must(w.FetchAndOpInto(&into[0], 258, target, disp, rma.Sum))
			must(w.CompareAndSwapInto(&into[1], 1, 2, target, disp))
			must(w.CompareAndSwapInto(&into[2], 258, 515, target, disp))
			must(w.FetchAndOpInto(&into[3], 2, target, disp, rma.Prod))
		})
		same(results, slices.Repeat([][4]int32{{0, 258, 258, 515}}, r.n), "the results under "+e.String())
		same(w.mem, slices.Repeat([]int32{1030}, r.n), "the local memory")
	}
	w.free()
}

// notifications passes blocks round a ring, with no flush and no other synchronisation.
func notifications(r *rig, f flavor) {
	lengths := []int{1, r.large() / 4, 0, 700, 2}
	w := expose[uint64](r, f, len(lengths)*lengths[1], window.Slots(3))
	expect(!got(w.TestNotify(2, 1)), "a new slot is empty")
	expect(errors.Is(w.WaitNotify(cancelled(), 2, 1), context.Canceled), "WaitNotify heeds its context")
	must(w.WaitNotify(forever, 2, 0))
	r.barrier()

	must(w.LockAll())
	for i, n := range lengths {
		must(w.PutNotify(words(n, r.me, i), r.next(), w.at(r.next(), i*lengths[1]), 2))
	}
	for i, n := range lengths {
		must(w.WaitNotify(forever, 2, 1))
		same(w.mem[i*lengths[1]:][:n], words(n, r.prev(), i), "the data behind a notification")
	}
	expect(!got(w.TestNotify(2, 1)), "WaitNotify took the count")
	r.barrier()

	for target := range r.n {
		must(w.PutNotify(words(1, r.me), target, w.at(target, r.me), 0))
		must(w.PutNotify(words(1, r.me), target, w.at(target, r.n+r.me), 1))
	}
	must(w.UnlockAll())
	must(w.WaitNotify(forever, 0, r.n))
	until(func() bool { return got(w.TestNotify(1, r.n)) })
	same(w.mem[:2*r.n], slices.Repeat(r.joined(func(rank int) []uint64 { return words(1, rank) }), 2), "the data of all ranks")
	expect(!got(w.TestNotify(0, 1)) && !got(w.TestNotify(1, 1)), "both slots are empty again")
	w.free()
}

// windowGoroutines is many goroutines on one epoch: each flush covers its caller's operations.
func windowGoroutines(r *rig, f flavor) {
	const goroutines, n = 8, 50
	w := expose[uint64](r, f, r.n*goroutines*n)
	must(w.LockAll())
	parallel(goroutines, func(g int) {
		dst := make([]uint64, n)
		for i := range r.scale(6, 40) {
			target := (g + i) % r.n
			disp := w.at(target, (r.me*goroutines+g)*n)
			must(w.Put(words(n, g, i), target, disp))
			must(w.Flush(target))
			must(w.Get(dst, target, disp))
			switch i % 3 {
			case 0:
				must(w.Flush(target))
			case 1:
				must(w.FlushLocal(target))
			case 2:
				must(w.FlushAll())
			}
			same(dst, words(n, g, i), "what Get read")
		}
	})
	must(w.UnlockAll())
	w.free()
}

func windowProcNull(r *rig, f flavor) {
	w := expose[int64](r, f, 1)
	must(w.LockAll())
	for name, err := range operations(w.Window, comm.ProcNull, 0) {
		label(name, func() { must(err) })
	}
	dst := []int64{7}
	must(w.Get(dst, comm.ProcNull, 0))
	must(w.Flush(comm.ProcNull))
	must(w.UnlockAll())
	equal(dst[0], 7, "the buffer")

	must(w.Lock(comm.ProcNull))
	must(w.PutValue(1, comm.ProcNull, 0))
	must(w.Unlock(comm.ProcNull))
	r.barrier()
	equal(w.mem[0], 0, "the memory")
	w.free()
}

func viewAs(r *rig, f flavor) {
	w := expose[uint64](r, f, 2*r.n)
	halves, err := window.As[[2]uint32](w.Window)
	if r.mixed(arch.BigEndian) {
		calls{"As across byte orders": err}.refused(rma.ErrType)
		w.free()
		return
	}
	must(err)
	bytes := got(window.As[byte](halves))
	equal(bytes.Len(r.next()), 8*w.Len(r.next()), "the length in bytes")
	equal(len(bytes.Local()), 8*len(w.Local()), "the local length in bytes")
	calls{"As to pointers": errOf(window.As[*byte](w.Window))}.refused(rma.ErrType)

	counters := got(window.As[uint32](w.Window))
	w.visit(r, lock, func(target int) {
		disp := w.at(target, 2*r.me)
		must(bytes.Put(binary.NativeEndian.AppendUint64(nil, mix(r.me)), target, 8*disp))
		must(halves.PutValue([2]uint32{5, 0}, target, disp+1))
		must(w.Flush(target))
		must(counters.Accumulate([]uint32{2, 7}, target, 2*disp+2, rma.Sum))
	})
	same(w.mem, r.joined(func(rank int) []uint64 { return []uint64{mix(rank), 7<<32 | 7} }), "the local memory")
	calls{"Put outside the shared epoch": bytes.PutValue(1, 0, 8*w.at(0, 0))}.refused(rma.ErrEpoch)
	w.free()
	calls{"a view of a freed window": bytes.LockAll()}.refused(rma.ErrClosed)
}

func viewField(r *rig, f flavor) {
	const n = 20
	initial := func(rank int) []particle { return fill(n, func(i int) particle { return newParticle(mix(rank, i)) }) }
	w := expose[particle](r, f, n)
	copy(w.mem, initial(r.me))
	mass, hits := got(window.Field[float64](w.Window, "Mass")), got(window.Field[uint32](w.Window, "State.Hits"))
	pos, ids := got(window.Field[[3]float32](w.Window, "Pos")), got(window.Field[int32](w.Window, "ID"))
	equal(mass.Len(0), w.Len(0), "the view's length")
	expect(mass.Local() == nil, "a field view has no Local")
	calls{
		"no such field": errOf(window.Field[float64](w.Window, "Weight")),
		"wrong type":    errOf(window.Field[int64](w.Window, "Mass")),
	}.refused(rma.ErrType, rma.ErrArg)
	calls{"As": errOf(window.As[byte](mass)), "Shared": errOf(mass.Shared(r.me))}.refused(rma.ErrType)

	masses, read := fill(n-2, func(i int) float64 { return float64(i) + 0.5 }), make([][3]float32, n)
	w.visit(r, lockAll, func(target int) {
		disp := w.at(target, 0)
		must(hits.Accumulate(slices.Repeat([]uint32{3}, n), target, disp, rma.Sum))
		must(hits.AccumulateLayout([]uint32{1, 2}, rma.Contiguous(2), target, disp+1, rma.Vector(2, 1, 5), rma.Sum))
		if target == r.next() {
			must(mass.Put(masses, target, disp+1))
			must(pos.Get(read, target, disp))
			old := initial(target)[4].ID
			equal(got(ids.CompareAndSwap(old, 258, target, disp+4)), old, "CompareAndSwap's result")
		}
	})
	want := initial(r.me)
	for i := range want {
		equal(read[i], initial(r.next())[i].Pos, "the field that Get read")
		want[i].State.Hits += uint32(r.n * (3 + map[int]int{1: 1, 6: 2}[i]))
	}
	for i, m := range masses {
		want[i+1].Mass = m
	}
	want[4].ID = 258
	same(w.mem, want, "the local memory")
	w.free()
}
