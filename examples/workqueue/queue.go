package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/onesided/onesided/comm"
	"github.com/onesided/onesided/mutex"
	"github.com/onesided/onesided/window"
)

// The queue and its mutex live on the home rank. It must survive, as only the mutex would move.
const home = 0

// The window's displacements.
const (
	height = 0             // the number of waiting tasks
	stack  = 1             // the waiting tasks
	takers = stack + tasks // for each task, the rank that took it, or none
	length = takers + tasks
)

const none = -1

type queue struct {
	w      *window.Window[int64]
	group  *mutex.Group
	mutex  *mutex.Mutex
	doomed bool // this rank dies halfway
}

func newQueue(c *comm.Comm) (*queue, error) {
	var mem []int64
	hosted := 0
	if c.Rank() == home {
		mem, hosted = slices.Repeat([]int64{none}, length), 1
		restack(mem, none)
	}
	w, errWindow := window.Create(c, mem)
	group, errGroup := mutex.Create(c, hosted)
	if err := errors.Join(errWindow, errGroup); err != nil {
		return nil, err
	}
	m, err := group.Mutex(home, 0)
	if err := errors.Join(err, w.LockShared(home)); err != nil {
		return nil, err
	}
	// Unlike a barrier, Agree succeeds on a slow rank even if a quick one has died since.
	_, err = c.Agree(true)
	return &queue{w: w, group: group, mutex: m}, err
}

// take returns a task, or none.
func (q *queue) take() (task int64, err error) {
	if err := q.lock(); err != nil {
		return none, err
	}
	defer func() { err = errors.Join(err, q.mutex.Unlock()) }()

	n, err := q.w.GetValue(home, height)
	if err != nil {
		return none, err
	}
	if err := errors.Join(q.w.PutValue(max(n-1, 0), home, height), q.w.Flush(home)); err != nil {
		return none, err
	}
	if q.doomed && n <= tasks/2 {
		// The worst moment: the task is off the stack, and nothing says who has it.
		self, err := os.FindProcess(os.Getpid())
		if err == nil {
			err = self.Kill()
		}
		return none, err
	}
	if n == 0 {
		return none, nil
	}
	if task, err = q.w.GetValue(home, stack+int(n)-1); err != nil {
		return none, err
	}
	return task, errors.Join(q.w.PutValue(int64(q.w.Rank()), home, takers+int(task)), q.w.Flush(home))
}

// lock takes the mutex. If its holder has died, all ranks call Recover, and one of them repairs.
func (q *queue) lock() error {
	ctx := context.Background()
	for {
		if err := q.mutex.Lock(ctx); !errors.Is(err, mutex.ErrOwnerDied) {
			return err
		}
		if err := q.mutex.Recover(ctx, q.repair); err != nil {
			return err
		}
	}
}

// repair runs under the mutex. The dead rank's counts died with it, so all its tasks go back.
func (q *queue) repair(dead int) error {
	mem := make([]int64, length)
	if err := errors.Join(q.w.Get(mem, home, 0), q.w.Flush(home)); err != nil {
		return err
	}
	before := mem[height]
	restack(mem, int64(dead))
	fmt.Printf("rank %d died holding the mutex; rank %d puts back %d tasks\n", dead, q.w.Rank(), mem[height]-before)
	return errors.Join(q.w.Put(mem, home, 0), q.w.Flush(home))
}

// restack rebuilds the stack from the tasks that the dead rank took, or nobody did.
func restack(mem []int64, dead int64) {
	mem[height] = 0
	for task := range int64(tasks) {
		if taker := mem[takers+task]; taker == none || taker == dead {
			mem[takers+task], mem[stack+mem[height]] = none, task
			mem[height]++
		}
	}
}

func (q *queue) free() error { return errors.Join(q.w.Unlock(home), q.w.Free(), q.group.Free()) }
