//go:build linux

package linear

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/onesided/onesided/comm"
	"github.com/onesided/onesided/mutex"
	"github.com/onesided/onesided/test/jobtest"
)

const (
	mortalRanks = 5
	victims     = 2 // the first ranks, so that the semaphore moves twice
	keys        = 8 // the objects from 0; the semaphore is the next
	permits     = 4
)

// deaths is the program of a rank that uses keys and a semaphore. A victim has one goroutine, and kills itself
// between two calls, so every call that has begun is in its history.
func deaths(world *comm.Comm) error {
	k, s := must(mutex.CreateKeyed(world)), must(mutex.CreateSemaphore(world, permits))
	must(world.Agree(true))
	c := &client{id: world.Rank(), Rand: rand.New(rand.NewPCG(uint64(os.Getpid()), 0))}
	report := func() error { return json.NewEncoder(os.Stdout).Encode(c.events) }
	last := turns/4 + c.IntN(turns)
	for turn := range 3 * turns {
		inside := func() {
			if c.id < victims && turn >= last {
				for object := range keys + 1 {
					c.events = append(c.events, event{Client: c.id, Object: object, Call: "Die", Start: now(), End: math.MaxInt64})
				}
				check(errors.Join(report(), syscall.Kill(os.Getpid(), syscall.SIGKILL)))
				select {}
			}
			time.Sleep(time.Duration(c.IntN(2)))
		}
		if object := c.IntN(keys + 3); object < keys {
			c.useKey(k.For(fmt.Sprint(object)), object, inside)
		} else {
			c.usePermits(s, inside)
		}
	}
	must(world.Agree(true))
	return report()
}

func (c *client) useKey(m *mutex.Mutex, key int, inside func()) {
	record := func(call string, f func(*event)) { c.record(event{Object: key, Call: call}, f) }
	for err := mutex.ErrOwnerDied; err != nil; {
		record("Lock", func(e *event) {
			err = m.Lock(context.Background())
			e.Refused = err != nil
		})
		if errors.Is(err, mutex.ErrOwnerDied) {
			check(m.Recover(context.Background(), func(int) error { record("Repair", func(*event) {}); return nil }))
		} else {
			check(err)
		}
	}
	record("Token", func(e *event) { e.Result = int64(must(m.Token())) })
	inside()
	record("Unlock", func(*event) { check(m.Unlock()) })
}

func (c *client) usePermits(s *mutex.Semaphore, inside func()) {
	e := event{Object: keys, Call: "Acquire", Arg: 1 + c.Int64N(permits)}
	c.record(e, func(*event) { check(s.Acquire(context.Background(), e.Arg)) })
	inside()
	e.Call = "Release"
	c.record(e, func(*event) { check(s.Release(e.Arg)) })
}

// mortal is a key or the semaphore.
type mortal struct {
	held    [mortalRanks]int64
	damaged bool // a rank died holding the key
	token   int64
}

var mortalModel = model(func(s mortal, e event) (ok bool, _ mortal) {
	var held int64
	for _, n := range s.held {
		held += n
	}
	switch ok = true; {
	case e.Refused:
	case e.Call == "Lock":
		ok, s.held[e.Client] = held == 0 && !s.damaged, 1
	case e.Call == "Acquire":
		ok, s.held[e.Client] = held+e.Arg <= permits, e.Arg
	case e.Call == "Repair":
		ok, s.damaged = held == 0, false
	case e.Call == "Token":
		ok, s.token = e.Result > s.token, e.Result
	default:
		s.damaged = s.damaged || e.Call == "Die" && s.held[e.Client] != 0
		s.held[e.Client] = 0
	}
	return ok, s
})

func TestKeysAndSemaphoresAcrossDeaths(t *testing.T) {
	for _, transport := range []string{"shm", "tcp", "shm", "tcp"} {
		job := jobtest.Job{Program: "deaths", Ranks: mortalRanks, KeepGoing: true, Env: []string{"RMA_TRANSPORT=" + transport}}
		history := historyOf(t, job)
		for _, call := range []string{"Die", "Repair", "Release"} {
			if !slices.ContainsFunc(history, func(e event) bool { return e.Call == call }) {
				t.Errorf("%s: no call of %s", transport, call)
			}
		}
		if !linearizable(mortalModel, history) {
			t.Errorf("%s: not linearizable:\n%s", transport, must(json.Marshal(history)))
		}
	}
}
