package main

import (
	"errors"
	"fmt"
	"time"

	"github.com/onesided/onesided/bench/internal/result"
	"github.com/onesided/onesided/comm"
	"github.com/onesided/onesided/rma"
	"github.com/onesided/onesided/window"
)

func manyWindows(world *comm.Comm, n int) ([]result.Line, error) {
	return allocated(world, fmt.Sprint("Allocate/windows=", n), n, windowSize)
}

func largeWindow(world *comm.Comm, mebibytes int) ([]result.Line, error) {
	return allocated(world, fmt.Sprint("Allocate/MiB=", mebibytes), 1, mebibytes*(mib/8))
}

// allocated keeps n windows open at once. It reports the time to make one, and the most that one adds
// to any rank which has written to all of its own part.
func allocated(world *comm.Comm, name string, n, elements int) ([]result.Line, error) {
	first, err := window.Allocate[int64](world, 1) // connects the ranks, which is not a cost of each window
	if err != nil {
		return nil, err
	}
	before, err := readUsage()
	if err := errors.Join(err, world.Barrier()); err != nil {
		return nil, err
	}
	windows, start := make([]*window.Window[int64], n), time.Now()
	for i := range windows {
		if windows[i], err = window.Allocate[int64](world, elements); err != nil {
			return nil, err
		}
	}
	line := result.Timed(fmt.Sprint(name, "/ranks=", world.Size()), int64(n), time.Since(start))
	for _, w := range windows {
		clear(w.Local())
	}
	after, err := readUsage()
	grown := []float64{(after.resident - before.resident) / 1024, after.descriptors - before.descriptors, after.mappings - before.mappings}
	if err := errors.Join(err, comm.Allreduce(world, grown, grown, rma.Max)); err != nil {
		return nil, err
	}
	for i, unit := range []string{"resident-KiB/op", "descriptors/op", "mappings/op"} {
		line = line.With(grown[i]/float64(n), unit)
	}
	for _, w := range windows {
		if err := w.Free(); err != nil {
			return nil, err
		}
	}
	return []result.Line{line}, first.Free()
}
