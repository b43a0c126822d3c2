//go:build linux

package linear

import (
	"context"
	"encoding/json"
	"errors"
	"math/rand/v2"
	"os"
	"slices"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/onesided/onesided/comm"
	"github.com/onesided/onesided/mutex"
	"github.com/onesided/onesided/rma"
	"github.com/onesided/onesided/window"
)

const (
	ranks      = 4
	goroutines = 2
	homes      = 2 // the ranks that have objects
	turns      = 150
	length     = 1500 // of a window, so that an accumulate of all of it takes more than one stripe
)

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func must[T any](v T, err error) T {
	check(err)
	return v
}

// now reads a clock that all processes share.
func now() int64 {
	var ts unix.Timespec
	check(unix.ClockGettime(unix.CLOCK_MONOTONIC, &ts))
	return ts.Nano()
}

// A client is one goroutine of a rank.
type client struct {
	*rand.Rand
	id     int
	w      *window.Window[int64]
	events []event
}

func (c *client) record(e event, call func(*event)) event {
	e.Client, e.Start = c.id, now()
	call(&e)
	e.End = now()
	c.events = append(c.events, e)
	return e
}

// drive has each client take its turns, and prints their events.
func drive(world *comm.Comm, w *window.Window[int64], turn func(*client)) error {
	check(w.LockAll())
	var all sync.WaitGroup
	events := make([][]event, goroutines)
	check(world.Barrier())
	for i := range goroutines {
		c := &client{id: world.Rank()*goroutines + i, w: w}
		c.Rand = rand.New(rand.NewPCG(1, uint64(c.id)))
		all.Go(func() {
			for range turns {
				if turn(c); c.IntN(8) == 0 {
					time.Sleep(time.Microsecond) // which mixes the clients, even on one core
				}
			}
			events[i] = c.events
		})
	}
	all.Wait()
	return errors.Join(w.UnlockAll(), w.Free(), json.NewEncoder(os.Stdout).Encode(slices.Concat(events...)))
}

// locks is the program of a rank that uses mutexes. It cancels waits only on the last, so that a
// TryLock on the others has no such excuse.
func locks(readers bool, opts ...mutex.Option) func(*comm.Comm) error {
	return func(world *comm.Comm) error {
		var mutexes [homes]writeLocker
		if readers {
			g := must(mutex.CreateRW(world, 1, opts...))
			for home := range mutexes {
				mutexes[home] = must(g.Mutex(home, 0))
			}
		} else {
			g := must(mutex.Create(world, 1, opts...))
			for home := range mutexes {
				mutexes[home] = must(g.Mutex(home, 0))
			}
		}
		return drive(world, must(window.Allocate[int64](world, 1)), func(c *client) {
			home := c.IntN(homes)
			c.lock(mutexes[home], home)
		})
	}
}

type writeLocker interface {
	Lock(context.Context) error
	TryLock() (bool, error)
	Unlock() error
	Token() (uint64, error)
}

func (c *client) lock(m writeLocker, home int) {
	kind, lock, try, unlock := "", m.Lock, m.TryLock, m.Unlock
	if rw, ok := m.(*mutex.RWMutex); ok && c.IntN(3) > 0 {
		kind, lock, try, unlock = "R", rw.RLock, rw.TryRLock, rw.RUnlock
	}
	record := func(call string, f func(*event)) event { return c.record(event{Object: home, Call: call}, f) }
	var attempt event
	if c.IntN(3) == 0 {
		attempt = record("Try"+kind+"Lock", func(e *event) { e.Refused = !must(try()) })
	} else {
		patience := time.Hour
		if home == homes-1 {
			patience = time.Microsecond << c.IntN(16)
		}
		ctx, cancel := context.WithTimeout(context.Background(), patience)
		defer cancel()
		attempt = record(kind+"Lock", func(e *event) {
			err := lock(ctx)
			if e.Refused = errors.Is(err, context.DeadlineExceeded); !e.Refused {
				check(err)
			}
		})
	}
	if attempt.Refused {
		return
	}
	keeper := ranks - 1 - home
	value := record("Get", func(e *event) { e.Result = must(c.w.GetValue(keeper, 0)) }).Result
	if c.IntN(4) == 0 {
		time.Sleep(time.Microsecond) // so that others come while it is held
	}
	if kind == "" {
		if c.IntN(2) == 0 {
			record("Token", func(e *event) { e.Result = int64(must(m.Token())) })
		}
		record("Put", func(e *event) {
			e.Arg = value + 1
			check(errors.Join(c.w.PutValue(e.Arg, keeper, 0), c.w.Flush(keeper)))
		})
	}
	record(kind+"Unlock", func(*event) { check(unlock()) })
}

// atomics is the program of a rank that updates the first and last elements of the homes' windows.
func atomics(allocated bool) func(*comm.Comm) error {
	return func(world *comm.Comm) error {
		if allocated {
			return drive(world, must(window.Allocate[int64](world, length)), (*client).update)
		}
		return drive(world, must(window.Create(world, make([]int64, length))), (*client).update)
	}
}

func (c *client) update() {
	home, disp := c.IntN(homes), c.IntN(2)*(length-1)
	e := event{Object: home*length + disp, Arg: 1 + c.Int64N(1<<40)}
	e.Call = []string{"Sum", "Xor", "Max", "Replace", "NoOp", "CompareAndSwap", "Accumulate", "GetAccumulate"}[c.IntN(8)]
	switch e.Call {
	case "CompareAndSwap":
		e.Expected = must(c.w.FetchAndOp(0, home, disp, rma.NoOp))
		c.record(e, func(e *event) { e.Result = must(c.w.CompareAndSwap(e.Expected, e.Arg, home, disp)) })
	case "Accumulate":
		c.record(e, func(e *event) {
			check(errors.Join(c.w.Accumulate([]int64{e.Arg}, home, disp, rma.Sum), c.w.Flush(home)))
		})
	case "GetAccumulate": // of the whole window: one call on each element
		old, terms := make([]int64, length), slices.Repeat([]int64{e.Arg}, length)
		e.Call, e.Object = "Sum", home*length
		e = c.record(e, func(e *event) {
			check(c.w.GetAccumulate(old, terms, home, 0, rma.Sum))
			check(c.w.Flush(home))
			e.Result = old[0]
		})
		e.Object, e.Result = e.Object+length-1, old[length-1]
		c.events = append(c.events, e)
	default:
		op := map[string]rma.Op{"Sum": rma.Sum, "Xor": rma.Xor, "Max": rma.Max, "Replace": rma.Replace, "NoOp": rma.NoOp}[e.Call]
		c.record(e, func(e *event) { e.Result = must(c.w.FetchAndOp(e.Arg, home, disp, op)) })
	}
}
