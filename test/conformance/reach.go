package conformance

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/onesided/onesided/internal/sys/debug"
	"github.com/onesided/onesided/rma"
	"github.com/onesided/onesided/window"
)

// reachCases are those of operations that MPI allows beside the usual ones, and of the waits that it lacks.
func reachCases() (entries []entry) {
	for f := range flavorCount {
		for name, run := range map[string]func(*rig, flavor){
			"loose-layouts": looseLayouts, "compound": compoundElements, "before-post": beforePost, "wait-until": waitUntil,
		} {
			entries = append(entries, entry{name + "/" + f.String(), func(r *rig) { f.within(r, run) }})
		}
	}
	slices.SortFunc(entries, func(a, b entry) int { return strings.Compare(a.name, b.name) })
	return append(entries, entry{"several-regions", severalRegions}, entry{"free-mem-first", freeMemFirst}, entry{"notify-any", notifyAny})
}

func looseLayouts(r *rig, f flavor) {
	for _, n := range []int{3, r.large() / 8} {
		w := expose[uint64](r, f, 2*n+2)
		src, back, to := words(n, r.me), make([]uint64, n), r.next()
		backwards, last := rma.Vector(n+1, 1, -2), w.at(to, 2*n) // one more than the data
		must(w.LockAll())
		must(errors.Join(w.PutLayout(src, rma.Contiguous(n), to, last, backwards), w.Flush(to)))
		must(w.AccumulateLayout(src, rma.Contiguous(n), to, last, backwards, rma.Sum))
		finish(w.RFlush(to))
		must(errors.Join(w.GetLayout(back, rma.Contiguous(n), to, w.at(to, 2), rma.Vector(n, 1, 2)), w.Flush(to)))
		same(back, fill(n, func(i int) uint64 { return 2 * src[n-1-i] }), "the elements")
		equal(got(w.GetValue(to, w.at(to, 0))), 0, "the element beyond the data")
		if !f.isDynamic() {
			calls{"before the window": w.PutLayout(src, rma.Contiguous(n), to, last-1, backwards)}.refused(rma.ErrRange)
		}
		calls{"a smaller target": w.PutLayout(src, rma.Contiguous(n), to, last, rma.Vector(n-1, 1, -2))}.refused(rma.ErrRange, rma.ErrMismatch)
		must(w.UnlockAll())
		w.free()
	}
}

func compoundElements(r *rig, f flavor) {
	vectors := expose[[3]float64](r, f, 2)
	must(errors.Join(vectors.Fence(), vectors.Accumulate([][3]float64{{1, 2, 3}}, 0, vectors.at(0, 1), rma.Sum), vectors.Fence()))
	n := float64(r.n)
	equal(got(vectors.GetValue(0, vectors.at(0, 1))), [3]float64{n, 2 * n, 3 * n}, "the sum")
	must(vectors.Fence(window.NoSucceed))
	vectors.free()

	type particle struct{ X, Mass, Y float64 }
	w := expose[particle](r, f, 2)
	place, to := got(window.Field[[2]float64](w.Window, "Y, X")), r.next()
	must(errors.Join(w.LockAll(), w.Put([]particle{{1, 2, 3}, {4, 5, 6}}, to, w.at(to, 0)), w.Flush(to)))
	must(errors.Join(place.Accumulate([][2]float64{{10, 20}, {30, 40}}, to, w.at(to, 0), rma.Sum), w.Flush(to)))
	equal(got(w.GetValue(to, w.at(to, 1))), particle{44, 5, 36}, "the particle")
	equal(got(place.GetValue(to, w.at(to, 0))), [2]float64{13, 21}, "the two fields")
	must(w.UnlockAll())
	w.free()
}

// beforePost has each rank post only once it has heard that the one before it has made its operations.
func beforePost(r *rig, f flavor) {
	w, n := expose[uint64](r, f, r.large()), r.large()
	to, back := r.next(), make([]uint64, 1)
	must(errors.Join(w.Start([]int{to}), w.Put(words(n-1, r.me), to, w.at(to, 1))))
	must(errors.Join(w.Accumulate([]uint64{7}, to, w.at(to, 0), rma.Sum), w.GetAccumulate(back, nil, to, w.at(to, 0), rma.NoOp)))
	r.signal(to)
	r.await(r.prev())
	expect(!slices.ContainsFunc(w.mem, func(v uint64) bool { return v != 0 }), "nothing lands before Post")
	must(errors.Join(w.Post([]int{r.prev()}), w.Complete(), w.Wait()))
	same(w.mem[1:], words(n-1, r.prev()), "what was put")
	equal(back[0], 7, "what was fetched")
	w.free()
}

func waitUntil(r *rig, f flavor) {
	w, to := expose[uint64](r, f, 2), r.next()
	must(w.LockAll())
	for round := uint64(1); round <= 6; round++ {
		if r.me == 0 {
			time.Sleep(time.Duration(round/3) * time.Millisecond) // so that the others sleep
		} else {
			equal(got(w.WaitUntil(forever, w.at(r.me, 1), func(v uint64) bool { return v >= round })), round, "the flag")
		}
		must(errors.Join(w.Accumulate([]uint64{1}, to, w.at(to, 1), rma.Sum), w.Flush(to)))
		got(w.WaitUntil(forever, w.at(r.me, 1), func(v uint64) bool { return v >= round }))
	}
	if r.barrier(); !debug.Race { // which rightly reports a put beside a load
		time.Sleep(time.Duration(r.me) * time.Millisecond)
		must(errors.Join(w.PutValue(9, to, w.at(to, 0)), w.Flush(to)))
		got(w.WaitUntil(forever, w.at(r.me, 0), func(v uint64) bool { return v == 9 }))
	}
	never := func(uint64) bool { return false }
	calls{"a context": errOf(w.WaitUntil(cancelled(), w.at(r.me, 1), never))}.refused(context.Canceled)
	calls{"beyond": errOf(w.WaitUntil(forever, w.at(r.me, 2), never))}.refused(rma.ErrRange)
	calls{"nil": errOf(w.WaitUntil(forever, w.at(r.me, 1), nil))}.refused(rma.ErrArg)
	must(w.UnlockAll())
	w.free()
}

func severalRegions(r *rig) {
	w, array, apart := got(window.CreateDynamic[uint64](r.c)), make([]uint64, 8), make([]uint64, 2)
	second, first, third := got(w.Attach(array[4:])), got(w.Attach(array[:4])), got(w.Attach(apart))
	equal(second, first+4, "the displacement of an array's second part")
	theirs := everyone(r, [2]int64{int64(first), int64(third)})[r.next()]
	must(errors.Join(w.Fence(), w.Put(words(6, r.me), r.next(), int(theirs[0])+1)))
	both := rma.Indexed([]int{2, 1}, []int{int(theirs[1] - theirs[0]), 7})
	must(errors.Join(w.PutLayout([]uint64{1, 2, 3}, rma.Contiguous(3), r.next(), int(theirs[0]), both), w.Fence(window.NoSucceed)))
	same(slices.Concat(array, apart), slices.Concat([]uint64{0}, words(6, r.prev()), []uint64{3, 1, 2}), "the regions")
	must(w.Free())
}

func freeMemFirst(r *rig) {
	mem := got(window.AllocMem[uint64](r.c, 1))
	w := got(window.Create(r.c, mem))
	must(errors.Join(w.Fence(), w.PutValue(5, r.next(), 0), window.FreeMem(r.c, mem), w.Fence()))
	equal(got(w.GetValue(r.next(), 0)), 5, "the element")
	calls{"twice": window.FreeMem(r.c, mem)}.refused(rma.ErrArg)
	must(errors.Join(w.Fence(window.NoSucceed), w.Free()))
}

func notifyAny(r *rig) {
	w := got(window.Allocate[uint64](r.c, 4))
	must(w.LockAll())
	for _, slot := range []int{3, 1, 2} {
		must(w.PutNotify([]uint64{uint64(slot)}, r.next(), slot, slot))
	}
	a, b := got(w.WaitNotifyAny(forever, 0, 1, 3)), got(w.WaitNotifyAny(forever, 0, 1, 3))
	expect(a*b == 3 && w.Local()[a] == uint64(a), "each slot comes once, with its data")
	calls{"no more": errOf(w.WaitNotifyAny(cancelled(), 0, 1, 3))}.refused(context.Canceled)
	calls{"no slot": errOf(w.WaitNotifyAny(forever))}.refused(rma.ErrArg)
	must(errors.Join(w.WaitNotify(forever, 2, 1), w.UnlockAll(), w.Free()))
}
