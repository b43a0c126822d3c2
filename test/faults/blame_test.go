//go:build linux

package faults

import (
	"errors"
	"fmt"
	"os"
	"reflect"
	"runtime"
	"slices"
	"strconv"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/onesided/onesided/comm"
	"github.com/onesided/onesided/mutex"
	"github.com/onesided/onesided/rma"
	"github.com/onesided/onesided/window"
)

const timeout = 2 * time.Second

var impatient = []string{fmt.Sprint("RMA_TIMEOUT=", timeout)}

var blame = map[string]program{
	"a-short-shortage": {ranks: 8, body: func(c *comm.Comm) error { return reachShortOfDescriptors(c, 300*time.Millisecond) }},
	"a-long-shortage": {ranks: 8, only: "tcp", env: impatient, keepGoing: true, prints: "too many open files (ulimit -n is 3)",
		body: func(c *comm.Comm) error { return reachShortOfDescriptors(c, time.Hour) }},
	"a-shortage-at-the-target": {ranks: 8, env: impatient, keepGoing: true, prints: "too many open files (ulimit -n is 3)", body: reachARankThatCannotAccept},
	"broken-connections":       {ranks: 4, only: "tcp", body: breakConnections},
	"a-busy-rank":              {ranks: 8, only: "tcp", env: impatient, body: reachABusyRank},
	"a-stopped-rank":           {ranks: 3, only: "shm", env: impatient, keepGoing: true, prints: "kills rank 1", body: stopARank},
	"a-rank-that-wakes":        {ranks: 3, only: "tcp", env: impatient, keepGoing: true, body: stopARank},
	"a-debugged-rank":          {ranks: 3, env: impatient, body: debugARank},
	"three-kills-of-four":      {ranks: 4, keepGoing: true, body: outliveAll},
	"no-quorum":                {ranks: 3, only: "tcp", env: impatient, keepGoing: true, body: func(c *comm.Comm) error { return beAMinority(c, rma.ErrNoQuorum) }},
	"no-quorum-needed":         {ranks: 3, only: "tcp", env: append(impatient[:1:1], "RMA_QUORUM=0"), keepGoing: true, body: func(c *comm.Comm) error { return beAMinority(c, nil) }},
	"a-holder-that-wakes":      {ranks: 3, only: "tcp", env: impatient, keepGoing: true, body: wakeAHolder},
	"Revoke-ends-a-send":       {ranks: 2, body: revokeABlockedSend},
}

func pidsOf(c *comm.Comm) []int {
	pids := make([]int, c.Size())
	check(comm.Allgather(c, pids, []int{os.Getpid()}), c.Barrier())
	return pids
}

func awaitFailure(c *comm.Comm, ranks ...int) {
	for len(c.Failed()) < len(ranks) {
		time.Sleep(time.Millisecond)
	}
	expect(slices.Equal(c.Failed(), ranks), "rank %d says that %v failed", c.Rank(), c.Failed())
}

// Ranks 2 and 7 have no connection until rank 2 sends.
func reachShortOfDescriptors(c *comm.Comm, d time.Duration) error {
	if c.Rank() == 2 {
		var limit syscall.Rlimit
		check(syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit), syscall.Setrlimit(syscall.RLIMIT_NOFILE, &syscall.Rlimit{Cur: 3, Max: limit.Max}))
		time.AfterFunc(d, func() { check(syscall.Setrlimit(syscall.RLIMIT_NOFILE, &limit)) })
		if err := comm.Send(c, []byte{1}, 7, 0); err != nil {
			return err
		}
	}
	if d < timeout {
		return c.Barrier()
	}
	awaitFailure(c, 2)
	expect(must(c.Shrink()).Size() == 7, "more ranks than the one with the shortage are lost")
	return nil
}

// Rank 2 makes no connection of its own, so only its listener meets the shortage.
func reachARankThatCannotAccept(c *comm.Comm) error {
	if c.Rank() == 2 {
		var limit syscall.Rlimit
		check(syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit), syscall.Setrlimit(syscall.RLIMIT_NOFILE, &syscall.Rlimit{Cur: 3, Max: limit.Max}))
		for c.Failed() == nil {
			time.Sleep(10 * time.Millisecond)
		}
		return errors.New("it is isolated")
	}
	if time.Sleep(timeout / 4); c.Rank() == 7 {
		start := time.Now()
		is(errOf(comm.Sendrecv(c, []byte{1}, 2, 0, []byte{0}, 2, 0)), rma.ErrRankFailed)
		expect(time.Since(start) < 12*timeout, "it has waited as for a busy rank")
	}
	for c.Failed() == nil {
		time.Sleep(10 * time.Millisecond)
	}
	expect(must(c.Shrink()).Size() == 7, "more ranks than the one with the shortage are lost")
	return nil
}

func breakConnections(c *comm.Comm) error {
	const rounds = 300
	w, ones := must(window.Allocate[int64](c, 1<<13)), slices.Repeat([]int64{1}, 1<<13)
	check(w.LockAll())
	for round := range rounds {
		check(w.Accumulate(ones, (c.Rank()+1+round%3)%4, 0, rma.Sum))
		for fd := 0; fd < 64 && round%50 == 10*c.Rank(); fd++ {
			if peer, _ := syscall.Getpeername(fd); reflect.TypeOf(peer) == reflect.TypeFor[*syscall.SockaddrInet4]() {
				_ = syscall.Shutdown(fd, syscall.SHUT_RDWR) // it may be broken already
			}
		}
	}
	check(w.UnlockAll(), c.Barrier())
	expect(slices.Min(w.Local()) == rounds && slices.Max(w.Local()) == rounds, "%d to %d updates", slices.Min(w.Local()), slices.Max(w.Local()))
	return w.Free()
}

func reachABusyRank(c *comm.Comm) error {
	switch end := time.Now().Add(2 * timeout); c.Rank() {
	case 7:
		for range 1000 {
			go func() {
				for time.Now().Before(end) {
				}
			}()
		}
		check(errOf(comm.Recv(c, []byte{0}, comm.AnySource, 0)))
	case 2:
		time.Sleep(timeout / 8)
		check(comm.Send(c, []byte{1}, 7, 0))
	}
	return c.Barrier()
}

// A rank that comes back can neither revoke nor abort.
func stopARank(c *comm.Comm) error {
	pids := pidsOf(c)
	if c.Rank() == 1 {
		check(syscall.Kill(pids[1], syscall.SIGSTOP))
		time.Sleep(10 * time.Millisecond) // the signal may stop this thread last
		c.Revoke()
		c.Abort(3)
	}
	awaitFailure(c, 1)
	rest := must(c.Shrink())
	if c.Transport(1) == "tcp" {
		_ = syscall.Kill(pids[1], syscall.SIGCONT) // the other survivor may have been first
	}
	time.Sleep(timeout / 2)
	expect(rest.Size() == 2, "%d ranks go on", rest.Size())
	return errors.Join(rest.Barrier(), errOf(comm.Sendrecv(c, []byte{0}, 2-c.Rank(), 0, []byte{0}, 2-c.Rank(), 0)))
}

func debugARank(c *comm.Comm) error {
	_ = unix.Prctl(unix.PR_SET_PTRACER, unix.PR_SET_PTRACER_ANY, 0, 0, 0) // only Yama knows it
	if pids := pidsOf(c); c.Rank() == 0 {
		runtime.LockOSThread() // a tracer is a thread
		check(unix.PtraceSeize(pids[1]))
		for _, task := range must(os.ReadDir(fmt.Sprintf("/proc/%d/task", pids[1]))) {
			thread := must(strconv.Atoi(task.Name()))
			expect(thread == pids[1] || unix.PtraceSeize(thread) == nil, "cannot attach to thread %d", thread)
			check(unix.PtraceInterrupt(thread))
			defer func() { check(unix.PtraceDetach(thread)) }()
		}
		time.Sleep(2 * timeout)
		expect(c.Failed() == nil, "%v failed", c.Failed())
		return nil
	}
	return nil
}

func outliveAll(c *comm.Comm) error {
	if pids := pidsOf(c); c.Rank() < 3 {
		time.Sleep(100 * time.Millisecond) // the others leave the barrier
		check(syscall.Kill(pids[c.Rank()], syscall.SIGKILL))
		select {}
	}
	expect(must(c.Shrink()).Size() == 1, "the dead go on")
	return nil
}

// Silence is no evidence of an end.
func beAMinority(c *comm.Comm, want error) error {
	pids := pidsOf(c)
	if c.Rank() > 0 {
		check(syscall.Kill(pids[c.Rank()], syscall.SIGSTOP))
		time.Sleep(time.Hour)
	}
	defer func() { check(syscall.Kill(pids[1], syscall.SIGKILL), syscall.Kill(pids[2], syscall.SIGKILL)) }()
	is(errOf(c.Agree(true)), want)
	is(errOf(c.Shrink()), want)
	expect(errors.Is(rma.ErrNoQuorum, rma.ErrRankFailed), "ErrNoQuorum is no ErrRankFailed")
	return nil
}

func wakeAHolder(c *comm.Comm) error {
	m := must(must(mutex.Create(c, 1)).Mutex(0, 0))
	if c.Rank() == 2 {
		check(m.Lock(forever), errOf(m.Token()))
	}
	switch pids := pidsOf(c); c.Rank() {
	case 2:
		check(syscall.Kill(pids[2], syscall.SIGSTOP))
		time.Sleep(10 * time.Millisecond) // the signal may stop this thread last
		is(errOf(m.Token()), rma.ErrRankFailed)
	case 0:
		is(m.Lock(forever), mutex.ErrOwnerDied)
		return m.Recover(forever, func(int) error { return syscall.Kill(pids[2], syscall.SIGCONT) })
	}
	return nil
}

func revokeABlockedSend(c *comm.Comm) (err error) {
	w := must(window.Create(c, make([]byte, 1<<20)))
	check(w.LockAll(window.NoCheck))
	if pids := pidsOf(c); c.Rank() == 0 {
		check(syscall.Kill(pids[1], syscall.SIGSTOP))
		time.AfterFunc(500*time.Millisecond, c.Revoke)
		for data := make([]byte, 1<<20); err == nil; {
			err = w.Put(data, 1, 0)
		}
		is(err, rma.ErrRevoked)
		return syscall.Kill(pids[1], syscall.SIGCONT)
	}
	return nil
}
