//go:build cluster

package cluster

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/onesided/onesided/comm"
	"github.com/onesided/onesided/mutex"
	"github.com/onesided/onesided/rma"
	"github.com/onesided/onesided/window"
)

// roles holds the programs that ranks run.
var roles = map[string]func(world *comm.Comm, args []string) error{
	"tickets": tickets,
	"lose":    lose,
	"count":   count, "cohort": cohort,
	"abort": func(world *comm.Comm, _ []string) error {
		if world.Rank() == 1 {
			world.Abort(7)
		}
		time.Sleep(patience) // as a rank that hangs does
		return nil
	},
	"half-open": func(world *comm.Comm, _ []string) error { // only rank 2 dials rank 0
		fmt.Println("ready")
		_, err := io.Copy(io.Discard, os.Stdin)
		if err == nil {
			err = comm.Send(world, []byte{1}, 0, 0)
			fmt.Println("sent:", err)
		}
		return err
	},
	"later": func(world *comm.Comm, args []string) error {
		fmt.Println("ready")
		if _, err := io.Copy(io.Discard, os.Stdin); err != nil {
			return err
		}
		return tickets(world, args)
	},
}

// marker is a payload to look for on the wire.
const marker = "this text crosses the network"

// tickets has every rank draw args[0] tickets from the first rank and from the last, and checks
// that each was drawn once. A rank ends by printing its transports to the others.
func tickets(world *comm.Comm, args []string) error {
	count, err := strconv.Atoi(args[0])
	if err != nil {
		return err
	}
	w, err := window.Allocate[int64](world, 1)
	if err != nil {
		return err
	}
	for _, home := range []int{0, world.Size() - 1} {
		drawn, err := draw(w, home, count)
		if err != nil {
			return err
		}
		all := make([]int64, count*world.Size())
		if err := comm.Allgather(world, all, drawn); err != nil {
			return err
		}
		slices.Sort(all)
		for i, ticket := range all {
			if ticket != int64(i) {
				return fmt.Errorf("ticket %d of rank %d is %d", i, home, ticket)
			}
		}
	}
	if err := errors.Join(comm.Bcast(world, []byte(marker), 0), w.Free()); err != nil {
		return err
	}
	var transports []string
	for rank := range world.Size() {
		if rank != world.Rank() {
			transports = append(transports, world.Transport(rank))
		}
	}
	fmt.Println("rank", world.Rank(), transports)
	return nil
}

func draw(w *window.Window[int64], home, count int) (drawn []int64, err error) {
	if err := w.LockShared(home); err != nil {
		return nil, err
	}
	drawn = make([]int64, count)
	for i := range drawn {
		if drawn[i], err = w.FetchAndOp(1, home, 0, rma.Sum); err != nil {
			return nil, err
		}
	}
	return drawn, w.Unlock(home)
}

// lose has all ranks wait for the last in four ways at once. Each wait must end in ErrRankFailed,
// and so must the last rank's own, if it lives.
func lose(world *comm.Comm, _ []string) error {
	ctx, victim := context.Background(), world.Size()-1
	fenced, err1 := window.Allocate[int64](world, 1)
	locked, err2 := window.Allocate[int64](world, 1)
	group, err3 := mutex.Create(world, 1)
	if err := errors.Join(err1, err2, err3); err != nil {
		return err
	}
	m, err := group.Mutex(0, 0)
	if err == nil && world.Rank() == victim {
		err = errors.Join(locked.Lock(victim), m.Lock(ctx))
	}
	if err := errors.Join(err, world.Barrier()); err != nil {
		return err
	}
	receive := func(from int) func() error {
		return func() error {
			_, err := comm.Recv(world, make([]byte, 1), from, 0)
			return err
		}
	}
	waits := map[string]func() error{
		"fence":   func() error { return fenced.Fence() },
		"receive": receive(victim),
		"mutex":   func() error { return m.Lock(ctx) },
		"lock": func() error {
			return errors.Join(locked.Lock(victim), locked.PutValue(1, victim, 0), locked.Unlock(victim))
		},
	}
	if world.Rank() == victim {
		waits = map[string]func() error{"receive": receive(0)}
	}
	var wg sync.WaitGroup
	for name, wait := range waits {
		wg.Go(func() { fmt.Printf("%s failed: %t\n", name, errors.Is(wait(), rma.ErrRankFailed)) })
	}
	fmt.Println("ready")
	wg.Wait()
	fmt.Println("done")
	_, err = io.Copy(io.Discard, os.Stdin) // so that no rank's exit is what ends another's wait
	return err
}
