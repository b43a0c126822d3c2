package group

import (
	"errors"
	"fmt"
	"runtime"
	"sync/atomic"

	"github.com/onesided/onesided/internal/membership"
	"github.com/onesided/onesided/internal/sys"
	"github.com/onesided/onesided/rma"
)

// A group ends on each rank in four steps:
//
//  1. It is marked closed. From then on Err and Enter fail, and every wait is woken.
//  2. Its Resource drains the calls in flight, and gives up this rank's locks.
//  3. The rank votes to finalize. Until all live members have, it goes on serving them.
//  4. The Resource releases its memory.
//
// So no rank's memory goes while a call on any rank can still use it.
type lifetime struct {
	closed    atomic.Pointer[error]
	closing   atomic.Bool   // set before closed
	calls     atomic.Int32  // between Enter and Exit
	left      chan struct{} // closed after step 2
	ended     chan struct{} // of the world; closed once its Close is through
	finalized atomic.Bool
	detached  atomic.Bool // nobody waits to take step 4
}

// Resource is the service of a window, which has memory that members use.
type Resource interface {
	Service
	// Open comes once the group has its members, and before its first message.
	Open()
	// Slow closes every path to a rank that asks neither Err nor Gone. It comes before the group's end
	// or a loss shows in those, so that no call succeeds after another has failed. It must not wait.
	Slow(rank int)
	// Leave is step 2, and Release step 4.
	Leave()
	Release()
}

var (
	errNil  = fmt.Errorf("%w: nil communicator", rma.ErrArg)
	errZero = fmt.Errorf("%w: a zero communicator; get one from Main, Init, Local or Join", rma.ErrClosed)
)

// Err returns nil if the group is usable. Otherwise it wraps rma.ErrClosed or rma.ErrRevoked, or
// rma.ErrArg for a nil group.
func (g *Group) Err() error {
	if err := g.Usable(); err != nil || !g.family.revoked.Load() {
		return err
	}
	return rma.ErrRevoked
}

// Usable is Err for the calls that work on a revoked group.
func (g *Group) Usable() error {
	if g == nil {
		return errNil
	}
	if g.family == nil {
		return errZero
	}
	if err := g.closed.Load(); err != nil {
		return *err
	}
	return nil
}

// Enter is Err, but if that is nil, Drain waits until the caller calls Exit. The caller must look at
// Err in every wait, and must not call the program's code meanwhile.
func (g *Group) Enter() error {
	if err := g.Err(); err != nil {
		return err
	}
	if g.calls.Add(1); g.closed.Load() != nil {
		g.Exit()
		return g.Usable()
	}
	return nil
}

// Exit undoes Enter.
func (g *Group) Exit() { g.calls.Add(-1) }

// Drain waits for the calls that entered a group which is closed now.
func (g *Group) Drain() {
	for backoff := (sys.Backoff{}); g.calls.Load() != 0; backoff.Pause() {
		runtime.Gosched()
	}
}

func (g *Group) slowAll() {
	for rank := 0; g.resource != nil && rank < g.Size(); rank++ {
		g.resource.Slow(rank)
	}
}

// markClosed takes step 1, which only one Free or Close can do.
func (g *Group) markClosed(cause *error) error {
	if err := g.Usable(); err != nil {
		return err
	}
	if g.closing.Swap(true) {
		return *cause
	}
	g.slowAll()
	g.closed.CompareAndSwap(nil, cause)
	g.stop()
	return nil
}

// stop ends every wait, after Err has become non-nil.
func (g *Group) stop() {
	for _, s := range g.services {
		if s != nil {
			s.Stop()
		}
	}
	g.Node.Progress.WakeObject(g.ID)
}

func (g *Group) leave() {
	g.resource.Leave()
	g.depart()
	close(g.left)
}

// Free ends a window's group, and waits for every live member, unless the caller is panicking. It works on a
// revoked group, and after failures.
func (g *Group) Free() error {
	if g.Size() > 1 && sys.Panicking() {
		return g.closeAs(&errFreed)
	}
	if err := g.markClosed(&errFreed); err != nil {
		return err
	}
	g.leave()
	_, err := g.Agree(membership.TopicFinalize, nil, "all ranks to free a window or mutex group")
	if !errors.Is(err, rma.ErrDeadlock) {
		g.resource.Release()
		return err
	}
	g.detached.Store(true)
	g.mu.Lock()
	defer g.mu.Unlock()
	g.retire()
	return err
}

// Close ends the use of a group here. It does not wait, unless the group is the world and the caller
// is not panicking: that closes every other group, waits for every live rank, and then ends the node.
func (g *Group) Close() error {
	if !g.IsWorld() {
		return g.closeAs(&errClosed)
	}
	err := g.markClosed(&errWorldClosed)
	if !sys.Panicking() {
		return g.closeWorld(err)
	}
	go func() { _ = g.closeWorld(err) }() // the panic says more
	return err
}

// closeWorld takes the result of markClosed. After an error it only waits for the first Close.
func (g *Group) closeWorld(marking error) error {
	if marking != nil {
		<-g.ended
		return marking
	}
	defer close(g.ended)
	g.Node.Watchdog.Closing.Store(true)
	g.depart()
	groups := g.registry.Groups()
	for _, other := range groups {
		_ = other.closeAs(&errWorldClosed) // it may be closed already
	}
	for _, other := range groups {
		if other.resource != nil {
			<-other.left
		}
	}
	// Until all are here, a death is news that must be passed on. After that, no departure is.
	const what = "all ranks to close the world"
	if _, err := g.Agree(membership.TopicFinalize, nil, what); err != nil {
		return err
	}
	g.Node.Members.Leave()
	if _, err := g.Agree(membership.TopicExit, nil, what); err != nil {
		return err
	}
	return g.Node.Close(true)
}

// closeAs takes step 1, and leaves the others to the background.
func (g *Group) closeAs(cause *error) error {
	if err := g.markClosed(cause); err != nil {
		return err
	}
	if g.resource == nil {
		g.depart()
		g.Vote(membership.TopicFinalize, nil)
		return nil
	}
	g.detached.Store(true)
	if !g.Node.Progress.Go(func() { g.leave(); g.Vote(membership.TopicFinalize, nil) }) {
		close(g.left)
	}
	return nil
}

// IsWorld reports whether g is the first group of its rank.
func (g *Group) IsWorld() bool { return g.Size() > 0 && g == g.registry.world }

// retire forgets a group that every live member has left, once no transport writes to memory of its.
// Until then it passes on news, and answers late votes. The caller holds the lock.
func (g *Group) retire() {
	if rounds, _ := g.voter.Result(membership.TopicFinalize); rounds == 0 || g.IsWorld() || g.placed.Load() != 0 {
		return
	}
	g.Node.Router.Unregister(g.ID)
	if g.detached.Swap(false) {
		g.Node.Progress.Go(g.resource.Release)
	}
	g.family.mu.Lock()
	defer g.family.mu.Unlock()
	delete(g.family.groups, g)
}

// IsShut reports whether the node has ended, so that no transport writes to memory any more.
func (g *Group) IsShut() bool { return g.registry.shut.Load() }

// shut acts on the end of the node.
func (g *Group) shut() {
	g.registry.shut.Store(true)
	if !g.closing.Swap(true) {
		close(g.left)
		close(g.ended)
	}
	g.slowAll()
	g.closed.CompareAndSwap(nil, &errWorldClosed)
	g.stop()
}
