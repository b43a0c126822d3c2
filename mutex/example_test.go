package mutex_test

import (
	"context"
	"errors"
	"fmt"
	"log"

	"github.com/onesided/onesided/comm"
	"github.com/onesided/onesided/mutex"
)

// Four ranks add to one number. They are goroutines here, so it can be a variable; ranks that are
// processes keep it in a window, and flush before they unlock.
func Example() {
	total := 0
	err := comm.Local(4, func(world *comm.Comm) error {
		g, err := mutex.Create(world, 8)
		if err != nil {
			return err
		}
		defer g.Close()
		m := g.For("total")
		for range 100 {
			if err := m.Lock(context.Background()); err != nil {
				return err
			}
			total++
			if err := m.Unlock(); err != nil {
				return err
			}
		}
		return g.Free()
	})
	fmt.Println(total, err)
	// Output: 400 <nil>
}

func ExampleMutex_Token() {
	err := comm.Local(1, func(world *comm.Comm) error {
		g, err := mutex.Create(world, 1)
		if err != nil {
			return err
		}
		defer g.Close()
		m, tokens := g.For("file"), make([]uint64, 2)
		for i := range tokens {
			if err := m.Lock(context.Background()); err != nil {
				return err
			}
			tokens[i], err = m.Token()
			if err := errors.Join(err, m.Unlock()); err != nil {
				return err
			}
		}
		fmt.Println("a store can refuse the earlier holder:", tokens[0] < tokens[1])
		return g.Free()
	})
	if err != nil {
		log.Fatal(err)
	}
	// Output: a store can refuse the earlier holder: true
}

func ExampleMutex_Recover() {
	ctx := context.Background()
	err := comm.Local(2, func(world *comm.Comm) error {
		g, err := mutex.Create(world, 1)
		if err != nil {
			return err
		}
		defer g.Close()
		m, err := g.Mutex(0, 0)
		if err != nil {
			return err
		}
		if world.Rank() == 1 {
			return errors.Join(m.Lock(ctx), world.Barrier(), errors.New("crashed"))
		}
		if err := world.Barrier(); err != nil {
			return err
		}
		for err = m.Lock(ctx); errors.Is(err, mutex.ErrOwnerDied); err = m.Lock(ctx) {
			if err := m.Recover(ctx, func(dead int) error {
				fmt.Println("undoing the work of rank", dead)
				return nil
			}); err != nil {
				return err
			}
		}
		if err != nil {
			return err
		}
		fmt.Println("rank 0 holds the mutex")
		return errors.Join(m.Unlock(), g.Free())
	})
	fmt.Println(err)
	// Output:
	// undoing the work of rank 1
	// rank 0 holds the mutex
	// rank 1: crashed
}

func ExampleRWMutex() {
	err := comm.Local(3, func(world *comm.Comm) error {
		g, err := mutex.CreateRW(world, 1)
		if err != nil {
			return err
		}
		defer g.Close()
		m := g.For("table")
		if err := m.RLock(context.Background()); err != nil {
			return err
		}
		free, err := m.TryLock()
		if world.Rank() == 0 {
			fmt.Println("a writer gets in:", free)
		}
		// All three ranks read at once, or they could not meet here.
		return errors.Join(err, world.Barrier(), m.RUnlock(), g.Free())
	})
	if err != nil {
		log.Fatal(err)
	}
	// Output: a writer gets in: false
}
