// Worksteal counts the solutions of the eleven queens puzzle, in tasks of uneven size. All tasks
// start on rank 0. A rank that has none steals half of another's, under that rank's mutex, while
// the victim computes on.
//
//	rmarun -n 4 worksteal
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
	queens    = 11
	tasks     = queens * queens // one for each way to place the first two
	solutions = 2680
)

// span is the tasks from First up to End.
type span struct{ First, End int32 }

// pool holds one span, and one mutex, on each rank.
type pool struct {
	spans   *window.Window[span]
	mutexes *mutex.Group
}

// update changes a rank's span under its mutex.
func (p pool) update(rank int, change func(*span)) (err error) {
	m, err := p.mutexes.Mutex(rank, 0)
	if err != nil {
		return err
	}
	if err := m.Lock(context.Background()); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, m.Unlock()) }()

	s, err := p.spans.GetValue(rank, 0)
	if err != nil {
		return err
	}
	change(&s)
	return errors.Join(p.spans.PutValue(s, rank, 0), p.spans.Flush(rank))
}

// take returns one of this rank's tasks, or else the first of those that it steals. It returns -1
// once it has found all spans empty: a task that it missed is with a thief, who will do it.
func (p pool) take() (task int32, stolen bool, err error) {
	me := p.spans.Rank()
	for _, rank := range append([]int{me}, rand.Perm(p.spans.Size())...) {
		var loot span
		err := p.update(rank, func(s *span) {
			n := (s.End - s.First + 1) / 2
			if rank == me {
				n = min(n, 1)
			}
			loot = span{s.End - n, s.End}
			s.End -= n
		})
		if err == nil && loot.End-loot.First > 1 {
			err = p.update(me, func(s *span) { *s = span{loot.First + 1, loot.End} })
		}
		if err != nil || loot.First < loot.End {
			return loot.First, rank != me, err
		}
	}
	return -1, false, nil
}

// count returns the ways to fill the remaining rows. Each mask has a bit for each column that the
// queens so far attack in this row, and first fixes the queens of the next few rows.
func count(first []int32, down, left, right uint) (ways int64) {
	const all = 1<<queens - 1
	if down == all {
		return 1
	}
	free := all &^ (down | left | right)
	if len(first) > 0 {
		free, first = free&(1<<first[0]), first[1:]
	}
	for ; free != 0; free &= free - 1 {
		queen := free & -free
		ways += count(first, down|queen, (left|queen)<<1, (right|queen)>>1)
	}
	return ways
}

func main() { comm.Main(run) }

func run(world *comm.Comm) error {
	mutexes, err := mutex.Create(world, 1)
	if err != nil {
		return err
	}
	defer mutexes.Close()
	w, err := window.Allocate[span](world, 1)
	if err != nil {
		return err
	}
	defer w.Close()
	if world.Rank() == 0 {
		w.Local()[0] = span{0, tasks}
	}
	if err := errors.Join(w.Fence(), w.LockAll()); err != nil {
		return err
	}

	var done, found, thefts int64
	for {
		task, stolen, err := pool{w, mutexes}.take()
		if err != nil {
			return err
		}
		if task < 0 {
			break
		}
		if stolen {
			thefts++
		}
		done++
		found += count([]int32{task / queens, task % queens}, 0, 0, 0)
	}

	sums := []int64{done, found, thefts}
	if err := errors.Join(w.UnlockAll(), comm.Allreduce(world, sums, sums, rma.Sum)); err != nil {
		return err
	}
	if done, found, thefts = sums[0], sums[1], sums[2]; done != tasks || found != solutions {
		return fmt.Errorf("%d tasks found %d solutions, want %d and %d", done, found, tasks, solutions)
	}
	if world.Rank() == 0 {
		fmt.Printf("ok: %d solutions from %d tasks, after %d thefts\n", found, done, thefts)
	}
	return errors.Join(w.Free(), mutexes.Free())
}
