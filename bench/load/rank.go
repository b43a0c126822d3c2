package main

import (
	"errors"
	"slices"
	"time"

	"github.com/onesided/onesided/bench/internal/harness"
	"github.com/onesided/onesided/bench/internal/result"
	"github.com/onesided/onesided/comm"
	"github.com/onesided/onesided/rma"
	"github.com/onesided/onesided/window"
)

const (
	elements  = 1 << 20 // in the window and in each buffer
	mostRanks = 64
)

// A rank is one rank's window and buffers.
type rank struct {
	world            *comm.Comm
	me, size         int
	next, prev       int
	flavor           string
	win              *window.Window[float64]
	ints             *window.Window[int64] // the same memory
	src, dst         []float64
	requests         []*rma.Request
	face, blocks     rma.Layout
	column           rma.Layout
	flag             int64
	random           uint32
	columns, rowPart rma.Layout // of the transpose
}

func makeWindow(world *comm.Comm, flavor string, mem []float64) (*window.Window[float64], error) {
	if flavor == "create" {
		return window.Create(world, mem)
	}
	return window.Allocate[float64](world, len(mem))
}

func newRank(world *comm.Comm, flavor string) (r *rank, err error) {
	me, size := world.Rank(), world.Size()
	r = &rank{
		world: world, me: me, size: size, next: (me + 1) % size, prev: (me + size - 1) % size, flavor: flavor,
		src: slices.Repeat([]float64{1}, elements), dst: slices.Repeat([]float64{1}, elements),
		requests: make([]*rma.Request, 128), random: uint32(me + 1),
		face:    rma.Subarray([]int{64, 64, 64}, []int{64, 64, 2}, []int{0, 0, 0}),
		column:  rma.Vector(256, 1, 258),
		rowPart: rma.Vector(order/size, order/size, order),
		columns: rma.Strided([]int{order / size, order / size}, []int{1, order}),
	}
	lengths, starts := make([]int, 1024), make([]int, 1024)
	for i := range lengths {
		lengths[i], starts[i] = 1+int(r.draw()%3), 8*i
	}
	r.blocks = rma.Indexed(lengths, starts)
	if r.win, err = makeWindow(world, flavor, make([]float64, elements)); err == nil {
		r.ints, err = window.As[int64](r.win)
	}
	return r, err
}

// draw returns 24 random bits.
func (r *rank) draw() uint32 {
	r.random = r.random*1664525 + 1013904223
	return r.random >> 8
}

// measure runs a workload on a cleared window. A batch lasts until every rank is through.
func (r *rank) measure(w workload, name string, batch time.Duration) (result.Line, error) {
	clear(r.win.Local())
	r.flag = 0
	if err := r.world.Barrier(); err != nil {
		return result.Line{}, err
	}
	open, end := func() error { return nil }, func() error { return nil }
	switch w.epoch {
	case locked:
		open, end = func() error { return r.win.LockAll() }, r.win.UnlockAll
	case fenced:
		open, end = func() error { return r.win.Fence() }, func() error { return r.win.Fence(window.NoSucceed) }
	}
	if err := open(); err != nil {
		return result.Line{}, err
	}
	line, err := harness.Measure(name, batch, r.world, func(n int) (err error) {
		for i := 0; i < n && err == nil; i++ {
			err = w.step(r, i)
		}
		if err != nil {
			return err
		}
		return r.world.Barrier()
	})
	if err != nil {
		return line, err
	}
	return line, errors.Join(end(), r.world.Barrier())
}
