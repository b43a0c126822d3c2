package win

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/onesided/onesided/internal/memory"
	"github.com/onesided/onesided/internal/sys"
	"github.com/onesided/onesided/internal/transport"
	"github.com/onesided/onesided/rma"
)

// Free is window.Window.Free.
func (v *View) Free() error { return v.end("Free", (*Window).free) }

// Close is window.Window.Close.
func (v *View) Close() error { return v.end("Close", (*Window).close) }

func (v *View) end(name string, step func(*Window) error) error {
	w, prefix := v.Window(), "window."
	if w != nil && w.owner != nil {
		prefix = "mutex."
	}
	switch call := w.group().Begin(prefix+name, -1); {
	case w == nil:
		return call.End(0, errNil)
	case v.derived && w.g.Usable() == nil:
		return call.End(0, fmt.Errorf("%w: it is a view; call %s on the window that it was made from", rma.ErrArg, name))
	default:
		return call.End(0, step(w))
	}
}

func (w *Window) close() error {
	_ = w.g.Close() // it may be closed already
	w.returnBuffers()
	return nil
}

func (w *Window) free() error {
	w.mu.Lock()
	if !w.freeing && (w.exposed || !w.idle()) && w.g.Err() == nil && w.g.Failed() == nil {
		defer w.mu.Unlock()
		return w.wrongEpoch(needIdle)
	}
	w.freeing = true
	w.mode.Store(modeBusy)
	w.mu.Unlock()
	return w.g.Free()
}

// returnBuffers waits until no transport uses a buffer of the program, if the group has stopped.
func (w *Window) returnBuffers() {
	if w.g.Err() == nil {
		return
	}
	for _, l := range w.allLinks() {
		l.dropReads(w.g.Err())
		l.awaitPlaced()
		_ = l.flushRDMA() // the network card lets go either way
	}
}

// resource is a window as its group sees it.
type resource Window

func (r *resource) Open() {
	w := (*Window)(r)
	own, remote := w.head.lockMemory, transport.Remote(nil)
	if w.owner != nil {
		own = w.self().mapping.Load().Mem
		remote, _ = w.self().atomics() // without it, Cells fails
	}
	w.Locks.Open(w.g, own, remote)
	w.Locks.Server.Granted = w.server.resume
	if w.owner != nil {
		w.owner.Open(w)
	}
	w.self().connecting.Do(w.self().connect)
}

func (r *resource) Slow(rank int) {
	if r.endpoints[rank].slow(); r.owner != nil {
		r.owner.Slow(rank)
	}
}

func (r *resource) Stop() {
	w := (*Window)(r)
	for _, l := range w.allLinks() {
		if w.g.Revoked() || w.g.IsShut() {
			l.fail(w.g.Err())
		} else {
			l.dropReads(w.g.Err()) // Leave still needs the link
		}
	}
	if w.owner != nil {
		w.owner.Stop()
	}
}

func (r *resource) Lost(rank int) {
	w := (*Window)(r)
	if l := w.endpoints[rank].opened.Load(); l != nil {
		l.fail(w.g.Gone(rank))
	}
	if w.owner != nil {
		w.owner.Lost(rank)
		w.Locks.Lost(rank)
	}
	if w.Locks.ByRDMA {
		w.n.Progress.Go(func() { w.server.evict(rank) }) // its steps wait for the network card
	} else {
		w.server.evict(rank)
	}
}

// Leave waits for the calls in flight, completes this rank's operations, and gives up its locks.
// Other ranks may go on using the window.
func (r *resource) Leave() {
	w := (*Window)(r)
	w.g.Drain()
	if w.owner != nil {
		w.owner.Leave()
		return
	}
	lateStores := false
	for i := range w.endpoints {
		lateStores = w.endpoints[i].drainFastPaths() || lateStores
	}
	if lateStores {
		sys.AwaitPreempted(func(stack string) bool {
			return strings.Contains(stack, "window.(*Window[...]).Put") || strings.Contains(stack, "win.(*View).putDirect")
		})
	}
	// Each target is on its own: one whose lock is yet to be granted must not delay the other unlocks.
	// The program has no way to hear of a failure now.
	how := completion{remote: true, leaving: true}
	var links sync.WaitGroup
	for i := range w.endpoints {
		e := &w.endpoints[i]
		if l := e.opened.Load(); l == nil {
			_ = e.endLock(how)
		} else {
			links.Go(func() {
				_, _ = e.endLock(how), l.flush(how)
				l.close()
			})
		}
	}
	links.Wait()
	w.returnBuffers()
	for i := range w.endpoints {
		if m := w.endpoints[i].mapping.Load(); m != nil {
			m.cell.Release(w.me) // if a Lock on the fast path has raced with the close
		}
	}
}

// HandOver implements group.Host.
func (r *resource) HandOver(ctx context.Context) error {
	if r.owner == nil {
		return nil
	}
	return r.Locks.HandOver(ctx)
}

// Release lets go of all memory, once no rank uses it.
func (r *resource) Release() {
	w := (*Window)(r)
	w.g.AwaitPlaced()
	w.Locks.Close()
	for i := range w.endpoints {
		if e := &w.endpoints[i]; w.g.Peer(i).Shared && w.g.Gone(i) != nil {
			e.discard()
		}
	}
	w.release()
}

func (w *Window) release() {
	for i := range w.endpoints {
		w.endpoints[i].unmap()
	}
	if w.me != 0 && w.whole.Mem != nil {
		w.n.Shared.Unmap(w.whole.Mem, false)
	}
	w.regions.close()
	for i := range slices.Backward(w.segments) {
		w.segments[i].Close()
	}
}

// discard gives back the memory that a dead rank had allocated for the window.
func (e *endpoint) discard() {
	w := e.w
	owned := []memory.Descriptor{e.head}
	if w.flavor == FlavorAllocate {
		owned = append(owned, e.data)
	} else if e.rank == 0 {
		owned = append(owned, w.whole.Descriptor)
	}
	for _, d := range owned {
		w.n.Shared.Discard(w.g.World(e.rank), d.Location, d.Size)
	}
}

// Released reports whether the window has let go of its memory.
func (w *Window) Released() bool { return w.self().mapping.Load() == nil || w.g.IsShut() }
