//go:build openmpi

// Mpi is an Open MPI program that joins its ranks with comm.Join, counts under a mutex, and then
// goes on using MPI.
package main

/*
#cgo pkg-config: ompi-c
#include <mpi.h>

static int start(void) { int level; return MPI_Init_thread(0, 0, MPI_THREAD_FUNNELED, &level); }
static int rank(void) { int n; MPI_Comm_rank(MPI_COMM_WORLD, &n); return n; }
static int size(void) { int n; MPI_Comm_size(MPI_COMM_WORLD, &n); return n; }
static int barrier(void) { return MPI_Barrier(MPI_COMM_WORLD); }
static int allgather(unsigned char *dest, unsigned char *orig, int n) {
	return MPI_Allgather(orig, n, MPI_BYTE, dest, n, MPI_BYTE, MPI_COMM_WORLD);
}
*/
import "C"

import (
	"context"
	"errors"
	"fmt"
	"log"
	"runtime"

	"github.com/onesided/onesided/comm"
	"github.com/onesided/onesided/mutex"
	"github.com/onesided/onesided/window"
)

func init() { runtime.LockOSThread() } // MPI is called from the main thread only

// mpiWorld is MPI_COMM_WORLD as a comm.Exchanger.
type mpiWorld struct{}

func (mpiWorld) Rank() int { return int(C.rank()) }
func (mpiWorld) Size() int { return int(C.size()) }

func (mpiWorld) AllGatherU8(dest, orig []uint8) error {
	return failure(C.allgather((*C.uchar)(&dest[0]), (*C.uchar)(&orig[0]), C.int(len(orig))))
}

func failure(code C.int) error {
	if code != C.MPI_SUCCESS {
		return fmt.Errorf("MPI error %d", code)
	}
	return nil
}

func must(errs ...error) {
	if err := errors.Join(errs...); err != nil {
		log.Fatal(err)
	}
}

func main() {
	must(failure(C.start()))
	world, err := comm.Join(mpiWorld{})
	must(err)
	if world.Rank() != int(C.rank()) || world.Size() != int(C.size()) {
		log.Fatalf("MPI's rank %d of %d became %d of %d", C.rank(), C.size(), world.Rank(), world.Size())
	}
	counter, err := window.Allocate[int64](world, 1)
	must(err)
	group, err := mutex.Create(world, 1)
	must(err)

	must(counter.LockAll())
	// Rank 0 counts last, so the others' operations complete while it sits inside MPI.
	if world.Rank() == 0 {
		must(failure(C.barrier()))
	}
	var n int64
	for range 100 {
		must(group.For("counter").Lock(context.Background()))
		n, err = counter.GetValue(0, 0)
		must(err, counter.PutValue(n+1, 0, 0), counter.Flush(0), group.For("counter").Unlock())
	}
	if world.Rank() == 0 {
		fmt.Println("counted", n+1, "over", []string{world.Transport(1), world.Transport(2), world.Transport(3)})
	} else {
		must(failure(C.barrier()))
	}
	must(counter.UnlockAll(), group.Free(), counter.Free(), world.Close(), failure(C.MPI_Finalize()))
}
