package conformance

import (
	"runtime"
	"slices"

	"github.com/onesided/onesided/comm"
	"github.com/onesided/onesided/mutex"
	"github.com/onesided/onesided/rma"
)

// tickets has goroutines of all ranks, the home among them, draw from counters of three widths.
func tickets(r *rig, f flavor) {
	draws := r.scale(8, 40)
	drawTickets[int64](r, f, draws, 1<<32-9) // the carry crosses the halves of the word
	drawTickets[int32](r, f, draws, 250)
	drawTickets[uint16](r, f, draws, 250)
}

func drawTickets[T int64 | int32 | uint16](r *rig, f flavor, draws int, first T) {
	const goroutines = 3
	w := expose[T](r, f, 1)
	w.mem[0] = first
	r.barrier()
	must(w.LockAll())
	r.inTurn("home", func(home int) {
		mine, disp := make([]T, goroutines*draws), w.at(home, 0)
		parallel(goroutines, func(g int) {
			for i := g * draws; i < (g+1)*draws; i++ {
				if g > 0 {
					mine[i] = got(w.FetchAndOp(1, home, disp, rma.Sum))
					continue
				}
				for seen := first - 1; mine[i] != seen; {
					mine[i] = seen
					seen = got(w.CompareAndSwap(seen, seen+1, home, disp))
				}
			}
		})
		all := slices.Concat(got(comm.Allgatherv(r.c, mine))...)
		slices.Sort(all)
		same(all, fill(len(all), func(i int) T { return first + T(i) }), "the tickets")
	})
	must(w.UnlockAll())
	w.free()
}

// atomicity aims long, strided and single updates, with different ops, at the same elements.
func atomicity(r *rig, f flavor) {
	const n = 1030
	rounds := r.scale(4, 25)
	w := expose[int64](r, f, n)
	const unit = 1<<32 + 1 // a torn element has halves that differ
	units, zeros := slices.Repeat([]int64{unit}, n), make([]int64, n)
	must(w.LockAll())
	r.inTurn("target", func(target int) {
		disp := w.at(target, 0)
		parallel(3, func(role int) {
			old := make([]int64, n)
			for range rounds {
				switch role {
				case 0:
					must(w.Accumulate(units, target, disp, rma.Sum))
					must(w.AccumulateLayout(units, rma.Contiguous(n/2), target, disp, rma.Vector(n/2, 1, 2), rma.Sum))
				case 1:
					got(w.FetchAndOp(unit, target, disp+1, rma.Sum))
					must(w.Accumulate(units[:1], target, disp+n-1, rma.Sum))
				case 2:
					must(w.GetAccumulate(old, zeros, target, disp, rma.Max))
				}
				must(w.Flush(target))
				expect(!slices.ContainsFunc(old, func(x int64) bool { return x%unit != 0 }), "no element is torn")
			}
		})
	})
	must(w.UnlockAll())
	r.barrier()
	same(w.mem, fill(n, func(i int) int64 {
		if i%2 == 0 || i == 1 || i == n-1 {
			return unit * int64(2*rounds*r.n)
		}
		return unit * int64(rounds*r.n)
	}), "the sums")
	w.free()
}

// accumulateOrder checks that a short update does not overtake a long one from the same origin.
func accumulateOrder(r *rig, f flavor) {
	n := r.large() / 8
	w := expose[int64](r, f, n)
	target, disp := r.next(), w.at(r.next(), 0)
	must(w.LockAll())
	for round := range int64(r.scale(2, 5)) {
		must(w.Accumulate(slices.Repeat([]int64{round}, n), target, disp, rma.Replace))
		must(w.Accumulate([]int64{10}, target, disp+n-1, rma.Sum))
		must(w.AccumulateLayout([]int64{3, 3}, rma.Contiguous(2), target, disp, rma.Vector(2, 1, n-1), rma.Prod))
		before := make([]int64, n)
		must(w.GetAccumulate(before, nil, target, disp, rma.NoOp))
		equal(got(w.CompareAndSwap(3*round+30, -1, target, disp+n-1)), 3*round+30, "the element after three updates")
		equal(got(w.FetchAndOp(0, target, disp+n-1, rma.NoOp)), -1, "the element after the swap")
		must(w.Flush(target))
		equal(before[n-1], 3*round+30, "the element as read before the swap")
	}
	must(w.UnlockAll())
	w.free()
}

// peek reads a word that another rank may be writing.
//
//go:norace
//go:noinline
func peek(word *int32) int32 { return *word }

// busyTarget has all other ranks finish epochs and take a mutex at a rank that makes no call.
func busyTarget(r *rig, f flavor) {
	w := expose[int32](r, f, r.n+1)
	g := got(mutex.Create(r.c, 1))
	r.inTurn("target", func(target int) {
		if r.me == target {
			for origin := range r.n {
				for origin != target && peek(&w.mem[origin]) == 0 {
					runtime.KeepAlive(mix(origin))
				}
			}
			return
		}
		m := got(g.Mutex(target, 0))
		must(m.Lock(forever))
		must(w.Lock(target))
		must(w.PutValue(got(w.GetValue(target, w.at(target, r.n)))+1, target, w.at(target, r.n)))
		must(w.Unlock(target))
		must(m.Unlock())
		must(w.LockShared(target))
		must(w.Accumulate([]int32{1}, target, w.at(target, r.me), rma.Sum))
		must(w.Unlock(target))
	})
	equal(int(w.mem[r.n]), r.n-1, "the count of visitors")
	must(g.Free())
	w.free()
}
