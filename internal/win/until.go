package win

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/onesided/onesided/internal/datatype/layout"
	"github.com/onesided/onesided/internal/sys"
	"github.com/onesided/onesided/internal/sys/debug"
	"github.com/onesided/onesided/internal/transport"
	"github.com/onesided/onesided/rma"
)

// putPeriod is how often a WaitUntil that sleeps looks for a plain put, which does not wake it.
const putPeriod = 800 * time.Microsecond

// Watched reports whether an accumulating call must be followed by an alert. The stripes order that look against WaitUntil's.
func (c *control) Watched() bool { return c.watched.Load() != 0 }

// Alert follows an accumulating call on n of a target's elements, if that is Watched.
func (v *View) Alert(m *Mapping, target, disp, n int) {
	v.w.alert(&m.header, target, uint64(disp)*uint64(v.unit.Size), uint64(n)*uint64(v.unit.Size))
}

// alert wakes the WaitUntil of a rank that may be watching some of n bytes.
func (w *Window) alert(h *header, rank int, offset, n uint64) {
	switch {
	case offset >= h.high.Load() || offset+n <= h.low.Load() || h.watched.Swap(0) == 0:
	case rank == w.me:
		w.g.Wake(eventChange)
	default:
		w.g.PostOnce(rank, transport.Header{Kind: kindChanged})
	}
}

// watch adds n bytes to those that are watched, until the result is called.
func (w *Window) watch(offset, n uint64) (end func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	low, high := offset, offset+n
	if w.watchers++; w.watchers > 1 {
		low, high = min(low, w.head.low.Load()), max(high, w.head.high.Load())
	}
	w.head.low.Store(low)
	w.head.high.Store(high)
	return func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		if w.watchers--; w.watchers == 0 {
			w.head.watched.Store(0)
		}
	}
}

// WaitUntil is window.Window.WaitUntil. It copies the element to value, and calls done whenever that is new.
func (v *View) WaitUntil(ctx context.Context, disp int, value []byte, done func() bool) error {
	return v.Window().call("window.WaitUntil", -1, func() error {
		o := operation{disp: disp, at: layout.Contiguous(1)}
		switch {
		case ctx == nil || done == nil:
			return fmt.Errorf("%w: nil context or function", rma.ErrArg)
		case v.parts != nil:
			return fmt.Errorf("%w: a view of several fields cannot be waited on", rma.ErrType)
		}
		if err := v.checkRange(&o, v.w.self()); err != nil {
			return err
		}
		for _, l := range v.w.allLinks() { // what is awaited may be the answer to those
			l.tryPush(true)
		}
		return v.w.waitUntil(ctx, &o, value, done)
	})
}

func (w *Window) waitUntil(ctx context.Context, o *operation, value []byte, done func() bool) error {
	wait, size := w.g.Wait(eventChange, "WaitUntil", -1, nil), uint64(len(value))
	defer wait.End()
	for first, watching := true, false; ; first = false {
		if wait.Sleepy() {
			if !watching {
				defer w.watch(o.offset, size)()
			}
			watching = true
			w.head.watched.Store(1)
		}
		var s spot
		failure := w.g.Unacked() // first, as a rank's last message comes before its loss
		if !w.resolve(&s, o.offset, size) {
			return cmp.Or(w.g.Err(), o.unattached())
		}
		changed := w.load(&s, value, watching || first && !sys.IsWord(s.bytes()[:size])) || first
		switch err := w.g.Err(); {
		case err != nil:
			return err
		case changed && done():
			return nil
		case failure != nil:
			return failure
		}
		if _, err := wait.PauseFor(ctx, putPeriod); err != nil {
			return err
		}
	}
}

// load copies an element to value, and reports whether it has changed. It keeps off the stripe, which the writer
// needs, for as long as nothing changes, and if one load will do.
func (w *Window) load(s *spot, value []byte, ordered bool) (changed bool) {
	mem := s.bytes()[:len(value)]
	oneLoad := sys.IsWord(mem)
	if changed = sys.Refresh(value, mem); (ordered || changed && (!oneLoad || debug.Race)) && w.g.Enter() == nil {
		defer w.g.Exit()
		s.stripes.Lock(s.offset, len(mem))
		defer s.stripes.Unlock(s.offset, len(mem))
		changed = sys.Refresh(value, mem) || changed
	}
	return changed
}
