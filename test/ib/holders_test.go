//go:build ib && rmadebug

package ib_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/onesided/onesided/comm"
	"github.com/onesided/onesided/mutex"
	"github.com/onesided/onesided/rma"
	"github.com/onesided/onesided/test/jobtest"
	"github.com/onesided/onesided/window"
)

// The roles of the three ranks. The holder is rank 0, which is not special.
const holder, home, other = 0, 1, 2

func TestFailures(t *testing.T) {
	for _, program := range []struct {
		name, timeout string
		survivors     int
	}{
		{"dead", "60s", 2},
		{"bystander", "60s", 1},
		{"returning", "6s", 3},
	} {
		// A mutex takes hardware atomics in the first job, and active messages in the second.
		for name, c := range map[string]struct {
			env   string
			parts []ranks
		}{
			"verbs":    {forced, []ranks{{n: 3}}},
			"with-shm": {"RMA_TRANSPORT=", []ranks{elsewhere(1), {n: 2}}},
		} {
			t.Run(program.name+"/"+name, func(t *testing.T) {
				job := jobtest.Job{Program: program.name, KeepGoing: true, Env: []string{c.env, "RMA_TIMEOUT=" + program.timeout}}
				if r := succeed(t, job, c.parts...); strings.Count(r.Stdout, "survived") != program.survivors {
					t.Errorf("want %d survivors:\n%s%s", program.survivors, r.Stdout, r.Stderr)
				}
			})
		}
	}
}

// A scene has a mutex that the holder holds, with one of two equal words written.
type scene struct {
	world *comm.Comm
	pids  []int
	w     *window.Window[int64]
	g     *mutex.Group
	m     *mutex.Mutex
	token uint64 // the holder's
}

func newScene(world *comm.Comm) *scene {
	s := &scene{world: world, pids: pids(world), w: must(window.Allocate[int64](world, 3)), g: must(mutex.Create(world, 1))}
	s.m = must(s.g.Mutex(home, 0))
	check(s.w.LockAll())
	token := []uint64{0}
	if world.Rank() == holder {
		check(s.m.Lock(forever), s.w.PutValue(5, home, 0), s.w.PutValue(5, other, 0), s.w.FlushAll())
		token[0] = must(s.m.Token())
	}
	check(comm.Bcast(world, token, holder), world.Barrier())
	s.token = token[0]
	return s
}

// queuePairs asks the kernel how many a process has. It lists each under the thread that made it.
func queuePairs(pid int) (n int) {
	list := string(must(exec.Command("rdma", "resource", "show", "qp").Output()))
	for _, thread := range must(os.ReadDir(fmt.Sprintf("/proc/%d/task", pid))) {
		n += strings.Count(list, " pid "+thread.Name()+" ")
	}
	return n
}

// survive is the survivors' part. The rank other ends the holder while both want the mutex.
func (s *scene) survive(end func(pid int)) {
	pairs := map[int]int{home: queuePairs(s.pids[home]), other: queuePairs(s.pids[other])}
	peer := home + other - s.world.Rank()
	must(comm.Sendrecv(s.world, []byte{0}, peer, 0, []byte{0}, peer, 0))
	if s.world.Rank() == other {
		go end(s.pids[holder])
	}
	refused(s.m.Lock(forever), mutex.ErrOwnerDied, "")
	refused(errOf(s.m.TryLock()), mutex.ErrOwnerDied, "")
	must(comm.Sendrecv(s.world, []byte{0}, peer, 0, []byte{0}, peer, 0))
	check(s.m.Recover(forever, func(dead int) error {
		equal("the dead rank", dead, holder)
		for rank, before := range pairs {
			equal("the queue pairs of a survivor during the repair", queuePairs(s.pids[rank]), before-1)
		}
		equal("the token has grown", must(s.m.Token()) > s.token, true)
		check(s.w.PutValue(must(s.w.GetValue(home, 0)), home, 1), errOf(s.w.FetchAndOp(1, home, 2, rma.Sum)))
		return s.w.Flush(home)
	}))
	check(s.m.Lock(forever))
	equal("the repaired word", must(s.w.GetValue(home, 1)), 5)
	equal("the repairs", must(s.w.GetValue(home, 2)), 1)
	check(s.m.Unlock())
	refused(errOf(s.w.GetValue(holder, 0)), rma.ErrRankFailed, "")
}

// finish shows that the survivors can go on, on a communicator of their own.
func (s *scene) finish() {
	rest := must(s.world.Shrink())
	w := must(window.Allocate[int64](rest, 1))
	check(w.Fence(), w.PutValue(9, (rest.Rank()+1)%rest.Size(), 0), w.Fence())
	equal("a put between survivors", w.Local()[0], 9)
	check(w.Free(), rest.Close())
	fmt.Println("survived")
}

func kill(pid int) { check(syscall.Kill(pid, syscall.SIGKILL)) }

func loseAHolder(world *comm.Comm) {
	s := newScene(world)
	if world.Rank() == holder {
		time.Sleep(time.Hour)
	}
	s.survive(kill)
	s.finish()
}

// loseAWaiterAndTheHome has the rank other outlive a waiter, and then the home.
func loseAWaiterAndTheHome(world *comm.Comm) {
	s := newScene(world)
	if world.Rank() == holder {
		check(s.m.Unlock())
	} else if world.Rank() == other {
		check(s.m.Lock(forever))
	}
	switch check(world.Barrier()); world.Rank() {
	case holder:
		ctx, cancel := context.WithTimeout(forever, 100*time.Millisecond)
		defer cancel()
		refused(s.m.Lock(ctx), context.DeadlineExceeded, "")
		time.AfterFunc(200*time.Millisecond, func() { // at any step of the next wait
			equal("a try, which follows the request to the home", must(s.m.TryLock()), false)
			kill(os.Getpid())
		})
		check(s.m.Lock(forever))
	case other:
		refused(errOf(comm.Recv(world, []byte{0}, holder, 0)), rma.ErrRankFailed, "")
		check(s.m.Unlock(), s.m.Lock(forever), s.m.Unlock())
		kill(s.pids[home])
		refused(errOf(comm.Recv(world, []byte{0}, home, 0)), rma.ErrRankFailed, "")
		refused(s.m.Lock(forever), mutex.ErrOwnerDied, "")
		check(s.m.Recover(forever, func(int) error { return nil }), s.m.Lock(forever), s.m.Unlock())
		s.finish()
		return
	}
	time.Sleep(time.Hour)
}

// returning stops the holder for longer than RMA_TIMEOUT, and lets it go on after the repair.
func returning() {
	resumed := make(chan os.Signal, 1)
	signal.Notify(resumed, syscall.SIGCONT)
	world := must(comm.Init())
	s := newScene(world)
	if world.Rank() == holder {
		<-resumed
		for _, target := range []int{home, other} {
			refused(errors.Join(s.w.PutValue(666, target, 0), s.w.Flush(target)), rma.ErrRankFailed, "")
			refused(errOf(s.w.FetchAndOp(666, target, 0, rma.Sum)), rma.ErrRankFailed, "")
		}
		refused(s.m.Unlock(), rma.ErrRankFailed, "")
		fmt.Println("survived, and was refused")
		return
	}
	s.survive(stop)
	if world.Rank() == other {
		check(s.m.Lock(forever), syscall.Kill(s.pids[holder], syscall.SIGCONT))
	}
	for !inState(s.pids[holder], "Z") {
		time.Sleep(10 * time.Millisecond) // only a parent can wait for it
	}
	if equal("the word that the holder wrote to", s.w.Local()[0], 5); world.Rank() == other {
		check(s.m.Unlock())
	}
	s.finish()
	check(world.Close())
}
