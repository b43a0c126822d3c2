// Package win is a window without its element type: its memory and lifetime, its epochs, and one
// endpoint for each target. Its exported calls are those of package window, which documents them.
package win

import (
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/onesided/onesided/internal/communicator"
	"github.com/onesided/onesided/internal/datatype"
	"github.com/onesided/onesided/internal/group"
	"github.com/onesided/onesided/internal/lock"
	"github.com/onesided/onesided/internal/memory"
	"github.com/onesided/onesided/internal/node"
	"github.com/onesided/onesided/rma"
)

// Window is one rank's state of a window, whatever type it is viewed as.
type Window struct {
	epochs
	// Locks has the epoch lock of each rank, or else an Owner's mutexes.
	Locks lock.Table

	comm      *communicator.Comm
	g         *group.Group
	n         *node.Node
	me        int
	flavor    Flavor
	typ       *datatype.Type // as the constructor had it
	slots     int
	endpoints []endpoint
	info      info
	owner     Owner // nil unless the data is mutexes

	head     header           // this rank's
	segments []memory.Segment // what Release closes
	whole    memory.Segment   // all parts of a shared window
	padded   bool             // those parts do not follow one another
	regions  regions
	server   server

	watchers      int // of WaitUntil, that have slept; guarded by mu
	notifyWaiters atomic.Int32
	queues        map[notifyKey]*notifyQueue // guarded by mu

	linking sync.Mutex
	links   atomic.Pointer[[]*link] // grows only
}

// Owner is the mutex group whose cells are a window's data.
type Owner interface {
	// These follow those of group.Resource.
	Open(*Window)
	Slow(rank int)
	Lost(rank int)
	Stop()
	Leave()
}

// Flavor says which constructor made a window.
type Flavor uint8

// The flavors, as in package window.
const (
	FlavorCreate Flavor = iota + 1
	FlavorAllocate
	FlavorDynamic
	FlavorShared
)

func (f Flavor) String() string {
	if f < FlavorCreate || f > FlavorShared {
		return "no window"
	}
	return [...]string{"Create", "Allocate", "CreateDynamic", "AllocateShared"}[f-FlavorCreate]
}

// The events that a window's goroutines wait for, beside those of its locks.
const (
	eventCount = iota << 32 // plus the index of the count
	eventReply              // plus the rank
	eventAnySlot
	eventChange
)

// Comm returns the window's own communicator; nil for a nil window.
func (w *Window) Comm() *communicator.Comm {
	if w == nil {
		return nil
	}
	return w.comm
}

// Flavor returns which constructor made the window; 0 for a nil window.
func (w *Window) Flavor() Flavor {
	if w == nil {
		return 0
	}
	return w.flavor
}

// PartSize returns the bytes that a rank exposes.
func (w *Window) PartSize(rank int) uint64 { return w.endpoints[rank].data.Size }

func (w *Window) group() *group.Group { return w.Comm().Group() }

func (w *Window) self() *endpoint { return &w.endpoints[w.me] }

var errNil = fmt.Errorf("%w: nil window", rma.ErrArg)

// err returns why the window cannot be used, or nil.
func (w *Window) err() error {
	if w == nil {
		return errNil
	}
	return w.g.Err()
}

// call makes a call of the public API, whose step runs only if the window is usable.
//
// Free does not wait for the step. That is enough for one that touches only headers and links: a
// released header reads as zeros and takes stores without effect, and Leave breaks the links.
func (w *Window) call(op string, target int, step func() error) error {
	call, err := w.group().Begin(op, target), w.err()
	if err == nil {
		err = step()
	}
	return call.End(0, err)
}

// guarded is call for a step that Free must wait for.
func (w *Window) guarded(op string, target int, step func() error) error {
	return w.call(op, target, func() error { return w.guard(step) })
}

func (w *Window) guard(step func() error) error {
	if err := w.g.Enter(); err != nil {
		return err
	}
	defer w.g.Exit()
	return step()
}

// completing is call for one that completes operations. Even if the window is closed or revoked, it
// returns only once their buffers are the caller's again.
func (w *Window) completing(op string, target int, step func() error) error {
	call, err := w.group().Begin(op, target), w.err()
	if err == nil {
		err = step()
	}
	if err != nil && w != nil {
		w.returnBuffers()
	}
	return call.End(0, err)
}

// endpoint returns the endpoint for a rank. For ProcNull it returns nothing.
func (w *Window) endpoint(rank int) (*endpoint, error) {
	switch {
	case uint(rank) < uint(len(w.endpoints)):
		return &w.endpoints[rank], nil
	case rank == group.ProcNull:
		return nil, nil
	}
	return nil, fmt.Errorf("%w: the window has ranks 0 to %d", rma.ErrRank, len(w.endpoints)-1)
}
