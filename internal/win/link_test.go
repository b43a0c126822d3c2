package win_test

import (
	"context"
	"errors"
	"slices"
	"testing"

	"github.com/onesided/onesided/comm"
	"github.com/onesided/onesided/internal/win"
	"github.com/onesided/onesided/rma"
	"github.com/onesided/onesided/window"
)

func TestAShortEpochIsOneRoundTrip(t *testing.T) {
	ranks(t, "tcp", 2, func(world *comm.Comm) {
		w := got(window.Allocate[int64](world, 64))
		if world.Rank() == 0 {
			l, dst := inside(w).SteadyLink(1), make([]int64, 2)
			must(errors.Join(w.Lock(1), w.Unlock(1))) // an empty one is none
			must(w.Lock(1))
			for disp := range 64 {
				must(w.PutValue(1, 1, disp))
			}
			must(errors.Join(w.GetAccumulate(dst, dst, 1, 0, rma.NoOp), w.Unlock(1)))
			if messages, asked := l.Sent(); messages != 1 || asked != 1 || dst[1] != 1 {
				t.Errorf("%d messages and %d replies, with the result %v", messages, asked, dst)
			}
		}
		must(w.Free())
	})
}

func TestAdjacentPutsAreOneRecord(t *testing.T) {
	ranks(t, "tcp", 2, func(world *comm.Comm) {
		w := got(window.Allocate[int32](world, 12))
		must(w.LockAll())
		if world.Rank() == 0 {
			l := inside(w).SteadyLink(1)
			must(w.Put([]int32{1, 2}, 1, 0))
			must(w.Put([]int32{3, 4}, 1, 2))
			before := l.BatchSize()
			must(w.Put([]int32{5, 6}, 1, 4))
			if grown := l.BatchSize() - before; grown != 8 {
				t.Errorf("8 bytes that follow on took %d", grown)
			}
			// Padding and a gap each begin a new record.
			must(errors.Join(w.PutValue(7, 1, 6), w.PutValue(8, 1, 7), w.Put([]int32{9, 10}, 1, 9)))
		}
		must(errors.Join(w.UnlockAll(), world.Barrier()))
		if want := []int32{1, 2, 3, 4, 5, 6, 7, 8, 0, 9, 10, 0}; world.Rank() == 1 && !slices.Equal(w.Local(), want) {
			t.Errorf("the window holds %v", w.Local())
		}
		must(w.Free())
	})
}

func TestTheBackstopSendsABatchThatNobodyFlushes(t *testing.T) {
	ranks(t, "tcp", 2, func(world *comm.Comm) {
		w := got(window.Allocate[int64](world, 1))
		must(w.LockAll())
		if world.Rank() == 0 {
			must(w.Accumulate([]int64{7}, 1, 0, rma.Replace))
		} else {
			until(func() bool { return got(w.FetchAndOp(0, 1, 0, rma.NoOp)) == 7 })
		}
		must(errors.Join(world.Barrier(), w.UnlockAll(), w.Free()))
	})
}

func TestUnansweredReadsAreBounded(t *testing.T) {
	ranks(t, "tcp", 2, func(world *comm.Comm) {
		const n = 20 * win.MostAsked
		w, peer := got(window.Allocate[int32](world, n)), 1-world.Rank()
		for i := range w.Local() {
			w.Local()[i] = int32(i)
		}
		must(errors.Join(world.Barrier(), w.LockAll()))
		l, dst := inside(w).SteadyLink(peer), make([]int32, n)
		var requests []*rma.Request
		for i := range dst {
			requests = append(requests, got(w.RGet(dst[i:i+1], peer, i)))
			if open := l.Unanswered(); open > win.MostAsked {
				t.Errorf("%d messages await a reply", open)
			}
		}
		must(rma.WaitAll(context.Background(), requests...))
		if !slices.Equal(dst, w.Local()) {
			t.Errorf("the reads gave %v", dst)
		}
		must(errors.Join(w.UnlockAll(), w.Free()))
	})
}

func TestHugeElementsMoveButDoNotAccumulate(t *testing.T) {
	type slab [win.MaxElement + 1]byte
	onEachTransport(t, 2, func(t *testing.T, world *comm.Comm) {
		w, mem, peer := got(window.CreateDynamic[slab](world)), make([]slab, 3), 1-world.Rank()
		disp := got(w.Attach(mem)) // the same on both ranks
		src, dst, odd := []slab{{1, win.MaxElement: 2}, {3, win.MaxElement: 4}}, make([]slab, 2), rma.Vector(2, 1, 2)
		must(errors.Join(world.Barrier(), w.LockAll()))
		must(errors.Join(w.PutLayout(src, rma.Contiguous(2), peer, disp, odd), w.Flush(peer)))
		must(errors.Join(w.GetLayout(dst, rma.Contiguous(2), peer, disp, odd), w.Flush(peer)))
		if !slices.Equal(dst, src) || got(w.GetValue(peer, disp+1)) != (slab{}) {
			t.Error("the elements did not come back as they were put")
		}
		if err := w.Accumulate(src, peer, disp, rma.Replace); !errors.Is(err, rma.ErrUnsupported) {
			t.Errorf("Accumulate: %v", err)
		}
		if err := errors.Join(w.PutLayout(src, rma.Contiguous(2), peer, disp+1, odd), w.Flush(peer)); !errors.Is(err, rma.ErrRange) {
			t.Errorf("a put past the end: %v", err)
		}
		if must(errors.Join(w.UnlockAll(), w.Free())); mem[1] != (slab{}) {
			t.Error("a refused put changed memory")
		}
	})
}

func TestDisplacementsAreReusedOnlyWhenTheyRunOut(t *testing.T) {
	ranks(t, "shm", 1, func(world *comm.Comm) {
		w, mem := got(window.CreateDynamic[int32](world)), make([]int32, 3)
		inside(w).SetLastDisp(3*win.CacheLine + 1)
		disps := []int{got(w.Attach(mem[:1:1])), got(w.Attach(mem[1:2:2]))}
		for range 2 {
			must(w.Detach(mem[1:2]))
			disps = append(disps, got(w.Attach(mem[1:2:2])))
		}
		disps = append(disps, got(w.Attach(mem[2:])))
		if want := []int{64, 128, 192, 128, 192}; !slices.Equal(disps, want) {
			t.Errorf("the displacements are %v, want %v", disps, want)
		}
		if _, err := w.Attach(make([]int32, 1)); !errors.Is(err, rma.ErrNoMemory) {
			t.Errorf("with none left: %v", err)
		}
		must(w.Free())
	})
}
