package main

import (
	"errors"
	"fmt"
	"io"
	"runtime"
	"slices"
	"time"

	"github.com/onesided/onesided/bench/internal/harness"
	"github.com/onesided/onesided/bench/internal/result"
	"github.com/onesided/onesided/comm"
	"github.com/onesided/onesided/rma"
	"github.com/onesided/onesided/window"
)

// The kinds of window.
const (
	allocate = "allocate"
	create   = "create"
	allocMem = "allocmem"
)

const (
	mib      = 1 << 20
	elements = mib / 8 // in the window and in the buffer
)

// A pair is one rank's view of the two ranks and their window.
type pair struct {
	world  *comm.Comm
	other  int
	win    *window.Window[float64]
	ints   *window.Window[int64] // the same memory
	lent   []float64             // from AllocMem
	buf    []float64
	column rma.Layout
}

func open(world *comm.Comm, flavor string) (p *pair, err error) {
	p = &pair{world: world, other: 1 - world.Rank(), buf: slices.Repeat([]float64{1}, elements), column: rma.Vector(1024, 1, 16)}
	switch flavor {
	case allocate:
		p.win, err = window.Allocate[float64](world, elements)
	case create:
		p.win, err = window.Create(world, make([]float64, elements))
	case allocMem:
		if p.lent, err = window.AllocMem[float64](world, elements); err == nil {
			p.win, err = window.Create(world, p.lent)
		}
	}
	if err != nil {
		return nil, err
	}
	clear(p.win.Local()) // so that no timed call meets a fresh page
	if p.ints, err = window.As[int64](p.win); err != nil {
		return nil, err
	}
	return p, world.Barrier()
}

func (p *pair) close() error {
	if err := p.win.Free(); err != nil || p.lent == nil {
		return err
	}
	return window.FreeMem(p.world, p.lent)
}

// measureAll runs the workloads on one window.
func measureAll(world *comm.Comm, flavor string, chosen []workload, batch time.Duration, out io.Writer) error {
	if len(chosen) == 0 {
		return nil
	}
	p, err := open(world, flavor)
	if err != nil {
		return err
	}
	for _, w := range chosen {
		line, err := p.measure(w, w.fullName(flavor), batch)
		if err == nil {
			err = world.Barrier() // where rank 1 waits while it is a passive target
		}
		if err != nil {
			return fmt.Errorf("%s: %w", w.fullName(flavor), err)
		}
		if ns, ok := line.Get(result.Time); ok && w.bytes > 0 {
			line = line.With(1000*float64(w.bytes)/ns, "MB/s")
		}
		if _, err := fmt.Fprintln(out, line); err != nil {
			return err
		}
	}
	return p.close()
}

// measure runs one workload in the epoch that it needs.
func (p *pair) measure(w workload, name string, batch time.Duration) (result.Line, error) {
	timed := func(together *comm.Comm) (result.Line, error) {
		return harness.Measure(name, batch, together, func(n int) error { return w.repeat(p, n) })
	}
	switch {
	case w.mode == busyTarget:
		return p.busy(name, 10*batch)
	case w.mode == bothRanks:
		return timed(p.world)
	case w.mode == fenced:
		if err := p.win.Fence(); err != nil {
			return result.Line{}, err
		}
		line, err := timed(p.world)
		if err != nil {
			return line, err
		}
		return line, p.win.Fence(window.NoSucceed)
	case p.world.Rank() != 0:
		return result.Line{}, nil
	case w.mode == originOnly:
		return timed(nil)
	}
	if err := p.win.LockAll(); err != nil {
		return result.Line{}, err
	}
	line, err := timed(nil)
	return line, errors.Join(err, p.win.UnlockAll())
}

// busy gives the mean time of lock, fetch-and-add, unlock while the target computes for length.
func (p *pair) busy(name string, length time.Duration) (result.Line, error) {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	if err := p.world.Barrier(); err != nil {
		return result.Line{}, err
	}
	start := time.Now()
	if p.world.Rank() == 1 {
		for time.Since(start) < length {
		}
		return result.Line{}, nil
	}
	n, took := 0, time.Duration(0)
	for ; took < length*9/10; n, took = n+1, time.Since(start) {
		if err := p.ints.Lock(1); err != nil {
			return result.Line{}, err
		}
		_, err := p.ints.FetchAndOp(1, 1, 0, rma.Sum)
		if err := errors.Join(err, p.ints.Unlock(1)); err != nil {
			return result.Line{}, err
		}
	}
	runtime.ReadMemStats(&after)
	return result.Timed(name, int64(n), took).With(harness.Allocs(&before, &after, n), result.Allocs), nil
}
