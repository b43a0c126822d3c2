package memory

import (
	"errors"
	"flag"
	"slices"
	"sync"
	"testing"

	"pgregory.net/rapid"

	"github.com/onesided/onesided/internal/sys/debug"
	"github.com/onesided/onesided/internal/transport"
	"github.com/onesided/onesided/rma"
)

// ledger hands out Go memory, and knows what is out.
type ledger struct {
	transport.Mapper
	out map[*byte]bool
}

func (l *ledger) Allocate(n int) ([]byte, error) {
	mem := make([]byte, n)
	l.out[&mem[0]] = true
	return mem, nil
}

func (l *ledger) Release(mem []byte)                       { delete(l.out, &mem[0]) }
func (*ledger) Export([]byte) (transport.Location, func()) { return transport.Location{}, func() {} }
func (*ledger) Stripes([]byte) ([]byte, uint64)            { return nil, 0 }

func newHeap() (*Heap, *ledger) {
	l := &ledger{out: map[*byte]bool{}}
	return NewHeap(l, 0, new(debug.Order), nil), l
}

func TestFreeTakesOnlyTheProgramsOwnAndWaitsForWindows(t *testing.T) {
	h, l := newHeap()
	mem, _ := h.Alloc(100)
	exposed := h.Expose(mem[99:])
	window, _ := h.Allocate(100)
	for name, mem := range map[string][]byte{"a part": mem[1:], "a window's": window.Mem, "Go's": make([]byte, 1)} {
		if err := h.Free(mem); !errors.Is(err, rma.ErrArg) {
			t.Errorf("%s: %v", name, err)
		}
	}
	if first, second := h.Free(mem), h.Free(mem); first != nil || !errors.Is(second, rma.ErrArg) || len(l.out) != 2 {
		t.Errorf("freeing twice: %v, then %v; %d blocks are out", first, second, len(l.out))
	}
	if exposed.Close(); len(l.out) != 1 {
		t.Errorf("%d blocks are out after the window has gone", len(l.out))
	}
}

func TestABlockLastsAsLongAsItsLastSegment(t *testing.T) {
	h, l := newHeap()
	first, _ := h.Allocate(100)
	second := h.Expose(first.Mem[10:20])
	if first.Close(); len(l.out) != 1 {
		t.Error("the block went with the first segment")
	}
	if second.Close(); len(l.out) != 0 {
		t.Error("the block outlived the second segment")
	}
}

// Two views of one memory, at any offsets, contend for each byte that both lock.
func TestStripesFollowTheMemory(t *testing.T) {
	if err := flag.Set("rapid.seed", "1"); err != nil {
		t.Fatal(err)
	}
	h, _ := newHeap()
	mem := make([]byte, 2*stripeCount*stripeBlock)
	rapid.Check(t, func(t *rapid.T) {
		start := rapid.IntRange(0, len(mem)-1).Draw(t, "start")
		n := rapid.IntRange(1, len(mem)-start).Draw(t, "n")
		at := rapid.IntRange(start, start+n-1).Draw(t, "at")
		skip := rapid.IntRange(0, at).Draw(t, "skip")
		one, other := h.Stripes(mem), h.Stripes(mem[skip:])
		if one.Lock(start, n); other.TryLock(uintptr(at-skip), 1) != nil {
			t.Fatal("a locked byte is free in the other view")
		}
		one.Unlock(start, n)
		one.Drain(len(mem))
	})
}

func TestAStripeIsTakenFromADeadHolder(t *testing.T) {
	table := new(stripeTable)
	h := NewHeap(nil, 0, new(debug.Order), func(rank int) bool { return rank == 4 })
	table.blocks[0].holder.Store(littleEndian(5))
	s := Stripes{table: table, holder: h.holder, heap: h}
	if s.Lock(0, 8); table.blocks[0].holder.Load() != h.holder {
		t.Error("the stripe names another holder")
	}
}

func TestElementsExcludeEachOtherAndLongCallsWhileAStripeSplits(t *testing.T) {
	const workers, rounds, apart = 3, 20_000, 256
	table, counters := new(stripeTable), make([]int, workers)
	var all sync.WaitGroup
	for me := range workers {
		h := NewHeap(nil, me, new(debug.Order), func(int) bool { return false })
		s := Stripes{table: table, reach: stripeBlock, holder: h.holder, heap: h}
		all.Go(func() {
			for i := range rounds * workers {
				var stripe *Stripe
				if at := uintptr(i % workers * apart); i%100 != 0 {
					if stripe = s.TryLock(at, 8); stripe == nil {
						stripe = s.LockElement(at, 8)
					}
				}
				if stripe != nil {
					counters[i%workers]++
					stripe.Unlock()
					continue
				}
				s.Lock(0, stripeBlock)
				counters[i%workers]++
				table.blocks[0].holder.Store(split) // as conflicts would, in time
			}
		})
	}
	if all.Wait(); slices.Min(counters) != workers*rounds {
		t.Errorf("counters %v, want %d", counters, workers*rounds)
	}
}

func TestElementsOfASplitStripeDoNotContend(t *testing.T) {
	h := NewHeap(nil, 0, new(debug.Order), func(int) bool { return false })
	s := Stripes{table: new(stripeTable), reach: stripeBlock, holder: h.holder, heap: h}
	s.table.blocks[0].holder.Store(split)
	for at := uintptr(0); at < stripeBlock; at += stripeSize {
		if s.TryLock(at, 8) != nil || s.LockElement(at, 8) == nil { // it would wait for ever for a stripe that is taken
			t.Fatalf("the element at %d has no fine stripe", at)
		}
	}
}
