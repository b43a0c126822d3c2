package win

import (
	"cmp"
	"sync"

	"github.com/onesided/onesided/internal/group"
	"github.com/onesided/onesided/internal/progress/request"
	"github.com/onesided/onesided/internal/sys"
	"github.com/onesided/onesided/rma"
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
	if e.access()&epochPassive == 0 {
		return w.refuse("a lock on that rank")
	}
	sys.Fence()
	if e.needsLink(remote) {
		if err := e.link().flushAndLock(remote); err != nil {
			return err
		}
	}
	return w.g.Gone(target)
}

// owesLock reports whether a remote flush must take the epoch's lock.
func (e *endpoint) owesLock() bool { return e.access()&epochAll == 0 && e.lazyLock.Load() != 0 }

func (e *endpoint) needsLink(remote bool) bool {
	return e.opened.Load() != nil || remote && e.owesLock()
}

func (l *link) flushAndLock(remote bool) error {
	if remote && l.owesLock() {
		if err := l.acquire(); err != nil {
			return err
		}
	}
	return l.flush(completion{remote: remote})
}

// RFlush is window.Window.RFlush.
func (v *View) RFlush(target int) (*rma.Request, error) {
	const name = "window.RFlush"
	w, pending := v.Window(), Finished
	err := w.call(name, target, func() error {
		e, err := w.endpoint(target)
		switch {
		case e == nil:
			return err
		case e.access()&epochPassive == 0:
			return w.refuse("a lock on that rank")
		}
		if sys.Fence(); w.g.Gone(target) == nil && e.needsLink(true) {
			pending = (*rma.Request)(e.link().flushLater(name))
			return nil
		}
		return w.g.Gone(target)
	})
	if err != nil {
		return nil, err
	}
	return pending, nil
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

// flushRequests are a link's requests that wait for a flush. One goroutine flushes for them all.
type flushRequests struct {
	mu       sync.Mutex
	pending  []flushRequest
	flushing bool
}

type flushRequest struct {
	*request.State
	name  string
	whole bool // it needs all of the link flushed, not only RDMA
}

// mostFlushRequests is how many may wait before their callers have to flush.
const mostFlushRequests = 4096

// flushLater returns the request of a flush that has yet to begin, which its callers share.
func (l *link) flushLater(name string) *request.State {
	q := &l.requests
	q.mu.Lock()
	pending := q.pending
	if q.mu.Unlock(); len(pending) > 0 && pending[len(pending)-1].whole {
		return pending[len(pending)-1].State
	}
	r := request.New(&l.w.n.Served)
	l.completeLater(flushRequest{r, name, true})
	return r
}

func (l *link) completeLater(r flushRequest) {
	q := &l.requests
	q.mu.Lock()
	q.pending = append(q.pending, r)
	if !q.flushing {
		q.flushing = l.w.n.Progress.Go(func() {
			for l.completeRequests(true) {
			}
		})
	}
	now := !q.flushing || len(q.pending) >= mostFlushRequests
	if q.mu.Unlock(); now {
		l.completeRequests(false)
	}
}

// completeRequests flushes for the pending requests, and reports whether there were any.
func (l *link) completeRequests(flusher bool) bool {
	q := &l.requests
	q.mu.Lock()
	pending := q.pending
	if q.pending = nil; flusher {
		q.flushing = pending != nil
	}
	if q.mu.Unlock(); pending == nil {
		return false
	}
	byRDMA, whole := l.flushRDMA(), sync.OnceValue(func() error {
		err := l.flushAndLock(true)
		if err != nil {
			l.w.returnBuffers()
		}
		return cmp.Or(err, l.w.g.Gone(l.rank))
	})
	for _, r := range pending {
		if !r.whole {
			r.Complete(group.Named(r.name, l.rank, byRDMA))
		}
	}
	for _, r := range pending {
		if r.whole {
			r.Complete(group.Named(r.name, l.rank, whole()))
		}
	}
	return true
}
