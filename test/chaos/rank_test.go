//go:build chaos

package chaos

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"syscall"
	"time"

	"github.com/onesided/onesided/comm"
	"github.com/onesided/onesided/mutex"
	"github.com/onesided/onesided/rma"
	"github.com/onesided/onesided/window"
)

// What a round tells a rank, in lines on its standard input.
const (
	orderStart  = "start"
	orderSuffer = "suffer" // from a fault of its own making, until it is calm
	orderGo     = "go"     // leave the spot
	orderCalm   = "calm"   // the fault has struck, and if brief, is over
	orderReturn = "return" // the way to the survivors is open again
	orderEnd    = "end"
)

// A rank is one process of a round. It panics on what must not happen.
type rank struct {
	plan
	*rand.Rand
	world  *comm.Comm
	me     int
	orders map[string]chan struct{}
	turns  int
	dwelt  bool

	mutex   writeLocker
	data    *window.Window[int64] // locked throughout
	counter *window.Window[int64] // locked for each update
	frees   []func() error
}

type writeLocker interface {
	Lock(context.Context) error
	TryLock() (bool, error)
	Unlock() error
	Token() (uint64, error)
	Recover(context.Context, func(dead int) error) error
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func must[T any](v T, err error) T {
	check(err)
	return v
}

func expect(ok bool, format string, args ...any) {
	if !ok {
		panic(fmt.Sprintf(format, args...))
	}
}

// say reports to the round at once, as the rank may be dead a moment later.
func say(word string, values ...int64) {
	check(json.NewEncoder(os.Stdout).Encode(report{word, values}))
}

func beRank(encoded string) {
	r := &rank{orders: map[string]chan struct{}{}}
	check(json.Unmarshal([]byte(encoded), &r.plan))
	for _, order := range []string{orderStart, orderSuffer, orderGo, orderCalm, orderReturn, orderEnd} {
		r.orders[order] = make(chan struct{})
	}
	go func() {
		for in := bufio.NewScanner(os.Stdin); in.Scan(); {
			if !r.told(in.Text()) {
				close(r.orders[in.Text()])
			}
		}
	}()
	say(saysUp)
	<-r.orders[orderStart]
	comm.Main(r.live)
}

func (r *rank) told(order string) bool {
	select {
	case <-r.orders[order]:
		return true
	default:
		return false
	}
}

func (r *rank) lost(ranks ...int) bool {
	failed := r.world.Failed()
	return !slices.ContainsFunc(ranks, func(rank int) bool { return !slices.Contains(failed, rank) })
}

func (r *rank) live(world *comm.Comm) error {
	r.world, r.me = world, world.Rank()
	r.Rand = rand.New(rand.NewPCG(uint64(r.Seed), uint64(r.me)))
	r.setUp()
	go r.suffer()
	say(saysReady)
	r.work()
	say(saysThrough)
	if r.Brief == 0 && slices.Contains(r.doomed(), r.me) {
		<-r.orders[orderReturn]
		if r.haunt(); r.Aborts {
			world.Revoke()
			world.Abort(abortStatus)
		}
	} else {
		<-r.orders[orderEnd]
	}
	return r.finish()
}

func (r *rank) setUp() {
	if r.Readers {
		g := must(mutex.CreateRW(r.world, 1, mutex.Quantum(r.Quantum)))
		r.mutex, r.frees = must(g.Mutex(r.Home, 0)), append(r.frees, g.Free)
	} else if r.Keyed {
		k := must(mutex.CreateKeyed(r.world, mutex.Quantum(r.Quantum)))
		for i := 0; r.mutex == nil; i++ {
			if e, _ := errors.AsType[*rma.Error](k.For(fmt.Sprint(i)).Unlock()); e.Rank == r.Home {
				r.mutex, r.frees = k.For(fmt.Sprint(i)), append(r.frees, k.Free)
			}
		}
	} else {
		g := must(mutex.Create(r.world, 1, mutex.Quantum(r.Quantum)))
		r.mutex, r.frees = must(g.Mutex(r.Home, 0)), append(r.frees, g.Free)
	}
	expose := func(n int) *window.Window[int64] {
		if r.Created {
			return must(window.Create(r.world, make([]int64, n)))
		}
		return must(window.Allocate[int64](r.world, n))
	}
	r.data, r.counter = expose(atVector+vectorLength), expose(1)
	r.frees = append(r.frees, r.data.Free, r.counter.Free)
	check(r.data.LockAll())
	check(r.world.Barrier())
}

// work takes turns until the keeper is lost, or some more have succeeded after the fault.
func (r *rank) work() {
	const encore, fullSpeed = 5, 40
	for left := encore; left > 0 && !r.lost(r.Keeper); r.turns++ {
		settled := r.told(orderCalm) && (r.Brief != 0 || r.lost(r.doomed()...))
		if settled {
			left--
		} else if r.turns > fullSpeed && (r.told(orderCalm) || r.Brief != 0 || r.turns > 10*fullSpeed) {
			time.Sleep(20 * time.Millisecond) // other rounds need the cores while this one waits for a timeout
		}
		if r.me == r.Dweller && r.Spot == "" && r.due() {
			say(saysAt)
		}
		r.tolerate(r.write(), r.Keeper)
		r.tolerate(r.read(), r.Keeper)
		r.tolerate(r.drawTicket(), r.Keeper)
		r.tolerate(r.accumulate(), r.Keeper)
		r.tolerate(r.updateInEpoch(), r.Keeper)
	}
}

// tolerate lets an error pass only if it names a rank that the call needed, and that is lost; or if it says that
// a rank which was struck has no quorum.
func (r *rank) tolerate(err error, needed ...int) {
	if errors.Is(err, rma.ErrNoQuorum) && !r.Harmless && slices.Contains(r.struck(), r.me) {
		return
	}
	if e, ok := errors.AsType[*rma.Error](err); !ok || !errors.Is(err, rma.ErrRankFailed) ||
		!slices.Contains(needed, e.Rank) || !r.lost(e.Rank) {
		check(err)
	}
}

// due reports, once, that it is time to dwell.
func (r *rank) due() bool {
	due := !r.dwelt && r.turns >= r.After
	r.dwelt = r.dwelt || due
	return due
}

func (r *rank) dwellsAt(spot string) bool {
	first := r.me == r.FirstVictim && spot == writing
	return (first || r.me == r.Dweller && spot == r.Spot) && r.due()
}

func (r *rank) pass(spot string) {
	if r.dwellsAt(spot) {
		say(saysAt)
		<-r.orders[orderGo]
	}
}

const abortStatus = 7

// suffer brings about the faults that lie inside a process.
func (r *rank) suffer() {
	<-r.orders[orderSuffer]
	if r.Fault == busy {
		for range 300 {
			go func() {
				for !r.told(orderCalm) {
				}
			}()
		}
		return
	}
	var limit syscall.Rlimit
	check(syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit))
	check(syscall.Setrlimit(syscall.RLIMIT_NOFILE, &syscall.Rlimit{Cur: 3, Max: limit.Max}))
	for fd := range 100 {
		if peer, _ := syscall.Getpeername(fd); peer != nil {
			_ = syscall.Shutdown(fd, syscall.SHUT_RDWR) // it may be closed by now
		}
	}
	<-r.orders[orderCalm]
	check(syscall.Setrlimit(syscall.RLIMIT_NOFILE, &limit))
}

// haunt is what a rank does when it is back: nothing that it tries on the survivors may work.
func (r *rank) haunt() {
	poison := []int64{-1}
	for target := range r.Hosts {
		if slices.Contains(r.doomed(), target) {
			continue
		}
		_ = r.data.Put(poison, target, atCanary) // the flush must tell, if these do not
		_ = r.data.Accumulate(poison, target, atCanary, rma.Sum)
		_, swapped := r.data.CompareAndSwap(0, -1, target, atCanary)
		for _, err := range []error{swapped, r.data.Flush(target), comm.Send(r.world, poison, target, 0)} {
			expect(errors.Is(err, rma.ErrRankFailed), "a call on rank %d, which has cut this one off: %v", target, err)
		}
	}
	_, err := r.mutex.TryLock()
	expect(errors.Is(err, rma.ErrNoQuorum), "TryLock on a rank that is cut off: %v", err)
}

// finish reports the state of the data, and of the ranks that this one can still reach.
func (r *rank) finish() error {
	side, err := r.world.Shrink()
	var members []int64
	for rank := 0; rank < side.Size(); rank++ {
		member, _ := side.Translate(rank, r.world)
		members = append(members, int64(member))
	}
	if say(saysSide, members...); err == nil {
		_, err = r.world.Agree(true)
	}
	expect(err == nil || errors.Is(err, rma.ErrNoQuorum) && !r.Harmless && slices.Contains(r.struck(), r.me), "Shrink or Agree: %v", err)
	check(r.data.Sync())
	local := r.data.Local()
	expect(local[atCanary] == 0, "a lost rank has written %d here", local[atCanary])
	if vector := local[atVector:]; r.me == r.Keeper {
		say(saysTotals, local[atCount], local[atTickets], r.counter.Local()[0], slices.Min(vector), slices.Max(vector))
	}
	if side != nil && (r.Brief == 0 || r.Harmless) {
		check(side.Barrier())
	}
	if err := r.data.UnlockAll(); !errors.Is(err, rma.ErrRankFailed) {
		check(err)
	}
	for _, free := range r.frees {
		check(free())
	}
	return nil
}
