//go:build ib

package ib

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"fmt"
	"slices"
	"sync"
	"testing"

	"pgregory.net/rapid"

	"github.com/onesided/onesided/ib/internal/verbs"
	"github.com/onesided/onesided/internal/sys/debug"
	"github.com/onesided/onesided/internal/transport"
	"github.com/onesided/onesided/internal/transport/transporttest"
)

var tunings = []string{
	"",
	"RMA_IB_QPS=3 RMA_IB_CHUNK=64K RMA_IB_ZERO_COPY=1K",
	"RMA_IB_INLINE=0 RMA_IB_CACHE=0 RMA_IB_MTU=1024",
}

func TestTransfersOfEverySize(t *testing.T) {
	const limit = 1 << 20
	for _, env := range tunings {
		t.Run(env, func(t *testing.T) {
			setenv(t, env)
			r := newRig(t, 2, limit+64)
			for i, n := range transporttest.Sizes(limit) {
				offset, src, dst := 1+i%60, pattern(uint64(i), n), make([]byte, n)
				before, after := r.mem[offset-1], r.mem[offset+n]
				r.put(t, src, offset)
				check(t, r.Get(dst, uint64(offset)), r.Flush())
				if !bytes.Equal(dst, src) || r.mem[offset-1] != before || r.mem[offset+n] != after {
					t.Fatalf("%d bytes at %d came back changed, or touched their neighbours", n, offset)
				}
			}
		})
	}
}

// TestRandomTransfers cuts the memory into ranges, so that no order between transfers matters.
func TestRandomTransfers(t *testing.T) {
	const size = 300 << 10
	for _, env := range tunings {
		t.Run(env, func(t *testing.T) {
			setenv(t, env)
			r := newRig(t, 2, size)
			rapid.Check(t, func(p *rapid.T) {
				local := pattern(rapid.Uint64().Draw(p, "seed"), size)
				wantLocal, wantRemote := slices.Clone(local), slices.Clone(r.mem)
				for here, there := 0, 0; max(here, there) < size/2; {
					var runs []transport.Run
					length := rapid.SampledFrom([]int{1, 8, 300, 5000, 20000}).Draw(p, "length")
					gap := rapid.IntRange(0, 3).Draw(p, "gaps")
					for range rapid.IntRange(1, min(700, size/4/length)).Draw(p, "runs") {
						runs = append(runs, transport.Run{Local: here, Len: length, Remote: uint64(there)})
						here, there = here+length+gap&1*3, there+length+gap&2*3
					}
					transfer, to, from := r.GetRuns, wantLocal, wantRemote
					isPut := rapid.Bool().Draw(p, "put")
					for _, run := range runs {
						a, b := to[run.Local:][:run.Len], from[run.Remote:][:run.Len]
						if isPut {
							transfer, a, b = r.PutRuns, b, a
						}
						copy(a, b)
					}
					check(t, transfer(local, runs))
					skip := rapid.IntRange(0, size/8).Draw(p, "skip")
					here, there = here+skip+1000, there+skip+1000
				}
				check(t, r.Flush())
				if !bytes.Equal(local, wantLocal) || !bytes.Equal(r.mem, wantRemote) {
					p.Fatal("the memory differs from the model")
				}
			})
		})
	}
}

func TestThreeWaysToPut(t *testing.T) {
	r := newRig(t, 2, 1<<20)
	for n, want := range map[int]map[string]int{
		8:       {"inline requests": 1, "zero-copy bytes": 0},
		8 << 10: {"inline requests": 0, "zero-copy bytes": 0, "bounced bytes": 8 << 10},
		1 << 20: {"inline requests": 0, "zero-copy bytes": 1 << 20, "bounced bytes": 0},
	} {
		r.wantCounts(t, want, func() { r.put(t, pattern(1, n), 0) })
	}
}

func TestThreeSizesOfMessage(t *testing.T) {
	r := newRig(t, 2, 8)
	for n, name := range map[int]string{0: "short", 1: "medium", maxMedium: "medium", maxMedium + 1: "long"} {
		r.wantCounts(t, map[string]int{name + " messages": 1}, func() { r.World[0].MustSend(1, transport.Header{}, make([]byte, n)) })
	}
}

func TestCreditsRideOnReplies(t *testing.T) {
	r := newRig(t, 2, 8)
	r.wantCounts(t, map[string]int{"credit messages": 0, "credit stalls": 0}, func() {
		for i := range 8 * creditCount {
			r.World[i%2].MustSend(1-i%2, transport.Header{}, nil)
			r.World[1-i%2].Next()
		}
	})
}

func TestCreditsAreMerged(t *testing.T) {
	const messages = 20 * creditCount
	r := newRig(t, 2, 8)
	n := r.count(func() {
		for range messages {
			r.World[1].MustSend(0, transport.Header{}, nil)
		}
	})["credit messages"]
	if n == 0 || n > messages/slotDebt {
		t.Errorf("%d messages were answered by %d credit messages", messages, n)
	}
}

func TestSmallPutsArePostedTogether(t *testing.T) {
	r := newRig(t, 2, 4096)
	src := pattern(1, 8)
	got := r.count(func() {
		for i := range uint64(64) {
			check(t, r.Put(src, 16*i)) // with gaps, or they would merge
		}
		check(t, r.Flush())
	})
	if got["post calls"] > 4 || got["work requests"] != 65 || got["signalled requests"] > 2 || got["round trips"] != 1 {
		t.Errorf("64 puts and a flush took %v", got)
	}
	r.wantCounts(t, map[string]int{"post calls": 0, "round trips": 0}, func() { check(t, r.Flush()) })
}

func TestGatherLists(t *testing.T) {
	const rows, row = 64, 1024
	r := newRig(t, 2, rows*row)
	src, runs := pattern(1, 2*rows*row), make([]transport.Run, rows)
	for i := range runs {
		runs[i] = transport.Run{Local: 2 * i * row, Len: row, Remote: uint64(i * row)}
	}
	gather := r.origin.device.MaxGather
	want := map[string]int{"zero-copy bytes": rows * row, "work requests": (rows+gather-1)/gather + 1, "post calls": 2}
	r.wantCounts(t, want, func() { check(t, r.PutRuns(src, runs), r.Flush()) })
}

func TestSplitAtTheLongestMessage(t *testing.T) {
	const size = 20 << 20
	r := newRig(t, 2, size)
	longest := r.origin.device.MaxMessage
	r.wantCounts(t, map[string]int{"work requests": (size+longest-1)/longest + 1}, func() { r.put(t, pattern(1, size), 0) })
}

func TestPutDoesNotOvertakeGet(t *testing.T) {
	r := newRig(t, 2, 1<<20)
	old, dst := pattern(1, len(r.mem)), make([]byte, len(r.mem))
	copy(r.mem, old)
	// Soft-RoCE would hide a missing fence, so look at the work itself.
	check(t, r.Get(dst[:8], 0), r.Put(pattern(2, 8), 0))
	if batch := r.origin.links[1].queuePairs[0].batch; len(batch) != 2 || batch[1].Flags&verbs.Fence == 0 {
		t.Errorf("the queued work is %+v", batch)
	}
	if check(t, r.Flush()); !bytes.Equal(dst[:8], old[:8]) {
		t.Error("the get saw the later put")
	}
}

func TestQueuesAreNeverOverrun(t *testing.T) {
	const goroutines, each = 4, 5 * maxDepth
	r := newRig(t, 2, goroutines*each*16)
	var all sync.WaitGroup
	for g := range goroutines {
		all.Go(func() {
			src, dst := pattern(uint64(g), each*8), make([]byte, each*8)
			for _, pass := range []struct {
				transfer func([]byte, uint64) error
				buffer   []byte
			}{{r.Put, src}, {r.Get, dst}} {
				for i := range each {
					_ = pass.transfer(pass.buffer[8*i:][:8], uint64(16*(g*each+i))) // Flush reports it too
				}
				if err := r.Flush(); err != nil {
					t.Error(err)
				}
			}
			if !bytes.Equal(dst, src) {
				t.Errorf("goroutine %d got other bytes than it put", g)
			}
		})
	}
	all.Wait()
}

func TestAtomicsFromAllRanks(t *testing.T) {
	const ranks, each = 3, 150
	setenv(t, "RMA_IB_QPS=2")
	r := newRig(t, ranks, 16)
	var tickets [2 * ranks][]uint64
	var all sync.WaitGroup
	for g := range tickets {
		remote := r.from(t, g/2) // rank 1 goes through its own device
		all.Go(func() {
			for guess := uint64(0); len(tickets[g]) < each; guess++ {
				var found uint64
				var err error
				if g%2 == 0 {
					guess, err = remote.FetchAdd(8, 1)
					found = guess
				} else {
					found, err = remote.CompareAndSwap(8, guess, guess+1)
				}
				if err != nil {
					t.Error(err)
					return
				}
				if found == guess {
					tickets[g] = append(tickets[g], found)
				} else {
					guess = found - 1
				}
			}
		})
	}
	all.Wait()
	for i, ticket := range slices.Sorted(slices.Values(slices.Concat(tickets[:]...))) {
		if ticket != uint64(i) {
			t.Fatalf("ticket %d is %d", i, ticket)
		}
	}
	if got := binary.NativeEndian.Uint64(r.mem[8:]); got != 2*ranks*each {
		t.Errorf("the word is %d", got)
	}
}

func TestPairsAreMadeOnFirstUse(t *testing.T) {
	setenv(t, "RMA_IB_QPS=2")
	r := newRig(t, 4, 8)
	for rank, links := range []uint64{2, 2, 1, 1} { // each has one to itself
		if got := r.World[rank].Transport.(*endpoint).counts.pairs.Load(); got != 2*links {
			t.Errorf("rank %d has %d queue pairs, want %d", rank, got, 2*links)
		}
	}
}

func TestTransfersAllocateNothing(t *testing.T) {
	r := newRig(t, 2, 64<<10)
	buffer, runs := make([]byte, 64<<10), []transport.Run{{Len: 8}, {Local: 16, Len: 8, Remote: 64}}
	calls := map[string]func() error{
		"PutRuns":        func() error { return r.PutRuns(buffer, runs) },
		"GetRuns":        func() error { return r.GetRuns(buffer, runs) },
		"FetchAdd":       func() error { _, err := r.FetchAdd(0, 1); return err },
		"CompareAndSwap": func() error { _, err := r.CompareAndSwap(0, 1, 2); return err },
	}
	for _, n := range []int{8, 8 << 10, len(buffer)} {
		calls[fmt.Sprint("Put ", n)] = func() error { return r.Put(buffer[:n], 0) }
		calls[fmt.Sprint("Get ", n)] = func() error { return r.Get(buffer[:n], 0) }
	}
	for name, call := range calls {
		var err error
		n := testing.AllocsPerRun(30, func() { err = cmp.Or(err, call(), r.Flush()) })
		// The race detector makes sync.Pool drop what it is given.
		if err != nil || n > 0 && !debug.Race {
			t.Errorf("%s: %v allocations, %v", name, n, err)
		}
	}
}
