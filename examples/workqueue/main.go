// Workqueue counts primes from a queue of tasks, and loses a rank on the way. Once half of the tasks
// are taken, the last rank kills itself while it holds the queue's mutex, in the middle of an
// update. The others repair the queue, redo the dead rank's tasks, and add up their counts on a
// communicator of the survivors. A job of one rank loses nobody.
//
//	rmarun -keep-going -n 4 workqueue
package main

import (
	"errors"
	"fmt"
	"math/big"

	"github.com/onesided/onesided/comm"
	"github.com/onesided/onesided/rma"
)

const (
	tasks   = 100
	perTask = 1000
	primes  = 9592 // below tasks*perTask
)

func main() { comm.Main(run) }

func run(world *comm.Comm) error {
	q, err := newQueue(world)
	if err != nil {
		return err
	}
	defer q.w.Close()
	defer q.group.Close()
	q.doomed = world.Rank() > 0 && world.Rank() == world.Size()-1

	early, err := drain(q)
	if err != nil {
		return err
	}
	// Shrink waits until each rank has come here or died. One that died after the others had found
	// the queue empty left tasks behind, so look again.
	survivors, err := world.Shrink()
	if err != nil {
		return err
	}
	late, err := drain(q)
	if err != nil {
		return err
	}

	total := []int64{early + late}
	if err := comm.Allreduce(survivors, total, total, rma.Sum); err != nil {
		return err
	}
	if total[0] != primes {
		return fmt.Errorf("counted %d primes, want %d", total[0], primes)
	}
	if survivors.Rank() == 0 {
		fmt.Printf("ok: %d primes, counted by %d of %d ranks\n", total[0], survivors.Size(), world.Size())
	}
	return errors.Join(q.free(), survivors.Close())
}

// drain does tasks until there are none, and returns the number of primes in them.
func drain(q *queue) (count int64, err error) {
	for {
		task, err := q.take()
		if err != nil || task == none {
			return count, err
		}
		for n := task * perTask; n < (task+1)*perTask; n++ {
			if big.NewInt(n).ProbablyPrime(0) { // exact below 2^64
				count++
			}
		}
	}
}
