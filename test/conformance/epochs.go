package conformance

import (
	"fmt"
	"runtime"
	"slices"
	"strings"

	"github.com/onesided/onesided/comm"
	"github.com/onesided/onesided/rma"
	"github.com/onesided/onesided/window"
)

// everyEpoch passes data through each kind of epoch after each other kind, on one window.
func everyEpoch(r *rig, f flavor) {
	w := expose[uint64](r, f, r.n+2)
	for round := range int(epochCount) * r.scale(1, 3) {
		e := epoch(round * (1 + 3*(round/int(epochCount))) % int(epochCount))
		label(e.String(), func() {
			w.mem[r.n], w.mem[r.n+1] = mix(round, r.me), 0
			read := make([]uint64, r.n)
			w.visit(r, e, func(target int) {
				must(w.PutValue(mix(round, r.me, target), target, w.at(target, r.me)))
				must(w.Get(read[target:][:1], target, w.at(target, r.n)))
				must(w.Accumulate([]uint64{1}, target, w.at(target, r.n+1), rma.Sum))
			})
			same(read, fill(r.n, func(target int) uint64 { return mix(round, target) }), "what Get read")
			puts := fill(r.n, func(origin int) uint64 { return mix(round, origin, r.me) })
			same(w.mem, append(puts, mix(round, r.me), uint64(r.n)), "the local memory")
		})
	}
	w.free()
}

// manyFences shifts a value round the ring, one fence per step.
func manyFences(r *rig) {
	w := expose[int32](r, allocated, 2)
	w.mem[0] = int32(r.me)
	must(w.Fence())
	for step := range r.scale(50, 1000) {
		equal(int(w.mem[step%2]), (r.me+step*(r.n-1))%r.n, "the value")
		must(w.PutValue(w.mem[step%2], r.next(), 1-step%2))
		must(w.Fence())
	}
	w.free()
}

// pscwNeighbours runs many epochs between neighbours only, so that ranks drift apart.
func pscwNeighbours(r *rig) {
	for _, f := range []flavor{allocated, created} {
		w := expose[int32](r, f, 1)
		for step := range int32(r.scale(20, 300)) {
			must(w.Post([]int{r.prev()}))
			must(w.Start([]int{r.next()}))
			if step%3 > 0 { // some epochs are empty
				must(w.PutValue(step, r.next(), 0))
			}
			must(w.Complete())
			must(w.Wait())
			equal(w.mem[0], step*min(step%3, 1), "the value")
			w.mem[0] = 0
		}
		must(w.Post(nil))
		must(w.Start(nil))
		must(w.Complete())
		must(w.Wait())

		r.inTurn("target", func(target int) {
			if r.me == target {
				must(w.Post(r.ranks()))
				expect(!got(w.Test()), "Test is false before Complete")
			}
			must(w.Start([]int{target}))
			must(w.Accumulate([]int32{1}, target, 0, rma.Sum))
			must(w.Complete())
			if r.me == target {
				must(w.Wait())
				equal(int(w.mem[0]), r.n, "the count of origins")
			}
		})
		w.free()
	}
}

// locksExclude has writers keep two elements equal, the home by plain stores, while readers watch.
func locksExclude(r *rig, f flavor) {
	rounds := r.scale(4, 20)
	w := expose[int64](r, f, 2)
	r.inTurn("target", func(target int) {
		disp := w.at(target, 0)
		for round := range rounds {
			must(w.Lock(target))
			if r.me == target {
				w.mem[0]++
				runtime.Gosched()
				w.mem[1]++
				must(w.Sync())
			} else {
				for i := range 2 {
					must(w.PutValue(got(w.GetValue(target, disp+i))+1, target, disp+i))
					must(w.Flush(target))
				}
			}
			must(w.Unlock(target))

			release := w.UnlockAll
			if round%2 == 0 {
				must(w.LockAll())
			} else {
				must(w.LockShared(target))
				release = func() error { return w.Unlock(target) }
			}
			equal(got(w.GetValue(target, disp)), got(w.GetValue(target, disp+1)), "the first of the pair")
			must(release())
		}
	})
	same(w.mem, slices.Repeat([]int64{int64(rounds * r.n)}, 2), "the counters")

	for target := range r.n { // shared locks coexist, and a rank may hold several
		must(w.LockShared(target))
		got(w.GetValue(target, w.at(target, 0)))
	}
	r.barrier()
	for target := range r.n {
		must(w.Unlock(target))
	}
	w.free()
}

// locksStarveNobody has all ranks but one take a lock again and again, until that one has had its turn.
func locksStarveNobody(r *rig, f flavor) {
	w := expose[int32](r, f, 1)
	turn := int32(0)
	r.inTurn("newcomer", func(newcomer int) {
		target := (newcomer + 1) % r.n
		type locker = func(int, ...window.Assert) error
		for _, kinds := range [][2]locker{{w.LockShared, w.Lock}, {w.Lock, w.LockShared}, {w.Lock, w.Lock}} {
			turn++
			visit := func(take locker, v int32) int32 {
				must(take(target))
				seen := got(w.FetchAndOp(v, target, w.at(target, 0), rma.Max))
				must(w.Unlock(target))
				return seen
			}
			if r.me == newcomer {
				for range r.n - 1 {
					r.await(comm.AnySource)
				}
				visit(kinds[1], turn)
			} else {
				visit(kinds[0], 0)
				r.signal(newcomer)
				until(func() bool { return visit(kinds[0], 0) == turn })
			}
			r.barrier()
		}
	})
	w.free()
}

// badEpochs makes each call in each state that forbids it. The error must say which epoch is open.
func badEpochs(r *rig) {
	w := expose[int64](r, allocated, 2)
	peer, peers := r.next(), []int{r.next()}
	call := map[string]func() error{
		"Fence":         func() error { return w.Fence() },
		"Post":          func() error { return w.Post(peers) },
		"Start":         func() error { return w.Start(peers) },
		"Complete":      w.Complete,
		"Wait":          w.Wait,
		"Test":          func() error { return errOf(w.Test()) },
		"Lock":          func() error { return w.Lock(peer) },
		"LockShared":    func() error { return w.LockShared(peer) },
		"Unlock":        func() error { return w.Unlock(peer) },
		"LockAll":       func() error { return w.LockAll() },
		"UnlockAll":     w.UnlockAll,
		"Flush":         func() error { return w.Flush(peer) },
		"FlushLocal":    func() error { return w.FlushLocal(peer) },
		"FlushAll":      w.FlushAll,
		"FlushLocalAll": w.FlushLocalAll,
		"Free":          w.Free,
	}
	forbid := func(open, names string) {
		for name := range strings.FieldsSeq(names) {
			label(fmt.Sprintf("%s with %q open", name, open), func() { mentions(refused(call[name](), rma.ErrEpoch).Err, open) })
		}
	}
	const flushes = " Flush FlushLocal FlushAll FlushLocalAll"
	idle := func() {
		forbid("", "Complete Wait Test Unlock UnlockAll"+flushes)
		operations(w.Window, peer, 0).refused(rma.ErrEpoch)
		r.barrier()
	}
	outsider := func() {
		if peer != r.me {
			operations(w.Window, r.me, 0).refused(rma.ErrEpoch)
			calls{"Unlock": w.Unlock(r.me), "Flush": w.Flush(r.me)}.refused(rma.ErrEpoch)
		}
	}
	idle()

	for _, open := range []string{"Lock", "LockShared"} {
		must(call[open]())
		forbid("lock", "Fence Start Complete Wait Test Lock LockShared LockAll UnlockAll Free")
		outsider()
		must(w.Unlock(peer))
		idle()
	}

	must(w.LockAll())
	forbid("lock", "Fence Start Complete Wait Test Lock LockShared LockAll Unlock Free")
	must(w.UnlockAll())
	idle()

	must(w.Post([]int{r.prev()}))
	forbid("post", "Fence Post Free")
	forbid("", "Complete")
	operations(w.Window, peer, 0).refused(rma.ErrEpoch)
	must(w.Start(peers))
	forbid("start", "Start Lock LockShared Unlock LockAll UnlockAll"+flushes)
	outsider()
	must(w.Complete())
	must(w.Wait())
	idle()

	must(w.Fence())
	must(w.PutValue(1, peer, 1))
	forbid("fence", "Start Complete Lock LockShared Unlock LockAll UnlockAll Free"+flushes)
	must(w.Fence(window.NoSucceed))
	idle()
	same(w.mem, []int64{0, 1}, "the memory")
	w.free()
}
