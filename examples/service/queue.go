package main

import (
	"context"
	"errors"

	"github.com/onesided/onesided/comm"
	"github.com/onesided/onesided/mutex"
	"github.com/onesided/onesided/window"
)

// The elements of a queue's window.
const (
	pushed = iota
	popped
	slots
	room = 4
)

// A queue passes the numbers of the transfers from the leader to the workers.
type queue struct {
	w                 *window.Window[int64]
	keeper            int
	guard             *mutex.Mutex
	notFull, notEmpty *mutex.Cond
}

func newQueue(world *comm.Comm, guard *mutex.Mutex, keeper int) (*queue, error) {
	w, err := window.Allocate[int64](world, slots+room)
	if err != nil {
		return nil, err
	}
	return &queue{w, keeper, guard, guard.Cond(0), guard.Cond(1)}, w.LockAll()
}

// await returns the queue's state, with its mutex held, once ready says true of it.
func (q *queue) await(ctx context.Context, c *mutex.Cond, ready func(state []int64) bool) ([]int64, error) {
	state := make([]int64, slots+room)
	for {
		_, err := lockAll(ctx, q.guard)
		for err == nil {
			if err = errors.Join(q.w.Get(state, q.keeper, 0), q.w.Flush(q.keeper)); err == nil && ready(state) {
				return state, nil
			} else if err == nil {
				err = c.Wait(ctx)
			}
		}
		if !errors.Is(err, mutex.ErrOwnerDied) {
			return nil, err
		}
	}
}

// push adds the next transfer, and reports whether there was one. Unlock completes the puts.
func (q *queue) push(ctx context.Context) (bool, error) {
	state, err := q.await(ctx, q.notFull, func(s []int64) bool { return s[pushed]-s[popped] < room })
	if err != nil {
		return false, err
	}
	next := state[pushed]
	if next < transfers {
		err = errors.Join(q.w.PutValue(next, q.keeper, slots+int(next%room)), q.w.PutValue(next+1, q.keeper, pushed), q.notEmpty.Signal())
	}
	return next < transfers, errors.Join(err, q.guard.Unlock())
}

// pop returns the number of a transfer, or transfers once there are no more.
func (q *queue) pop(ctx context.Context) (int64, error) {
	state, err := q.await(ctx, q.notEmpty, func(s []int64) bool { return s[popped] < s[pushed] || s[popped] == transfers })
	if err != nil {
		return 0, err
	}
	if state[popped] == transfers {
		return transfers, errors.Join(q.notEmpty.Broadcast(), q.guard.Unlock())
	}
	err = errors.Join(q.w.PutValue(state[popped]+1, q.keeper, popped), q.notFull.Signal(), q.guard.Unlock())
	return state[slots+state[popped]%room], err
}
