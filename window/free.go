package window

import (
	"fmt"

	"github.com/onesided/onesided/rma"
)

// Free is collective, and waits for all live ranks. Then the window lets go of its memory, and every
// call on it or its views is rma.ErrClosed. Touching a slice from Local or Shared afterwards is a
// bug, but never faults.
//
// No epoch may be open, unless a rank has failed or the communicator is revoked: then Free ends it.
// A view from [As] or [Field] is not freed; that is rma.ErrArg.
func (w *Window[T]) Free() error {
	c := w.core()
	call := c.group().Begin("window.Free", -1)
	switch {
	case c == nil:
		return call.End(0, errNil)
	case w.v.derived && c.g.Usable() == nil:
		return call.End(0, fmt.Errorf("%w: it is a view; free the window that it was made from", rma.ErrArg))
	}
	return call.End(0, c.free())
}

func (c *core) free() error {
	if err := c.g.Usable(); err != nil {
		return err
	}
	c.mu.Lock()
	if (c.exposed || !c.idle()) && c.g.Err() == nil && c.g.Failed() == nil {
		defer c.mu.Unlock()
		return c.wrongEpoch(needIdle)
	}
	if c.mu.Unlock(); c.freeing.Swap(true) {
		return errFreed
	}
	c.mode.Store(modeBusy)
	_ = c.unlockEach() // another rank may wait for a lock; whatever fails is of no more use
	err := c.g.Free()
	(*service)(c).Stop()
	c.release()
	return err
}

// release lets go of all memory, once no peer uses it.
func (c *core) release() {
	c.server.close()
	c.waiters.Lock()
	defer c.waiters.Unlock()
	for i := range c.peers {
		c.peers[i].mapping.Store(nil)
	}
	c.regions.close()
	c.maps.Close(c.n)
	for i := range c.segments {
		c.segments[i].Close()
	}
	c.segments = nil
}
