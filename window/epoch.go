package window

import (
	"fmt"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/onesided/onesided/rma"
)

// Assert is a promise to a synchronising call, as in MPI. Several may be passed, or joined by |. A
// call ignores those that it has no use for.
type Assert uint8

// The assertions.
const (
	// NoCheck promises a lock that no conflicting lock is held or sought, so that none is taken. It
	// promises Start that the targets have already called Post.
	NoCheck Assert = 1 << iota
	// NoStore promises that this rank has not stored to its part since it last synchronised.
	NoStore
	// NoPut promises that no rank writes to this one's part before it next synchronises.
	NoPut
	// NoPrecede promises Fence that it completes no operation.
	NoPrecede
	// NoSucceed promises Fence that no operation follows: it opens no epoch.
	NoSucceed
)

func joinAsserts(asserts []Assert) (all Assert, err error) {
	for _, a := range asserts {
		all |= a
	}
	if all >= NoSucceed<<1 {
		return 0, fmt.Errorf("%w: unknown assertion %#x", rma.ErrArg, uint8(all&^(NoSucceed<<1-1)))
	}
	return all, nil
}

// The bits of a peer's gate. It is 0 outside an epoch, and under a fence until the first operation.
const (
	gateOpen      = 1 << iota // operations may start
	gatePassive               // by a lock
	gateExclusive             //
	gateUnchecked             // the lock was not taken
	gateAll                   // by LockAll
	gateStarted               // by Start, and the first operation waits for the peer's Post
	gateBusy                  // a lock or unlock is under way
)

// The modes of a window's access epochs.
const (
	modeNone = iota
	// modeLocks lets Lock open a gate without mu. It outlasts the locks, so only the gates show them.
	modeLocks
	modeFenced // after a fence, with no operation since
	modeFence
	modeAll
	modeStart
	modeBusy // a call is opening or closing an epoch
)

type epochs struct {
	mode atomic.Uint32
	lazy atomic.Pointer[peer] // the last target of a Lock that may not have been asked yet

	mu      sync.Mutex // guards changes of mode, and the rest; never held in a wait
	opened  []*peer    // the gates that a fence or Start has opened; a busy call's own
	exposed bool
	origins []*peer // of Post
	listing uint64
}

// wrongEpoch returns rma.ErrEpoch, and says which epochs are open. The caller holds mu.
func (c *core) wrongEpoch(need string) error {
	var open []string
	switch c.mode.Load() {
	case modeLocks:
		if p := c.firstGate(^uint32(0)); p != nil {
			open = append(open, fmt.Sprintf("a lock epoch on rank %d is open", p.rank))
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
	if c.exposed {
		open = append(open, "a post epoch is open")
	}
	if open == nil {
		open = append(open, "no epoch is open")
	}
	return fmt.Errorf("%w: it needs %s, but %s", rma.ErrEpoch, need, strings.Join(open, " and "))
}

// refuse is wrongEpoch for a caller who does not hold mu.
func (c *core) refuse(need string) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.wrongEpoch(need)
}

func (c *core) firstGate(bits uint32) *peer {
	for i := range c.peers {
		if c.peers[i].access()&bits != 0 {
			return &c.peers[i]
		}
	}
	return nil
}

const needIdle = "the last epoch to have ended"

// idle reports whether no access epoch is open. If so, none opens while the caller holds mu: Lock
// writes its gate or its cell and then reads the mode, and this does the reverse.
func (c *core) idle() bool {
	switch c.mode.Load() {
	case modeLocks:
		if c.mode.Store(modeNone); c.locksAny() {
			c.mode.Store(modeLocks)
			return false
		}
		return true
	case modeNone, modeFenced:
		return true
	}
	return false
}

func (c *core) locksAny() bool {
	for i := range c.peers {
		if p := &c.peers[i]; p.gate.Load() != 0 || p.seized() {
			return true
		}
	}
	return false
}

// leave begins the end of an access epoch.
func (c *core) leave(mode uint32, need string) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.mode.Load() != mode {
		return c.wrongEpoch(need)
	}
	c.mode.Store(modeBusy)
	return nil
}

// endAccess ends the access epoch, for the call that has made the window busy.
func (c *core) endAccess() {
	for _, l := range c.allLinks() {
		if l.broken.Load() != nil {
			l.forget()
		}
	}
	c.mode.Store(modeNone)
}

// admit opens a closed gate for an operation, if the epoch allows one.
func (c *core) admit(p *peer) error {
	if p.gate.Load() == gateStarted {
		if err := c.awaitCount("a window's Post", p.rank, c.postsOf(p.rank), p.starts.Load()); err != nil {
			return err
		}
		p.gate.CompareAndSwap(gateStarted, gateOpen)
		return nil
	}
	if c.openFence(p) {
		return nil
	}
	return c.refuse("an epoch on that rank")
}

// synchronising returns why a call that completes operations cannot go on, or nil. After a
// revocation it first waits until the buffers of earlier operations are the caller's again.
func (c *core) synchronising() error {
	err := c.err()
	if err != nil && c != nil {
		_ = c.flushLinks(locally)
	}
	return err
}
