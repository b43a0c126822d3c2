package win

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/onesided/onesided/internal/group"
	"github.com/onesided/onesided/internal/transport"
	"github.com/onesided/onesided/rma"
)

// Each rank counts the Posts and the Completes of each other that name it. A call waits until such a
// count has caught up with its own count of Starts or Posts.

// Post is window.Window.Post.
func (w *Window) Post(origins []int, a Assert) error {
	return w.call("window.Post", -1, func() error { return w.post(origins, a) })
}

// Start is window.Window.Start.
func (w *Window) Start(targets []int, a Assert) error {
	return w.call("window.Start", -1, func() error { return w.start(targets, a) })
}

// Complete is window.Window.Complete.
func (w *Window) Complete() error {
	return w.completing("window.Complete", -1, func() error { return w.complete() })
}

// Wait is window.Window.Wait.
func (w *Window) Wait() error {
	return w.call("window.Wait", -1, func() error { _, err := w.endExposure(true); return err })
}

// Test is window.Window.Test.
func (w *Window) Test() (done bool, err error) {
	err = w.call("window.Test", -1, func() (err error) { done, err = w.endExposure(false); return err })
	return done, err
}

// list appends the peers of some ranks, which must differ. The caller holds mu.
func (w *Window) list(peers []*endpoint, ranks []int) ([]*endpoint, error) {
	w.listing++
	for _, rank := range ranks {
		if rank == group.ProcNull {
			continue
		}
		e, err := w.endpoint(rank)
		if err == nil && e.listed == w.listing {
			err = fmt.Errorf("%w: the rank is listed twice", rma.ErrArg)
		}
		if err != nil {
			return peers[:0], group.Blame(rank, err)
		}
		e.listed, peers = w.listing, append(peers, e)
	}
	return peers, nil
}

func (w *Window) post(origins []int, a Assert) error {
	if err := a.check(); err != nil {
		return err
	}
	if err := w.expose(origins); err != nil {
		return err
	}
	for _, rank := range origins {
		if rank == group.ProcNull {
			continue
		}
		e := &w.endpoints[rank]
		// An origin that is out of reach is for Wait to report.
		if m := e.mapped(); m != nil {
			w.raise(&m.header, rank, w.postsOf(w.me))
		} else {
			w.g.Post(rank, transport.Header{Kind: kindPost}, nil, transport.Quiet)
		}
	}
	return nil
}

func (w *Window) expose(origins []int) (err error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.exposed || w.mode.Load() == modeFence {
		return w.wrongEpoch(needIdle)
	}
	if w.origins, err = w.list(w.origins[:0], origins); err != nil {
		return err
	}
	for _, e := range w.origins {
		e.posts.Add(1)
	}
	if w.exposed = true; w.mode.Load() == modeFenced {
		w.mode.Store(modeNone)
	}
	return nil
}

func (w *Window) start(targets []int, all Assert) error {
	err := all.check()
	if err != nil {
		return err
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if !w.idle() {
		return w.wrongEpoch(needIdle)
	}
	if w.opened, err = w.list(w.opened[:0], targets); err != nil {
		return err
	}
	epoch := uint32(epochStarted)
	if all&noCheck != 0 {
		epoch = epochOpen
	}
	for _, e := range w.opened {
		e.starts.Add(1)
		e.epoch.Store(epoch)
	}
	w.mode.Store(modeStart)
	return nil
}

func (w *Window) complete() (first error) {
	if err := w.leave(modeStart, "a Start"); err != nil {
		return err
	}
	// Only a reply tells of a range error in a dynamic window.
	how := completion{remote: w.flavor == FlavorDynamic, flags: flagComplete}
	for i := range w.opened {
		// A target that has yet to call Post may be waiting for another's Wait, so it comes later.
		if ready := slices.IndexFunc(w.opened[i:], func(e *endpoint) bool { return !e.awaitsPost() }); ready > 0 {
			w.opened[i], w.opened[i+ready] = w.opened[i+ready], w.opened[i]
		}
		e := w.opened[i]
		err := e.endEarly()
		if m := e.mapped(); m != nil {
			if l := e.opened.Load(); l != nil {
				err = cmp.Or(err, l.flush(remotely))
			}
			w.raise(&m.header, e.rank, w.completesOf(w.me))
		} else {
			_, sent := e.link().requestCompletion(how)
			err = cmp.Or(err, sent)
		}
		if gone := w.g.Gone(e.rank); err != nil || gone != nil {
			first = cmp.Or(first, group.Blame(e.rank, cmp.Or(err, gone)))
		}
	}
	how.flags = 0
	first = cmp.Or(first, w.flushLinks(how))
	w.closeEpochs()
	w.endAccess()
	return first
}

func (w *Window) endExposure(wait bool) (done bool, err error) {
	if !wait {
		w.n.Progress.Poll()
	}
	for next := 0; ; {
		e, err := w.nextOrigin(&next)
		if e == nil {
			return err == nil, err
		}
		if !wait {
			w.g.Follow(e.rank)
			return false, nil
		}
		// A failure is reported once all the other origins are done.
		err = w.awaitCount("a window's Complete", e.rank, w.completesOf(e.rank), e.posts.Load())
		if w.g.Err() != nil || errors.Is(err, rma.ErrDeadlock) {
			return false, cmp.Or(w.g.Err(), err)
		}
	}
}

// nextOrigin returns the first live origin, from number *next on, that has yet to call Complete. If
// there is none it ends the exposure, and returns the error of an origin that failed before it did.
func (w *Window) nextOrigin(next *int) (*endpoint, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if !w.exposed {
		return nil, w.wrongEpoch("a Post")
	}
	for ; *next < len(w.origins); *next++ {
		e := w.origins[*next]
		if done, err := w.counted(e.rank, w.completesOf(e.rank), e.posts.Load()); !done && err == nil {
			return e, nil
		}
	}
	w.exposed = false
	for _, e := range w.origins {
		if _, err := w.counted(e.rank, w.completesOf(e.rank), e.posts.Load()); err != nil {
			return nil, err
		}
	}
	return nil, nil
}
