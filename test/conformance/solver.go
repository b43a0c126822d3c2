package conformance

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/onesided/onesided/comm"
	"github.com/onesided/onesided/rma"
)

// solverCases are those of the calls that a whole program needs around its one-sided ones.
var solverCases = []entry{
	{"comm/cart", cartesian},
	{"comm/subset", subsets},
	{"comm/subset/revoked", revokedSubsets},
	{"collectives/non-blocking/run-ahead", mixedCollectives},
	{"collectives/values", valueCollectives},
	{"collectives/into", intoCollectives},
	{"collectives/non-blocking", func(r *rig) {
		for seed := range r.scale(3, 12) {
			overlap(r, fill(12, func(i int) int { return int(mix(int(r.Seed), seed, i) >> 40) }))
		}
	}},
	{"collectives/non-blocking/deadline", collectiveDeadline},
	{"collectives/non-blocking/bad-input", badNonBlocking},
	{"messages/layouts", messageLayouts},
	{"messages/recv-new", receiveNew},
	{"messages/wait-some", waitSome},
}

func cartesian(r *rig) {
	dims := make([]int, 2)
	must(comm.Dims(r.n, dims))
	grid := got(comm.NewCart(r.c, dims, []bool{true, false}))
	at := grid.Coords(r.me)
	same(at, []int{r.me / dims[1], r.me % dims[1]}, "the coordinates")
	equal(grid.RankAt(at[0]-3*dims[0], at[1]), r.me, "the rank round the periodic dimension")
	equal(grid.RankAt(0, dims[1]), comm.ProcNull, "the rank beyond the edge")
	for dim := range 2 {
		from, to := grid.Shift(dim, 1)
		theirs := []int32{-1, -1}
		got(comm.Sendrecv(grid.Comm, []int32{int32(at[0]), int32(at[1])}, to, 0, theirs, from, 0))
		equal(int(theirs[dim]), []int{(at[0] + dims[0] - 1) % dims[0], at[1] - 1}[dim], "the neighbour's coordinate")
	}
	row := got(grid.Sub([]bool{false, true}))
	same(row.Dims(), dims[1:], "a row's dimensions")
	equal(row.Rank(), at[1], "the rank in the row")
	equal(int(got(comm.BcastValue(row.Comm, int32(r.me), 0))), at[0]*dims[1], "the row's first rank")
	small := got(comm.NewCart(r.c, []int{1}, nil))
	equal(small == nil, r.me > 0, "that the rank is beyond a grid of one")
	calls{
		"too large": errOf(comm.NewCart(r.c, []int{r.n + 1}, nil)),
		"a zero":    errOf(comm.NewCart(r.c, []int{r.me}, nil)),
		"periodic":  errOf(comm.NewCart(r.c, dims, []bool{true})),
		"keep":      errOf(grid.Sub(nil)),
		"Dims":      comm.Dims(7, []int{2, 0}),
	}.refused(rma.ErrArg)
	if r.n > 1 {
		calls{"grids that differ": errOf(comm.NewCart(r.c, []int{r.n}, []bool{r.me == 0}))}.refused(rma.ErrMismatch)
	}
	must(errors.Join(small.Close(), row.Close(), grid.Close()))
}

func subsets(r *rig) {
	anything := got(comm.Irecv(r.c, make([]byte, 99), comm.AnySource, comm.AnyTag))
	for round := range 6 {
		ranks := slices.DeleteFunc(r.ranks(), func(rank int) bool { return mix(round, rank)%3 == 0 })
		if slices.Reverse(ranks); !slices.Contains(ranks, r.me) {
			continue
		}
		r.on(got(r.c.Subset(ranks)), func(sub *rig) {
			same(everyone(sub, int32(r.me)), fill(len(ranks), func(i int) int32 { return int32(ranks[i]) }), "the members")
		})
	}
	expect(anything.Cancel(), "no receive of the program's has had a message")
	expect(got(r.c.Subset(nil)) == nil, "a rank that is not listed gets nil")
	calls{"twice": errOf(r.c.Subset([]int{r.me, r.me}))}.refused(rma.ErrArg)
	calls{"beyond": errOf(r.c.Subset([]int{r.me, r.n}))}.refused(rma.ErrRank)
	if r.me < 2 && r.n > 1 {
		calls{"orders that differ": errOf(r.c.Subset([]int{r.me, 1 - r.me}))}.refused(rma.ErrMismatch)
	}
	r.barrier()
}

func valueCollectives(r *rig) {
	n := float64(r.n)
	equal(got(comm.AllreduceValue(r.c, [2]float64{1, float64(r.me)}, rma.Sum)), [2]float64{n, n * (n - 1) / 2}, "the sum")
	equal(got(comm.BcastValue(r.c, int32(r.me), r.n-1)), int32(r.n-1), "the root's value")
	equal(got(comm.AllreduceValue(r.c, rma.Loc64[float64]{Value: 1, Index: 1<<40 - int64(r.me)}, rma.MaxLoc)).Index, 1<<40-int64(r.n-1), "the index")
	for _, unit := range []int{1, 9001} {
		starts := []int{0}
		for rank := range r.n {
			starts = append(starts, starts[rank]+(rank+1)%3*unit)
		}
		src := words(starts[r.n], r.me)
		dst := src[:starts[r.me+1]-starts[r.me]]
		must(comm.ReduceScatter(r.c, dst, src, rma.Sum))
		same(dst, sumOf(len(src), r.n)[starts[r.me]:starts[r.me+1]], "ReduceScatter")
	}
	calls{"a short src": comm.ReduceScatter(r.c, words(2), words(1), rma.Sum)}.refused(rma.ErrRange)
}

func intoCollectives(r *rig) {
	for _, unit := range []int{1, 9001} {
		part := func(from, to int) []uint64 { return words((from+2*to)%3*unit, from, to) }
		disps := fill(r.n, func(rank int) int { return (r.n - 1 - rank) * (2*unit + 1) })
		spread := func(of func(rank int) []uint64) (buf []uint64, counts []int) {
			buf = make([]uint64, r.n*(2*unit+1))
			return buf, fill(r.n, func(rank int) int { return copy(buf[disps[rank]:], of(rank)) })
		}
		out, outCounts := spread(func(to int) []uint64 { return part(r.me, to) })
		in, inCounts := spread(func(from int) []uint64 { return part(from, r.me) })
		dst := make([]uint64, len(in))
		must(comm.AlltoallvInto(r.c, dst, inCounts, disps, out, outCounts, disps))
		same(dst, in, "AlltoallvInto")
		r.inTurn("root", func(root int) {
			clear(dst)
			must(comm.GathervInto(r.c, dst, inCounts, disps, part(r.me, root), root))
			if r.me == root {
				same(dst, in, "GathervInto")
			}
			mine := make([]uint64, len(part(root, r.me)))
			must(comm.ScattervInto(r.c, mine, out, outCounts, disps, root))
			same(mine, part(root, r.me), "ScattervInto")
		})
		whole := r.joined(func(from int) []uint64 { return part(from, 0) })
		must(comm.AllgathervInto(r.c, dst, fill(r.n, func(from int) int { return len(part(from, 0)) }), nil, part(r.me, 0)))
		same(dst[:len(whole)], whole, "AllgathervInto")
	}
	ones := slices.Repeat([]int{1}, r.n)
	calls{"a short dst": comm.AllgathervInto(r.c, words(r.n-1), ones, nil, words(1))}.refused(rma.ErrRange)
	calls{"a wrong count": comm.AllgathervInto(r.c, words(r.n), ones, nil, words(2))}.refused(rma.ErrMismatch)
	if r.n > 1 {
		calls{"overlap": comm.AllgathervInto(r.c, words(r.n), ones, make([]int, r.n), words(1))}.refused(rma.ErrRange)
	}
}

// RunOverlap starts a non-blocking collective for each choice, which also picks its length and root, and what each rank
// does next. Then it checks all results.
func RunOverlap(c *comm.Comm, choices []int) error {
	return catch(func() { overlap(newRig(c, Options{}), choices) })
}

func overlap(r *rig, choices []int) {
	ctx, cancel := context.WithCancel(forever)
	defer cancel()
	var checks []func()
	for _, choice := range choices {
		n, root := []int{0, 1, 7, 200, 700, 9001}[choice/6%6], choice/36%r.n
		data, all := words(n, r.me), r.joined(func(to int) []uint64 { return words(n, r.me, to) })
		var req *rma.Request
		have, want := data, sumOf(n, r.n)
		switch choice % 6 {
		case 0:
			req, want = got(r.c.Ibarrier()), data
		case 1:
			req, want = got(comm.Ibcast(r.c, data, root)), words(n, root)
		case 2:
			if req = got(comm.Ireduce(r.c, data, data, rma.Sum, root)); r.me != root {
				want = words(n, r.me)
			}
		case 3:
			req = got(comm.Iallreduce(r.c, data, data, rma.Sum))
		case 4:
			req, have, want = got(comm.Iallgather(r.c, all, all[:copy(all, data)])), all, r.joined(func(rank int) []uint64 { return words(n, rank) })
		case 5:
			req, have, want = got(comm.Ialltoall(r.c, all, all)), all, r.joined(func(from int) []uint64 { return words(n, from, r.me) })
		}
		checks = append(checks, func() {
			must(req.Wait(forever))
			same(have, want, fmt.Sprint("the result of choice ", choice))
		})
		switch mix(choice, r.me) % 8 {
		case 0:
			must(req.Wait(forever))
		case 1:
			must(req.Wait(ctx))
		case 2:
			until(func() bool { return got(req.Test()) })
		case 3:
			<-req.Done()
		}
		if choice%7 == 0 {
			equal(r.total(1), r.n, "a blocking sum in between")
		}
	}
	for _, check := range slices.Backward(checks) {
		check()
	}
}

// collectiveDeadline has rank 0 give up its wait. The collective then ends while that rank makes no call.
func collectiveDeadline(r *rig) {
	for _, n := range []int{1, r.large()} {
		sum := make([]uint64, n)
		if r.me > 0 {
			r.await(0)
			finish(comm.Iallreduce(r.c, sum, words(n, r.me), rma.Sum))
			r.signal(0)
			continue
		}
		req := got(comm.Iallreduce(r.c, sum, words(n, 0), rma.Sum))
		if ctx, cancel := context.WithTimeout(forever, time.Duration(n)); r.n > 1 {
			calls{"Wait": req.Wait(ctx)}.refused(context.DeadlineExceeded)
			cancel()
		} else {
			cancel()
		}
		for _, call := range []func(int){r.signal, r.await} {
			for rank := 1; rank < r.n; rank++ {
				call(rank)
			}
		}
		must(req.Wait(forever))
		same(sum, sumOf(n, r.n), "the sum")
	}
}

func badNonBlocking(r *rig) {
	calls{"a root": errOf(comm.Ibcast(r.c, words(1), r.n))}.refused(rma.ErrRank)
	calls{"an operator": errOf(comm.Iallreduce(r.c, words(1), words(1), rma.Replace))}.refused(rma.ErrArg)
	calls{"a type": errOf(comm.Ibcast(r.c, []string{""}, 0))}.refused(rma.ErrType)
	calls{"a short dst": got(comm.Iallreduce(r.c, words(min(r.me, 1)), words(1), rma.Sum)).Wait(forever)}.refused(rma.ErrRange)
	finish(r.c.Ibarrier())
	dup := got(r.c.Dup())
	if r.me == 0 && r.n > 1 {
		req := got(dup.Ibarrier())
		must(dup.Close())
		calls{"Wait after Close": req.Wait(forever)}.refused(rma.ErrClosed)
	}
	if r.barrier(); r.me > 0 || r.n == 1 {
		must(dup.Close())
	}
}

func messageLayouts(r *rig) {
	for _, n := range []int{0, 1, 100, r.large() / 4} {
		of, into := rma.Vector(n, 2, 3), rma.Vector(2*n+1, 1, 2) // one more than comes
		src, theirs, want := words(3*n, r.me), words(3*n, r.prev()), make([]uint64, 4*n+1)
		for i := range 2 * n {
			want[2*i] = theirs[i/2*3+i%2]
		}
		check := func(what string, exchange func(buf []uint64) comm.Status) {
			buf := make([]uint64, len(want))
			equal(exchange(buf).Count, 2*n, what+"'s count")
			same(buf, want, what)
		}
		check("SendrecvLayout", func(buf []uint64) comm.Status {
			return got(comm.SendrecvLayout(r.c, src, of, r.next(), 0, buf, into, r.prev(), 0))
		})
		check("IrecvLayout", func(buf []uint64) comm.Status {
			receive := got(comm.IrecvLayout(r.c, buf, into, r.prev(), 0))
			must(errors.Join(comm.SendLayout(r.c, src, of, r.next(), 0), receive.Wait(forever)))
			return receive.Status()
		})
		check("RecvLayout", func(buf []uint64) comm.Status {
			defer finish(comm.IsendLayout(r.c, src, of, r.next(), 0))
			return got(comm.RecvLayout(r.c, buf, into, r.prev(), 0))
		})
	}
	calls{
		"beyond the slice": comm.SendLayout(r.c, words(3), rma.Vector(2, 1, 3), r.me, 0),
		"before it":        comm.SendLayout(r.c, words(3), rma.Vector(2, 1, -1), r.me, 0),
		"written twice":    errOf(comm.RecvLayout(r.c, words(3), rma.Vector(2, 1, 0), r.me, 0)),
	}.refused(rma.ErrRange)
}

func receiveNew(r *rig) {
	const messages = 24
	length := func(tag int) int { return tag * tag * tag }
	sent := spawn(func() {
		for tag := range messages {
			must(comm.Send(r.c, words(length(tag), r.me), r.next(), tag))
		}
	})
	var seen [messages]atomic.Int32
	parallel(3, func(int) {
		for range messages / 3 {
			data, status, err := comm.RecvNew[uint64](forever, r.c, comm.AnySource, comm.AnyTag)
			must(err)
			same(data, words(length(status.Tag), r.prev()), "the message")
			expect(seen[status.Tag].Add(1) == 1 && status.Count == len(data), "it comes once, with its count")
		}
	})
	sent()
	_, _, err := comm.RecvNew[uint64](cancelled(), r.c, r.prev(), 0)
	calls{"RecvNew": err}.refused(context.Canceled)
	r.barrier()
}

func waitSome(r *rig) {
	reqs := fill(4, func(tag int) *rma.Request { return got(comm.Irecv(r.c, words(1), r.me, tag)).Request })
	expect(!got(rma.TestAll(reqs...)), "TestAll is false before the sends")
	calls{"WaitSome": errOf(rma.WaitSome(cancelled(), reqs...))}.refused(context.Canceled)
	for _, tags := range [][]int{{1, 3}, {0, 2}} {
		for _, tag := range tags {
			must(errors.Join(comm.Send(r.c, words(1), r.me, tag), reqs[tag].Wait(forever)))
		}
		same(got(rma.WaitSome(forever, reqs...)), tags, "the complete requests")
		reqs[1], reqs[3] = nil, nil
	}
	expect(got(rma.TestAll(reqs...)) && got(rma.WaitSome(forever, nil, nil)) == nil, "all are complete")
}

// mixedCollectives lets a root run far ahead, on a communicator whose first message may find no connection.
func mixedCollectives(r *rig) {
	data := fill(r.scale(300, 3000), func(i int) []uint64 { return words(40, r.me, i) })
	reqs := fill(len(data)-1, func(i int) *rma.Request { return got(comm.Ibcast(r.c, data[i], 0)) })
	must(errors.Join(comm.Bcast(r.c, data[len(reqs)], 0), rma.WaitAll(forever, reqs...)))
	for i := range data {
		same(data[i], words(40, 0, i), "the data")
	}
}

func revokedSubsets(r *rig) {
	for round := range r.scale(4, 30) {
		r.on(got(r.c.Dup()), func(dup *rig) {
			defer spawn(func() {
				if time.Sleep(time.Duration(round) * 5 * time.Microsecond); r.me == round%r.n {
					dup.c.Revoke()
				}
			})()
			if sub, err := dup.c.Subset(r.ranks()); err != nil {
				calls{"Subset": err}.refused(rma.ErrRevoked, rma.ErrClosed)
			} else {
				must(sub.Close())
			}
		})
	}
}
