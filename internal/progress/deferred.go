package progress

import (
	"slices"
	"sync/atomic"
	"time"

	"github.com/onesided/onesided/internal/sys"
)

// Small requests to one peer share a packet. It leaves when this rank first waits or polls, or else
// after at most backstop.
const backstop = time.Millisecond

// A Deferred is something that holds messages back.
type Deferred struct {
	// Flush sends them without waiting, and reports false if it must be called again.
	Flush func() bool
	// Late, unless it is nil, is called by the backstop before Flush.
	Late func()
	// Few is how many requests between two waits are no burst.
	Few    uint32
	listed atomic.Uint32

	// These only guide a choice, so goroutines may lose each other's updates.
	flushes       atomic.Uint32 // the engine's, at the last request
	count, before atomic.Uint32 // the requests since then and in the round before, up to Few+1
}

// Holds counts a request, and reports whether to hold its message back; if so, Defer must follow. Outside
// a burst it leaves at once, so that it travels while the program computes.
func (e *Engine) Holds(d *Deferred) bool {
	count := d.count.Load()
	if flushes := e.flushes.Load(); flushes != d.flushes.Load() {
		sys.StoreRelease(&d.flushes, flushes)
		sys.StoreRelease(&d.before, count)
		count = 0
	}
	sys.StoreRelease(&d.count, min(count, d.Few)+1)
	return count >= d.Few || d.before.Load() > d.Few
}

type deferrals struct {
	anyDeferred atomic.Uint32 // a waiter that misses a change leaves its work to the backstop
	flushes     atomic.Uint32 // changes with each Flush
	deferring   sys.Mutex
	deferred    []*Deferred
	backstop    *time.Timer
	armed       bool
}

// Defer has d flushed soon. It is cheap to repeat.
func (e *Engine) Defer(d *Deferred) {
	if d.listed.Load() == 0 {
		e.list(d)
	}
}

func (e *Engine) list(d *Deferred) {
	e.deferring.Lock()
	defer e.deferring.Unlock()
	if d.listed.Load() != 0 {
		return
	}
	sys.StoreRelease(&d.listed, 1)
	e.deferred = append(e.deferred, d)
	switch sys.StoreRelease(&e.anyDeferred, 1); {
	case e.armed:
	case e.backstop == nil:
		e.backstop = time.AfterFunc(backstop, func() {
			e.deferring.Lock()
			e.armed = false
			all := slices.Clone(e.deferred)
			e.deferring.Unlock()
			if e.AddWorker() {
				for _, d := range all {
					if d.Late != nil {
						d.Late()
					}
				}
				e.Flush()
				e.WorkerDone()
			}
		})
	default:
		e.backstop.Reset(backstop)
	}
	e.armed = true
}

// Flush implements request.Driver.
func (e *Engine) Flush() {
	if sys.StoreRelease(&e.flushes, e.flushes.Load()+1); e.anyDeferred.Load() != 0 {
		e.flush()
	}
}

// FlushHeld is Flush for a caller that will soon wait anyway.
func (e *Engine) FlushHeld() {
	if e.anyDeferred.Load() != 0 {
		e.flush()
	}
}

func (e *Engine) flush() {
	var few [8]*Deferred
	e.deferring.Lock()
	all := append(few[:0], e.deferred...)
	clear(e.deferred)
	e.deferred = e.deferred[:0]
	sys.StoreRelease(&e.anyDeferred, 0)
	e.deferring.Unlock()
	for _, d := range all {
		if d.listed.Store(0); !d.Flush() {
			e.list(d)
		}
	}
}
