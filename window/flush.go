package window

import (
	"cmp"

	"github.com/onesided/onesided/internal/sys"
)

// Flush completes this rank's earlier operations on a target, remotely. It needs a lock on the target.
func (w *Window[T]) Flush(target int) error { return w.view().flush(target, true) }

// FlushLocal is [Window.Flush], but only until the operations' buffers are the caller's again.
func (w *Window[T]) FlushLocal(target int) error { return w.view().flush(target, false) }

// FlushAll is [Window.Flush] of every locked target. A failed rank fails it only if that left
// operations incomplete, and only until the epoch ends or the failure is acknowledged.
func (w *Window[T]) FlushAll() error { return w.core().flushAll("window.FlushAll", remotely) }

// FlushLocalAll is [Window.FlushLocal] of every locked target.
func (w *Window[T]) FlushLocalAll() error { return w.core().flushAll("window.FlushLocalAll", locally) }

// Sync orders this goroutine's earlier loads and stores of window memory before its later ones.
func (w *Window[T]) Sync() error {
	c := w.core()
	call := c.group().Begin("window.Sync", -1)
	sys.Fence()
	return call.End(0, c.err())
}

func (v *view) flush(target int, remote bool) error {
	if v != nil && uint(target) < uint(len(v.peers)) {
		if p := &v.peers[target]; p.access()&gatePassive != 0 && p.ready.Load() != nil {
			sys.Fence()
			return nil
		}
	}
	return v.core().flushSlow(target, remote)
}

func (c *core) flushSlow(target int, remote bool) error {
	name := "window.FlushLocal"
	if remote {
		name = "window.Flush"
	}
	call := c.group().Begin(name, target)
	err := c.synchronising()
	if err != nil {
		return call.End(0, err)
	}
	p, err := c.peer(target)
	if p == nil {
		return call.End(0, err)
	}
	gate := p.access()
	if gate&gatePassive == 0 {
		return call.End(0, c.refuse("a lock on that rank"))
	}
	sys.Fence()
	if remote && gate&gateAll == 0 && p.owed.Load() != 0 {
		err = p.link().acquire()
	}
	if l := p.line.Load(); l != nil && err == nil {
		err = l.flush(completion{remote: remote})
	}
	return call.End(0, cmp.Or(err, c.g.Gone(target)))
}

func (c *core) flushAll(name string, how completion) error {
	call := c.group().Begin(name, -1)
	if err := c.synchronising(); err != nil {
		return call.End(0, err)
	}
	if c.firstGate(gatePassive) == nil {
		return call.End(0, c.refuse("a lock"))
	}
	sys.Fence()
	return call.End(0, c.flushLinks(how))
}

// flushLinks flushes every link, all at the same time.
func (c *core) flushLinks(how completion) (first error) {
	links := c.allLinks()
	if len(links) > 1 {
		for _, l := range links {
			_, _ = l.urge(how) // an error lasts
		}
	}
	for _, l := range links {
		if l.broken.Load() != nil && c.g.Unacked() == nil && c.g.Usable() == nil {
			l.forget()
		}
		first = cmp.Or(first, blame(l.rank, l.flush(how)))
	}
	return first
}
