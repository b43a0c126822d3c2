// Service is a leader that fills a bounded queue with transfers, and workers that apply them to keyed accounts.
// The rank that hosts the mutexes is killed, and so is the first leader. The others carry on, with no Shrink.
//
//	rmarun -keep-going -n 5 service
//
// With fewer than four ranks nobody is killed.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/onesided/onesided/comm"
	"github.com/onesided/onesided/mutex"
	"github.com/onesided/onesided/window"
)

const (
	transfers = 400
	accounts  = 16
	home      = 0 // of the queue's mutex and the leader's; it works too
)

// A service is one rank's part. The data is at the last rank, which must survive.
type service struct {
	world    *comm.Comm
	keeper   int
	mortal   bool
	election *mutex.Mutex
	queue    *queue
	keyed    *mutex.Keyed
	balances *window.Window[int64]
}

func main() { comm.Main(run) }

func run(world *comm.Comm) error {
	s := &service{world: world, keeper: world.Size() - 1, mortal: world.Size() >= 4}
	if err := s.open(); err != nil {
		return err
	}
	ctx, me := context.Background(), world.Rank()
	var err error
	switch {
	case !s.mortal:
		led := make(chan error, 1)
		go func() { led <- s.lead(ctx) }()
		err = errors.Join(s.work(ctx), <-led)
	case me == 1 || me == 2:
		err = s.lead(ctx)
	default:
		err = s.work(ctx)
	}
	if err != nil {
		return err
	}
	if _, err := world.Agree(true); err != nil || me != s.keeper { // a barrier of the survivors
		return err
	}
	return s.check()
}

func (s *service) open() error {
	group, err := mutex.Create(s.world, 2)
	if err != nil {
		return err
	}
	if s.election, err = group.Mutex(home, 0); err != nil {
		return err
	}
	guard, err := group.Mutex(home, 1)
	if err != nil {
		return err
	}
	if s.queue, err = newQueue(s.world, guard, s.keeper); err != nil {
		return err
	}
	if s.keyed, err = mutex.CreateKeyed(s.world); err != nil {
		return err
	}
	if s.balances, err = window.Allocate[int64](s.world, accounts); err != nil {
		return err
	}
	if err := s.balances.LockAll(); err != nil {
		return err
	}
	_, err = s.world.Agree(true)
	return err
}

func die() error {
	self, err := os.FindProcess(os.Getpid())
	if err == nil {
		err = self.Kill()
	}
	time.Sleep(time.Minute)
	return err
}

// lockAll locks mutexes, and has those recovered whose holder or home has died. No rank here dies with data half
// written, so a repair has nothing to do.
func lockAll(ctx context.Context, ms ...*mutex.Mutex) (unlock func() error, err error) {
	for {
		if unlock, err = mutex.LockAll(ctx, ms...); !errors.Is(err, mutex.ErrOwnerDied) {
			return unlock, err
		}
		for _, m := range ms {
			if err := m.Recover(ctx, func(int) error { return nil }); err != nil {
				return nil, err
			}
		}
	}
}

// lead waits to be the leader, and then goes on where the last one has stopped.
func (s *service) lead(ctx context.Context) error {
	unlock, err := lockAll(ctx, s.election)
	if err != nil {
		return err
	}
	leading := s.election.Held() // it ends if this rank is cut off
	for count := 0; ; count++ {
		more, err := s.queue.push(leading)
		if err != nil || !more {
			return errors.Join(err, unlock())
		}
		if s.mortal && count == transfers*2/3 {
			return die()
		}
	}
}

func transfer(number int64) (from, to int, amount int64) {
	return int(number % accounts), int(number * 7 / 3 % accounts), number
}

func (s *service) work(ctx context.Context) error {
	for {
		number, err := s.queue.pop(ctx)
		if err == nil && number < transfers {
			err = s.apply(ctx, number)
		}
		if err == nil && s.mortal && s.world.Rank() == home && number >= transfers/3 {
			return die()
		}
		if err != nil || number == transfers {
			return err
		}
	}
}

func (s *service) apply(ctx context.Context, number int64) error {
	from, to, amount := transfer(number)
	unlock, err := lockAll(ctx, s.keyed.For(fmt.Sprint("account-", from)), s.keyed.For(fmt.Sprint("account-", to)))
	if err != nil {
		return err
	}
	return errors.Join(s.add(from, -amount), s.add(to, amount), unlock())
}

func (s *service) add(account int, amount int64) error {
	balance, err := s.balances.GetValue(s.keeper, account)
	return errors.Join(err, s.balances.PutValue(balance+amount, s.keeper, account), s.balances.Flush(s.keeper))
}

func (s *service) check() error {
	want := make([]int64, accounts)
	for number := range int64(transfers) {
		from, to, amount := transfer(number)
		want[from] -= amount
		want[to] += amount
	}
	if err := s.balances.Sync(); err != nil || !slices.Equal(s.balances.Local(), want) {
		return errors.Join(err, fmt.Errorf("the balances are %v, not %v", s.balances.Local(), want))
	}
	fmt.Printf("ok: %d transfers, with %d of %d ranks lost\n", transfers, len(s.world.Failed()), s.world.Size())
	return nil
}
