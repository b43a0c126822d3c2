package main

import (
	"fmt"

	"github.com/onesided/onesided/bench/internal/result"
	"github.com/onesided/onesided/comm"
	"github.com/onesided/onesided/rma"
)

// A mode says who runs a workload, and in which epoch.
type mode int

const (
	lockedAll  mode = iota // rank 0, under LockAll
	originOnly             // rank 0, with no epoch open
	bothRanks              // with no epoch open
	fenced                 // both ranks, after a fence
	busyTarget
)

// A workload holds its own loop, as in C, so that no indirect call is timed with each operation.
type workload struct {
	name   string
	mode   mode
	repeat func(p *pair, n int) error
	only   string // if set, the one kind of window that it runs on
	bytes  int    // if set, bandwidth is reported
}

func (w workload) fullName(flavor string) string { return w.name + "/win=" + flavor }

// workloads are those of peer.c, in its order.
var workloads = []workload{
	{name: "Put8B", repeat: put(1)},
	{name: "Get8B", repeat: get(1, 1)},
	{name: "Put64x8B", repeat: put64},
	{name: "Put1MiB", repeat: put(elements)},
	{name: "Get1MiB", repeat: get(0, elements)},
	{name: "PutColumn1024", repeat: putColumn},
	{name: "Acc8B", repeat: accumulate(1)},
	{name: "Acc64KiB", repeat: accumulate(8192)},
	{name: "FetchAdd", repeat: fetchAdd},
	{name: "CompareSwap", repeat: compareSwap},
	{name: "LockPutUnlock", mode: originOnly, repeat: lockPutUnlock},
	{name: "PutPSCW", mode: bothRanks, repeat: putPSCW},
	{name: "PutFence", mode: fenced, repeat: putFence},
	{name: "Barrier", mode: bothRanks, repeat: barrier, only: allocate},
	{name: "Allreduce8B", mode: bothRanks, repeat: allreduce, only: allocate},
	{name: "PingPong8B", mode: bothRanks, repeat: pingPong, only: allocate},
	{name: "BusyTarget", mode: busyTarget, only: create},
}

// bySize returns Put and Get from 8 bytes to 1 MiB.
func bySize() (all []workload) {
	for _, bytes := range result.SweepSizes {
		all = append(all,
			workload{name: fmt.Sprint("Put/bytes=", bytes), repeat: put(bytes / 8), bytes: bytes},
			workload{name: fmt.Sprint("Get/bytes=", bytes), repeat: get(0, bytes/8), bytes: bytes})
	}
	return all
}

// put, get and accumulate are not inlined, so that the compiler inlines within their closures.
//
//go:noinline
func put(count int) func(*pair, int) error {
	return func(p *pair, n int) error {
		win, src := p.win, p.buf[:count]
		for range n {
			if err := win.Put(src, 1, 0); err != nil {
				return err
			}
			if err := win.Flush(1); err != nil {
				return err
			}
		}
		return nil
	}
}

//go:noinline
func get(first, count int) func(*pair, int) error {
	return func(p *pair, n int) error {
		win, dst := p.win, p.buf[first:first+count]
		for range n {
			if err := win.Get(dst, 1, 0); err != nil {
				return err
			}
			if err := win.Flush(1); err != nil {
				return err
			}
		}
		return nil
	}
}

//go:noinline
func accumulate(count int) func(*pair, int) error {
	return func(p *pair, n int) error {
		win, src := p.win, p.buf[:count]
		for range n {
			if err := win.Accumulate(src, 1, 0, rma.Sum); err != nil {
				return err
			}
			if err := win.Flush(1); err != nil {
				return err
			}
		}
		return nil
	}
}

func put64(p *pair, n int) error {
	win, src := p.win, p.buf[:1]
	for range n {
		for disp := range 64 {
			if err := win.Put(src, 1, disp); err != nil {
				return err
			}
		}
		if err := win.Flush(1); err != nil {
			return err
		}
	}
	return nil
}

func putColumn(p *pair, n int) error {
	src, from := p.buf[:1024], rma.Contiguous(1024)
	for range n {
		if err := p.win.PutLayout(src, from, 1, 0, p.column); err != nil {
			return err
		}
		if err := p.win.Flush(1); err != nil {
			return err
		}
	}
	return nil
}

// fetchAdd and compareSwap need no flush: unlike MPI's calls, these are complete on return.
func fetchAdd(p *pair, n int) error {
	for range n {
		if _, err := p.ints.FetchAndOp(1, 1, 0, rma.Sum); err != nil {
			return err
		}
	}
	return nil
}

func compareSwap(p *pair, n int) error {
	for range n {
		if _, err := p.ints.CompareAndSwap(0, 1, 1, 0); err != nil {
			return err
		}
	}
	return nil
}

func lockPutUnlock(p *pair, n int) error {
	win, src := p.win, p.buf[:1]
	for range n {
		if err := win.Lock(1); err != nil {
			return err
		}
		if err := win.Put(src, 1, 0); err != nil {
			return err
		}
		if err := win.Unlock(1); err != nil {
			return err
		}
	}
	return nil
}

func putPSCW(p *pair, n int) error {
	win, src, partner := p.win, p.buf[:1], []int{p.other}
	for range n {
		if err := win.Post(partner); err != nil {
			return err
		}
		if err := win.Start(partner); err != nil {
			return err
		}
		if err := win.Put(src, p.other, 0); err != nil {
			return err
		}
		if err := win.Complete(); err != nil {
			return err
		}
		if err := win.Wait(); err != nil {
			return err
		}
	}
	return nil
}

func putFence(p *pair, n int) error {
	for range n {
		if err := p.win.Put(p.buf[:1], p.other, 0); err != nil {
			return err
		}
		if err := p.win.Fence(); err != nil {
			return err
		}
	}
	return nil
}

func barrier(p *pair, n int) (err error) {
	for i := 0; i < n && err == nil; i++ {
		err = p.world.Barrier()
	}
	return err
}

func allreduce(p *pair, n int) (err error) {
	sum := make([]float64, 1)
	for i := 0; i < n && err == nil; i++ {
		err = comm.Allreduce(p.world, sum, p.buf[:1], rma.Sum)
	}
	return err
}

func pingPong(p *pair, n int) (err error) {
	serves, reply := p.world.Rank() == 0, make([]float64, 1)
	for i := 0; i < n && err == nil; i++ {
		if serves {
			err = comm.Send(p.world, p.buf[:1], 1, 0)
		}
		if err == nil {
			_, err = comm.Recv(p.world, reply, p.other, 0)
		}
		if err == nil && !serves {
			err = comm.Send(p.world, p.buf[:1], 0, 0)
		}
	}
	return err
}
