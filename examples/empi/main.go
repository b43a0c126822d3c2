// Empi mixes the collectives of github.com/emer/empi with windows and mutexes. The ranks draw tasks from a counter
// under a mutex, and MPI adds up their results. It is a module of its own, so that nothing else depends on empi.
//
//	go build -tags mpi . && mpirun -n 4 ./empi
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"runtime"

	"github.com/emer/empi/mpi"

	"github.com/onesided/onesided/comm"
	"github.com/onesided/onesided/mutex"
	"github.com/onesided/onesided/window"
)

func main() {
	if err := join(); err != nil {
		log.Fatal(err)
	}
}

func join() error {
	runtime.LockOSThread() // MPI wants all of its calls on one thread
	mpi.Init()
	all, err := mpi.NewComm(nil) // MPI_COMM_WORLD
	if err != nil {
		return err
	}
	world, err := comm.Join(all)
	if err != nil {
		return err
	}
	if err := run(all, world); err != nil {
		return err // without Finalize, so that the launcher ends the other ranks
	}
	defer mpi.Finalize()
	return world.Close()
}

const tasks = 1000

func run(all *mpi.Comm, world *comm.Comm) error {
	next, err := window.Allocate[int64](world, 1)
	if err != nil {
		return err
	}
	defer next.Close()
	locks, err := mutex.Create(world, 1)
	if err != nil {
		return err
	}
	defer locks.Close()
	m, err := locks.Mutex(0, 0)
	if err := errors.Join(err, next.LockAll()); err != nil {
		return err
	}

	var mine float64
	for {
		if err := m.Lock(context.Background()); err != nil {
			return err
		}
		task, err := next.GetValue(0, 0)
		if err := errors.Join(err, next.PutValue(task+1, 0, 0), m.Unlock()); err != nil {
			return err
		}
		if task >= tasks {
			break
		}
		mine += float64(task)
	}

	sum := []float64{mine} // empi's default build, a world of one, leaves it as it is
	if err := all.AllReduceF64(mpi.OpSum, sum, []float64{mine}); err != nil {
		return err
	}
	if want := float64(tasks * (tasks - 1) / 2); sum[0] != want {
		return fmt.Errorf("the sum is %v, not %v", sum[0], want)
	}
	if world.Rank() == 0 {
		fmt.Printf("ok: %d ranks did %d tasks\n", world.Size(), tasks)
	}
	return nil
}
