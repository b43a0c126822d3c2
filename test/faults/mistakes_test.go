//go:build linux

package faults

import (
	"cmp"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/onesided/onesided/comm"
	"github.com/onesided/onesided/mutex"
	"github.com/onesided/onesided/rma"
	"github.com/onesided/onesided/window"
)

var errInput = errors.New("no input file")

var mistakes = map[string]program{
	"error-before-Free": {ranks: 3, fails: true, prints: "rank 1: no input file", body: func(c *comm.Comm) error {
		return failAfter(c, must(window.Allocate[int64](c, 1)).Free, func() error { return errInput })
	}},
	"error-before-Close": {ranks: 3, fails: true, prints: "rank 1: no input file", body: func(c *comm.Comm) error {
		return failAfter(c, must(window.Allocate[int64](c, 1)).Close, func() error { return errInput })
	}},
	"panic-before-Free": {ranks: 3, fails: true, prints: "panic: no input file", body: func(c *comm.Comm) error {
		return failAfter(c, must(mutex.Create(c, 1)).Free, func() error { panic(errInput) })
	}},
	"panic-before-the-world-closes": {ranks: 3, fails: true, prints: "panic: no input file", body: func(c *comm.Comm) error {
		return failAfter(c, c.Close, func() error { panic(errInput) })
	}},
	"error-while-holding":            {ranks: 3, fails: true, prints: "rank 1: no input file", body: failWhileHolding},
	"calls-that-need-a-closed-rank":  {ranks: 4, body: needAClosedRank},
	"epochs-that-need-a-closed-rank": {ranks: 3, body: needAClosedWindow},
	"one-of-several-sources-is-done": {ranks: 3, body: pollSeveral},
	"a-closed-rank-still-serves":     {ranks: 2, body: useAClosedRank},
	"collectives-that-differ":        {ranks: 5, body: differ},
	"the-last-collective-differs": {ranks: 2, fails: true, prints: "comm.Close: rank", body: func(c *comm.Comm) error {
		return comm.Bcast(c, []byte{0}, c.Rank())
	}},
	"a-slow-rank-does-not-differ": {ranks: 5, body: beSlow},
}

func failAfter(c *comm.Comm, deferred, fail func() error) error {
	defer deferred() //nolint:errcheck // as programs do
	if c.Rank() == 1 {
		return fail()
	}
	return c.Barrier()
}

func failWhileHolding(c *comm.Comm) error {
	g := must(mutex.Create(c, 1))
	defer g.Free() //nolint:errcheck // as programs do
	m := must(g.Mutex(0, 0))
	if c.Rank() == 1 {
		check(m.Lock(forever), c.Barrier())
		return errInput
	}
	check(c.Barrier())
	return m.Lock(forever)
}

func needAClosedRank(world *comm.Comm) error {
	const closer = 2
	one, long := make([]int64, 1), make([]int64, 1<<16)
	calls := []func(c *comm.Comm) error{
		(*comm.Comm).Barrier,
		func(c *comm.Comm) error { return comm.Bcast(c, one, closer) },
		func(c *comm.Comm) error { return comm.Allreduce(c, long, long, rma.Sum) },
		func(c *comm.Comm) error { return errOf(c.Dup()) },
		func(c *comm.Comm) error { return errOf(window.Allocate[byte](c, 1)) },
		func(c *comm.Comm) error { return errOf(c.Agree(true)) },
		func(c *comm.Comm) error { return errOf(c.Shrink()) },
		func(c *comm.Comm) error { return errOf(comm.Recv(c, one, closer, 0)) },
		func(c *comm.Comm) error { return errOf(comm.Probe[int64](c, closer, 0)) },
		func(c *comm.Comm) error { return comm.Send(c, long, closer, 0) },
		func(c *comm.Comm) error { return must(comm.Irecv(c, one, closer, 0)).Wait(forever) },
		func(c *comm.Comm) error {
			return errOf(rma.WaitAny(forever, must(comm.Irecv(c, one, closer, 0)).Request, must(comm.Irecv(c, one, closer, 1)).Request))
		},
		func(c *comm.Comm) (err error) {
			for ; err == nil; time.Sleep(time.Millisecond) {
				_, _, err = comm.Iprobe[int64](c, closer, 0)
			}
			return err
		},
		func(c *comm.Comm) error {
			unneeded := must(comm.Irecv(c, one, closer, 1))
			for r := must(comm.Irecv(c, one, closer, 0)); ; time.Sleep(time.Millisecond) {
				if done, err := r.Test(); done {
					expect(unneeded.Cancel(), "a receive that nobody waited for could not be cancelled")
					return err
				}
			}
		},
	}
	for _, call := range calls {
		c := must(world.Dup())
		if c.Rank() != closer {
			is(call(c), rma.ErrClosed, "rank 2", "Close")
		} else {
			check(c.Close())
		}
		check(world.Barrier())
	}
	return nil
}

func needAClosedWindow(c *comm.Comm) error {
	calls := []func(w *window.Window[int64]) error{
		func(w *window.Window[int64]) error { return w.Fence() },
		func(w *window.Window[int64]) error { check(w.Post([]int{0})); return w.Wait() },
		func(w *window.Window[int64]) error {
			check(w.Start([]int{0}))
			return errors.Join(w.PutValue(1, 0, 0), w.Complete())
		},
	}
	for _, call := range calls {
		w := must(window.Allocate[int64](c, 1))
		if c.Rank() == 0 {
			check(w.Free())
		} else {
			is(call(w), rma.ErrClosed, "rank 0", "Free")
		}
		check(w.Close(), c.Barrier())
	}
	return nil
}

func pollSeveral(c *comm.Comm) (err error) {
	for tag := 0; tag < 2 && c.Rank() == 2; tag++ {
		time.Sleep(time.Second)
		check(comm.Send(c, []byte{1}, 0, tag))
	}
	if c.Rank() != 0 {
		return nil
	}
	idle, busy := must(comm.Irecv(c, []byte{0}, 1, 0)), must(comm.Irecv(c, []byte{0}, 2, 0))
	expect(must(rma.WaitAny(forever, idle.Request, busy.Request)) == 1 && idle.Cancel(), "the wrong receive has ended")
	for found, i := false, 0; !found && err == nil; i++ {
		time.Sleep(time.Millisecond)
		_, found, err = comm.Iprobe[byte](c, 1+i%2, 1)
	}
	return err
}

// Close ends the epoch, and the data that was sent before it arrives.
func useAClosedRank(c *comm.Comm) error {
	w, g := must(window.Allocate[int64](c, 2)), must(mutex.Create(c, 1))
	if c.Rank() == 0 {
		w.Local()[1] = 7
		check(w.Lock(1), w.PutValue(5, 1, 0), w.Flush(1), comm.Send(c, []int64{3}, 1, 0), w.Close(), g.Close())
		is(w.Lock(1), rma.ErrClosed)
		is(w.Free(), rma.ErrClosed)
		return errors.Join(w.Close(), c.Barrier())
	}
	got, m := make([]int64, 3), must(g.Mutex(0, 0))
	check(c.Barrier(), errOf(comm.Recv(c, got[:1], 0, 0)), m.Lock(forever), m.Unlock())
	check(w.Lock(0), w.Get(got[1:2], 0, 1), w.Unlock(0), w.Lock(1), w.Get(got[2:], 1, 0), w.Unlock(1))
	expect(slices.Equal(got, []int64{3, 7, 5}), "got %v", got)
	return errors.Join(w.Free(), g.Free(), w.Close(), g.Close())
}

// In each round one rank makes another call than the rest. Some rank must say so, and none may get wrong data.
func differ(world *comm.Comm) error {
	size := world.Size()
	buf := func(n int) []int64 { return make([]int64, n) }
	calls := []func(c *comm.Comm) error{
		(*comm.Comm).Barrier,
		func(c *comm.Comm) error { return comm.Bcast(c, buf(1), 0) },
		func(c *comm.Comm) error { return comm.Bcast(c, buf(1), 3) },
		func(c *comm.Comm) error { return comm.Bcast(c, buf(1<<14), 1) },
		func(c *comm.Comm) error { return comm.Reduce(c, buf(1), buf(1), rma.Sum, 0) },
		func(c *comm.Comm) error { return comm.Reduce(c, buf(1), buf(1), rma.Sum, 2) },
		func(c *comm.Comm) error { return comm.Allreduce(c, buf(1), buf(1), rma.Sum) },
		func(c *comm.Comm) error { return comm.Allreduce(c, buf(1), buf(1), rma.Max) },
		func(c *comm.Comm) error { return comm.Allreduce(c, buf(1<<14), buf(1<<14), rma.Sum) },
		func(c *comm.Comm) error { return comm.Allreduce(c, []float64{0}, []float64{0}, rma.Sum) },
		func(c *comm.Comm) error { return comm.Gather(c, buf(size), buf(1), 4) },
		func(c *comm.Comm) error { return comm.Scan(c, buf(1), buf(1), rma.Sum) },
		func(c *comm.Comm) error { return errOf(c.Dup()) },
		func(c *comm.Comm) error { is(comm.Bcast(c, buf(1), size), rma.ErrRank); return nil },
	}
	var rounds sync.WaitGroup
	for round := range len(calls) * len(calls) {
		usual, odd := round/len(calls), round%len(calls)
		if c := must(world.Dup()); usual != odd {
			rounds.Go(func() {
				call := calls[usual]
				if c.Rank() == round%size {
					call = calls[odd]
				}
				err := call(c)
				for i := range int64(2) {
					v := []int64{(100 + i) * int64(1-min(c.Rank(), 1))}
					later := comm.Bcast(c, v, 0)
					expect(later != nil || v[0] == 100+i, "calls %d and %d: a later Bcast gave %d", usual, odd, v[0])
					err = cmp.Or(err, later, c.Barrier())
				}
				expect(err == nil || errors.Is(err, rma.ErrMismatch), "calls %d and %d: %v", usual, odd, err)
				expect(!must(c.Agree(err == nil)), "calls %d and %d: no rank has an error", usual, odd)
			})
		}
	}
	rounds.Wait()
	return nil
}

func beSlow(c *comm.Comm) error {
	for slow := range c.Size() {
		for root := range 2 {
			if c.Rank() == slow {
				time.Sleep(450 * time.Millisecond) // so that the others probe
			}
			v := make([]int64, 1+root<<14)
			check(comm.Reduce(c, v, v, rma.Sum, root), comm.Bcast(c, v, slow), comm.Scan(c, v, v, rma.Max), c.Barrier())
		}
	}
	return nil
}
