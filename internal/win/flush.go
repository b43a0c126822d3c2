package win

import (
	"cmp"

	"github.com/onesided/onesided/internal/group"
	"github.com/onesided/onesided/internal/sys"
)

// Flush is window.Window.Flush, or unless remote FlushLocal.
func (v *View) Flush(target int, remote bool) error {
	if v != nil && uint(target) < uint(len(v.endpoints)) {
		if e := &v.endpoints[target]; e.access()&epochPassive != 0 && e.ready.Load() != nil {
			sys.Fence()
			return nil
		}
	}
	return v.Window().flushSlow(target, remote)
}

func (w *Window) flushSlow(target int, remote bool) error {
	name := "window.FlushLocal"
	if remote {
		name = "window.Flush"
	}
	return w.completing(name, target, func() error { return w.flush(target, remote) })
}

func (w *Window) flush(target int, remote bool) error {
	e, err := w.endpoint(target)
	if e == nil {
		return err
	}
	epoch := e.access()
	if epoch&epochPassive == 0 {
		return w.refuse("a lock on that rank")
	}
	sys.Fence()
	if remote && epoch&epochAll == 0 && e.lazyLock.Load() != 0 {
		err = e.link().acquire()
	}
	if l := e.opened.Load(); l != nil && err == nil {
		err = l.flush(completion{remote: remote})
	}
	if err != nil {
		return err
	}
	return w.g.Gone(target)
}

// FlushAll is window.Window.FlushAll, or unless remote FlushLocalAll.
func (w *Window) FlushAll(remote bool) error {
	name := "window.FlushLocalAll"
	if remote {
		name = "window.FlushAll"
	}
	return w.completing(name, -1, func() error {
		if w.firstInEpoch(epochPassive) == nil {
			return w.refuse("a lock")
		}
		sys.Fence()
		return w.flushLinks(completion{remote: remote})
	})
}

// Sync is window.Window.Sync.
func (w *Window) Sync() error {
	call, err := w.group().Begin("window.Sync", -1), errNil
	if sys.Fence(); w != nil {
		w.n.Progress.Flush() // see Polled
		err = w.g.Err()
	}
	return call.End(0, err)
}

// Polled follows a call with which programs wait for a value. That may depend on requests which are held back.
func (v *View) Polled() { v.w.n.Progress.Flush() }

// flushLinks flushes every link, all at the same time.
func (w *Window) flushLinks(how completion) (first error) {
	links := w.allLinks()
	if len(links) > 1 {
		for _, l := range links {
			_, _ = l.requestCompletion(how) // an error lasts
		}
	}
	for _, l := range links {
		if l.broken.Load() != nil && w.g.Unacked() == nil && w.g.Err() == nil {
			l.forget()
		}
		first = cmp.Or(first, group.Blame(l.rank, l.flush(how)))
	}
	return first
}
