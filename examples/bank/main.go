// Bank moves money between accounts that are spread over all ranks. Each account has a mutex, and a
// transfer holds two of them.
//
//	rmarun -n 4 bank
package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"

	"github.com/onesided/onesided/comm"
	"github.com/onesided/onesided/mutex"
	"github.com/onesided/onesided/rma"
	"github.com/onesided/onesided/window"
)

const (
	perRank   = 4 // accounts
	opening   = 100
	transfers = 200 // by each rank
)

// An account, and its mutex, are at the same index of the same rank.
type account int

func (a account) rank() int  { return int(a) / perRank }
func (a account) index() int { return int(a) % perRank }

type bank struct {
	balances *window.Window[int64]
	mutexes  *mutex.Group
}

func main() { comm.Main(run) }

func run(world *comm.Comm) error {
	mutexes, err := mutex.Create(world, perRank)
	if err != nil {
		return err
	}
	defer mutexes.Close()
	w, err := window.Allocate[int64](world, perRank)
	if err != nil {
		return err
	}
	defer w.Close()
	for i := range w.Local() {
		w.Local()[i] = opening
	}
	if err := errors.Join(w.Fence(), w.LockAll()); err != nil {
		return err
	}

	b, accounts := bank{w, mutexes}, account(perRank*world.Size())
	ledger := make([]int64, accounts) // what this rank has paid into each account
	for range transfers {
		from, amount := rand.N(accounts), rand.Int64N(opening)
		to := (from + 1 + rand.N(accounts-1)) % accounts
		paid, err := b.transfer(from, to, amount)
		if err != nil {
			return err
		}
		ledger[from] -= paid
		ledger[to] += paid
	}
	if err := errors.Join(w.UnlockAll(), w.Fence(), comm.Allreduce(world, ledger, ledger, rma.Sum)); err != nil {
		return err
	}

	for i, got := range w.Local() {
		a := world.Rank()*perRank + i
		if want := opening + ledger[a]; got != want || got < 0 {
			return fmt.Errorf("account %d holds %d, and the ledgers say %d", a, got, want)
		}
	}
	if err := errors.Join(w.Free(), mutexes.Free()); err != nil {
		return err
	}
	if world.Rank() == 0 {
		fmt.Printf("ok: %d accounts match the ledgers after %d transfers\n", accounts, transfers*world.Size())
	}
	return nil
}

// transfer moves amount, or all there is if that is less, and returns what it moved.
func (b bank) transfer(from, to account, amount int64) (paid int64, err error) {
	// All ranks lock the lower account first, so no two can wait for each other.
	for _, a := range []account{min(from, to), max(from, to)} {
		var m *mutex.Mutex
		if m, err = b.mutexes.Mutex(a.rank(), a.index()); err != nil {
			return 0, err
		}
		if err := m.Lock(context.Background()); err != nil {
			return 0, err
		}
		defer func() { err = errors.Join(err, m.Unlock()) }()
	}

	w := b.balances
	source, errFrom := w.GetValue(from.rank(), from.index())
	target, errTo := w.GetValue(to.rank(), to.index())
	if err := errors.Join(errFrom, errTo); err != nil {
		return 0, err
	}
	paid = min(amount, source)
	return paid, errors.Join(
		w.PutValue(source-paid, from.rank(), from.index()),
		w.PutValue(target+paid, to.rank(), to.index()),
		w.FlushAll(),
	)
}
