// Counter has every rank raise two counters that live on rank 0: one by reading and writing it
// under a mutex, the other by an atomic addition.
//
//	rmarun -n 4 counter
package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/onesided/onesided/comm"
	"github.com/onesided/onesided/mutex"
	"github.com/onesided/onesided/rma"
	"github.com/onesided/onesided/window"
)

const (
	rounds          = 200
	guarded, atomic = 0, 1 // the counters' displacements
)

func main() { comm.Main(run) }

func run(world *comm.Comm) error {
	hosted, length := 0, 0
	if world.Rank() == 0 {
		hosted, length = 1, 2
	}
	group, err := mutex.Create(world, hosted)
	if err != nil {
		return err
	}
	defer group.Close()
	w, err := window.Allocate[int64](world, length)
	if err != nil {
		return err
	}
	defer w.Close()
	if err := w.LockAll(); err != nil {
		return err
	}
	for range rounds {
		if err := increment(w, group.For("counter")); err != nil {
			return err
		}
		if _, err := w.FetchAndOp(1, 0, atomic, rma.Sum); err != nil {
			return err
		}
	}
	if err := errors.Join(w.UnlockAll(), w.Fence()); err != nil {
		return err
	}

	if world.Rank() == 0 {
		got, want := w.Local(), int64(rounds*world.Size())
		if got[guarded] != want || got[atomic] != want {
			return fmt.Errorf("the counters are %v, want %d", got, want)
		}
		fmt.Printf("ok: both counters reached %d\n", want)
	}
	return errors.Join(w.Free(), group.Free())
}

func increment(w *window.Window[int64], m *mutex.Mutex) (err error) {
	if err := m.Lock(context.Background()); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, m.Unlock()) }()

	n, err := w.GetValue(0, guarded)
	if err != nil {
		return err
	}
	// The mutex's Unlock would complete the write too, but would not report its failure.
	return errors.Join(w.PutValue(n+1, 0, guarded), w.Flush(0))
}
