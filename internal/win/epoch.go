package win

import (
	"fmt"
	"strings"
	"sync/atomic"

	"github.com/onesided/onesided/internal/sys"
	"github.com/onesided/onesided/rma"
)

// Assert is a set of window.Assert.
type Assert uint8

const (
	noCheck   Assert = 1 << 0
	noSucceed Assert = 1 << 4
)

func (a Assert) check() error {
	if unknown := a &^ (noSucceed<<1 - 1); unknown != 0 {
		return fmt.Errorf("%w: unknown assertion %#x", rma.ErrArg, uint8(unknown))
	}
	return nil
}

// The bits of a peer's epoch state. It is 0 outside an epoch, and under a fence until the first operation.
const (
	epochOpen      = 1 << iota // operations may start
	epochPassive               // by a lock
	epochExclusive             //
	epochUnchecked             // the lock was not taken
	epochAll                   // by LockAll
	epochStarted               // by Start, and operations are kept until the peer's Post
	epochBusy                  // a lock or unlock is under way
)

// The modes of a window's access epochs.
const (
	modeNone = iota
	// modeLocks lets Lock open a epoch state without mu. It outlasts the locks, so only the epoch states show them.
	modeLocks
	modeFenced // after a fence, with no operation since
	modeFence
	modeAll
	modeStart
	modeBusy // a call is opening or closing an epoch
)

type epochs struct {
	mode atomic.Uint32
	lazy atomic.Pointer[endpoint] // the last target of a Lock that may not have been asked yet

	mu      sys.Mutex   // guards changes of mode, and the rest; never held in a wait
	opened  []*endpoint // the epoch states that a fence or Start has opened; a busy call's own
	exposed bool
	freeing bool
	origins []*endpoint // of Post
	listing uint64
}

// wrongEpoch returns rma.ErrEpoch, and says which epochs are open. The caller holds mu.
func (w *Window) wrongEpoch(need string) error {
	if w.freeing {
		return fmt.Errorf("%w: it was freed", rma.ErrClosed)
	}
	if err := w.g.Err(); err != nil { // Leave ends epochs
		return err
	}
	var open []string
	switch w.mode.Load() {
	case modeLocks:
		if e := w.firstInEpoch(^uint32(0)); e != nil {
			open = append(open, fmt.Sprintf("a lock epoch on rank %d is open", e.rank))
		}
	case modeFenced, modeFence:
		open = append(open, "a fence epoch is open")
	case modeAll:
		open = append(open, "a lock epoch on all ranks is open")
	case modeStart:
		open = append(open, "a start epoch is open")
	case modeBusy:
		open = append(open, "another goroutine is opening or closing an epoch")
	}
	if w.exposed {
		open = append(open, "a post epoch is open")
	}
	if open == nil {
		open = append(open, "no epoch is open")
	}
	return fmt.Errorf("%w: it needs %s, but %s", rma.ErrEpoch, need, strings.Join(open, " and "))
}

// refuse is wrongEpoch for a caller who does not hold mu.
func (w *Window) refuse(need string) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.wrongEpoch(need)
}

func (w *Window) firstInEpoch(bits uint32) *endpoint {
	for i := range w.endpoints {
		if w.endpoints[i].access()&bits != 0 {
			return &w.endpoints[i]
		}
	}
	return nil
}

const needIdle = "the last epoch to have ended"

// idle reports whether no access epoch is open. If so, none opens while the caller holds mu: Lock
// writes its epoch state or its cell and then reads the mode, and this does the reverse.
func (w *Window) idle() bool {
	switch w.mode.Load() {
	case modeLocks:
		if w.mode.Store(modeNone); w.locksAny() {
			w.mode.Store(modeLocks)
			return false
		}
		return true
	case modeNone, modeFenced:
		return true
	}
	return false
}

func (w *Window) locksAny() bool {
	for i := range w.endpoints {
		if e := &w.endpoints[i]; e.epoch.Load() != 0 || e.fastLocked() {
			return true
		}
	}
	return false
}

// leave begins the end of an access epoch.
func (w *Window) leave(mode uint32, need string) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.mode.Load() != mode {
		return w.wrongEpoch(need)
	}
	w.mode.Store(modeBusy)
	return nil
}

// endAccess ends the access epoch, for the call that has made the window busy.
func (w *Window) endAccess() {
	for _, l := range w.allLinks() {
		if l.broken.Load() != nil {
			l.forget()
		}
	}
	w.mode.Store(modeNone)
}

// opens opens a closed epoch state for an operation, and reports whether the epoch allows that now.
func (w *Window) opens(e *endpoint) bool {
	if e.epoch.Load() != epochStarted {
		return w.openFence(e)
	}
	starts := e.starts.Load()
	if w.count(w.postsOf(e.rank)) < starts {
		return false
	}
	e.runEarly(starts, nil)
	return true
}
