package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/onesided/onesided/bench/internal/contend"
	"github.com/onesided/onesided/comm"
	"github.com/onesided/onesided/mutex"
	"github.com/onesided/onesided/rma"
)

// makeLocks is collective, and returns the locks of a row and the function that frees them.
func makeLocks(world *comm.Comm, r row) (locks []contend.Locker, free func() error, err error) {
	quantum, hosted := mutex.Quantum(r.Quantum), contend.Hosted(world, r.Mutexes)
	switch {
	case r.Policy == "spin":
		return contend.SpinLocks(world, r.Mutexes)
	case r.Policy == "mpix":
		return contend.MPIXLocks(world, r.Mutexes)
	case r.Workload == contend.Keys:
		keyed, err := mutex.CreateKeyed(world, quantum)
		for i := range r.Mutexes {
			locks = append(locks, key{keyed, fmt.Sprint("key-", i)})
		}
		return locks, keyed.Free, err
	case r.Workload == contend.ReadMostly:
		g, err := mutex.CreateRW(world, hosted, quantum)
		if err == nil {
			locks, err = spread(world, r.Mutexes, g.Mutex)
		}
		return locks, g.Free, err
	}
	g, err := mutex.Create(world, hosted, quantum)
	if err == nil {
		locks, err = spread(world, r.Mutexes, g.Mutex)
	}
	return locks, g.Free, err
}

func spread[M contend.Locker](world *comm.Comm, n int, find func(home, index int) (M, error)) (locks []contend.Locker, err error) {
	locks = make([]contend.Locker, n)
	for i := 0; i < n && err == nil; i++ {
		locks[i], err = find(i%world.Size(), i/world.Size())
	}
	return locks, err
}

// A key looks its mutex up for each call, as a service would.
type key struct {
	keyed *mutex.Keyed
	name  string
}

func (k key) Lock(ctx context.Context) error { return k.keyed.For(k.name).Lock(ctx) }
func (k key) Unlock() error                  { return k.keyed.For(k.name).Unlock() }

// Home takes the home from an error, as the key is not held.
func (k key) Home() int {
	if e, ok := errors.AsType[*rma.Error](k.Unlock()); ok {
		return e.Rank
	}
	return -1
}
