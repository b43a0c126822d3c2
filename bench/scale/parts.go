package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/onesided/onesided/bench/internal/contend"
	"github.com/onesided/onesided/bench/internal/harness"
	"github.com/onesided/onesided/bench/internal/result"
	"github.com/onesided/onesided/comm"
	"github.com/onesided/onesided/internal/sys"
	"github.com/onesided/onesided/mutex"
	"github.com/onesided/onesided/rma"
	"github.com/onesided/onesided/window"
)

const (
	mib        = 1 << 20
	windowSize = 512 // elements of 8 bytes
)

// growth measures the costs that may rise with the number of ranks.
func growth(world *comm.Comm, batch time.Duration) ([]result.Line, error) {
	suffix := fmt.Sprint("/ranks=", world.Size())
	held, err := footprint(world, "Footprint"+suffix)
	if err != nil {
		return nil, err
	}
	barrier, err := harness.Measure("Barrier"+suffix, batch, world, repeated(world.Barrier))
	if err != nil {
		return nil, err
	}
	windows, err := harness.Measure("AllocateAndFree"+suffix, batch, world, repeated(func() error {
		w, err := window.Allocate[int64](world, windowSize)
		if err != nil {
			return err
		}
		return w.Free()
	}))
	return []result.Line{barrier, windows, held}, err
}

func repeated(f func() error) func(n int) error {
	return func(n int) (err error) {
		for i := 0; i < n && err == nil; i++ {
			err = f()
		}
		return err
	}
}

// footprint reports the most that any rank holds, with one window open and a put made to the next rank.
func footprint(world *comm.Comm, name string) (result.Line, error) {
	w, err := window.Allocate[int64](world, windowSize)
	if err != nil {
		return result.Line{}, err
	}
	if err := errors.Join(w.Fence(), w.PutValue(1, (world.Rank()+1)%world.Size(), 0), w.Fence()); err != nil {
		return result.Line{}, err
	}
	u, err := readUsage()
	if err != nil {
		return result.Line{}, err
	}
	most := []float64{u.resident / mib, u.proportional / mib, u.descriptors, u.mappings, u.threads}
	if err := comm.Allreduce(world, most, most, rma.Max); err != nil {
		return result.Line{}, err
	}
	line := result.Line{Name: name, N: 1}
	for i, unit := range []string{"resident-MiB", "proportional-MiB", "descriptors", "mappings", "threads"} {
		line = line.With(most[i], unit)
	}
	return line, w.Free()
}

// manyMutexes makes n mutexes. It then takes each once, so that its memory is resident.
func manyMutexes(ctx context.Context, world *comm.Comm, n int) ([]result.Line, error) {
	before, err := readUsage()
	if err := errors.Join(err, world.Barrier()); err != nil {
		return nil, err
	}
	start := time.Now()
	group, err := mutex.Create(world, contend.Hosted(world, n))
	if err != nil {
		return nil, err
	}
	created := time.Since(start)
	home := (world.Rank() + 1) % world.Size()
	for i := range group.Count(home) {
		m, err := group.Mutex(home, i)
		if err != nil {
			return nil, err
		}
		if err := errors.Join(m.Lock(ctx), m.Unlock()); err != nil {
			return nil, err
		}
	}
	if err := world.Barrier(); err != nil {
		return nil, err
	}
	used := time.Since(start)
	after, err := readUsage()
	grown := []float64{(after.resident - before.resident) / mib}
	if err := errors.Join(err, comm.Allreduce(world, grown, grown, rma.Sum)); err != nil {
		return nil, err
	}
	suffix := fmt.Sprintf("/mutexes=%d/ranks=%d", n, world.Size())
	return []result.Line{
		result.Timed("Create"+suffix, 1, created),
		result.Timed("CreateAndLockEach"+suffix, 1, used).With(grown[0], "resident-MiB"),
	}, group.Free()
}

// idle has rank 0 keep ranks 1, 2 and 3 waiting, each for something else.
func idle(ctx context.Context, world *comm.Comm, wait time.Duration) ([]result.Line, error) {
	group, err := mutex.Create(world, 1)
	if err != nil {
		return nil, err
	}
	m, err := group.Mutex(0, 0)
	if err == nil && world.Rank() == 0 {
		err = m.Lock(ctx)
	}
	if err != nil {
		return nil, err
	}
	if err := world.Barrier(); err != nil {
		return nil, err
	}
	start := time.Now()
	before, err := sys.CPUTime(false)
	if err != nil {
		return nil, err
	}
	switch message := []byte{0}; world.Rank() {
	case 0:
		time.Sleep(wait)
		err = errors.Join(m.Unlock(), comm.Send(world, message, 2, 0))
	case 1:
		err = errors.Join(m.Lock(ctx), m.Unlock())
	case 2:
		_, err = comm.Recv(world, message, 0, 0)
	}
	if err != nil {
		return nil, err
	}
	if err := world.Barrier(); err != nil {
		return nil, err
	}
	after, err := sys.CPUTime(false)
	waited := time.Since(start)
	percent := make([]float64, world.Size())
	if err := errors.Join(err, comm.Allgather(world, percent, []float64{100 * float64(after-before) / float64(waited)})); err != nil {
		return nil, err
	}
	var lines []result.Line
	for i, call := range []string{"Lock", "Recv", "Barrier"} {
		lines = append(lines, result.Timed("Idle/in="+call, 1, waited).With(percent[i+1], "%CPU"))
	}
	return lines, group.Free()
}

// observed measures the cheapest operation, on which observation weighs most.
func observed(world *comm.Comm, batch time.Duration) ([]result.Line, error) {
	w, err := window.Allocate[int64](world, 1)
	if err != nil {
		return nil, err
	}
	if world.Rank() != 0 {
		return nil, w.Free()
	}
	if err := w.LockAll(); err != nil {
		return nil, err
	}
	src := []int64{1}
	line, err := harness.Measure("Put8B/RMA_STATS="+os.Getenv("RMA_STATS"), batch, nil, func(n int) error {
		for range n {
			if err := w.Put(src, 1, 0); err != nil {
				return err
			}
			if err := w.Flush(1); err != nil {
				return err
			}
		}
		return nil
	})
	return []result.Line{line}, errors.Join(err, w.UnlockAll(), w.Free())
}
