package window

import (
	"cmp"

	"github.com/onesided/onesided/internal/sys"
)

// Fence is collective. It ends the epoch that the last Fence opened and, unless NoSucceed is given,
// opens one on every rank. On return this rank's operations are complete locally, and those of all
// ranks on this one remotely. Lock, Start, Post and Free may follow if no operation came since.
func (w *Window[T]) Fence(a ...Assert) error {
	c := w.core()
	call := c.group().Begin("window.Fence", -1)
	return call.End(0, c.fence(a))
}

func (c *core) fence(asserts []Assert) error {
	if err := c.synchronising(); err != nil {
		return err
	}
	all, err := joinAsserts(asserts)
	if err != nil {
		return err
	}
	c.mu.Lock()
	if c.exposed || c.mode.Load() != modeFence && !c.idle() {
		defer c.mu.Unlock()
		return c.wrongEpoch(needIdle)
	}
	sys.StoreRelease(&c.mode, modeBusy)
	c.mu.Unlock()

	c.closeGates()
	// Between two ranks, the barrier's one message follows the operations, and shows them done.
	how := remotely
	if len(c.peers) == 2 && c.flavor != FlavorDynamic && c.n.RDMA == nil {
		how = completion{fence: true}
	}
	// Ordering: the barrier's atomics put this rank's loads and stores before any rank's later ones.
	flushed := c.flushLinks(how)
	err = cmp.Or(c.g.Barrier(), c.g.Err())
	if all&NoSucceed != 0 || err != nil {
		sys.StoreRelease(&c.mode, modeNone)
	} else {
		sys.StoreRelease(&c.mode, modeFenced)
	}
	return cmp.Or(flushed, err)
}

// closeGates is for the call that has made the window busy.
func (c *core) closeGates() {
	for _, p := range c.opened {
		sys.StoreRelease(&p.gate, 0)
	}
	c.opened = c.opened[:0]
}

// openFence opens a gate for the first operation on it since a fence, and reports whether it is open.
func (c *core) openFence(p *peer) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if mode := c.mode.Load(); (mode == modeFenced || mode == modeFence) && p.gate.Load() != gateOpen {
		sys.StoreRelease(&c.mode, modeFence)
		sys.StoreRelease(&p.gate, gateOpen)
		c.opened = append(c.opened, p)
	}
	return p.gate.Load()&gateOpen != 0
}
