package win

import (
	"cmp"

	"github.com/onesided/onesided/internal/sys"
)

// Fence is window.Window.Fence.
func (w *Window) Fence(a Assert) error {
	return w.completing("window.Fence", -1, func() error { return w.fence(a) })
}

func (w *Window) fence(all Assert) error {
	err := all.check()
	if err != nil {
		return err
	}
	w.mu.Lock()
	if w.exposed || w.mode.Load() != modeFence && !w.idle() {
		defer w.mu.Unlock()
		return w.wrongEpoch(needIdle)
	}
	sys.StoreRelease(&w.mode, modeBusy)
	w.mu.Unlock()

	w.closeEpochs()
	// Between two ranks, the barrier's one message follows the operations, and shows them done.
	how := remotely
	if len(w.endpoints) == 2 && w.flavor != FlavorDynamic && w.n.RDMA == nil {
		how = completion{fence: true}
	}
	// Ordering: the barrier's atomics put this rank's loads and stores before any rank's later ones.
	flushed := w.flushLinks(how)
	err = cmp.Or(w.comm.Team().Barrier(), w.g.Err())
	if all&noSucceed != 0 || err != nil {
		sys.StoreRelease(&w.mode, modeNone)
	} else {
		sys.StoreRelease(&w.mode, modeFenced)
	}
	return cmp.Or(flushed, err)
}

// closeEpochs is for the call that has made the window busy.
func (w *Window) closeEpochs() {
	for _, e := range w.opened {
		sys.StoreRelease(&e.epoch, 0)
	}
	w.opened = w.opened[:0]
}

// openFence opens a epoch state for the first operation on it since a fence, and reports whether it is open.
func (w *Window) openFence(e *endpoint) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	if mode := w.mode.Load(); (mode == modeFenced || mode == modeFence) && e.epoch.Load() != epochOpen {
		sys.StoreRelease(&w.mode, modeFence)
		sys.StoreRelease(&e.epoch, epochOpen)
		w.opened = append(w.opened, e)
	}
	return e.epoch.Load()&epochOpen != 0
}
