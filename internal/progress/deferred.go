package progress

import (
	"sync"
	"sync/atomic"
	"time"
)

// Small requests to one peer share a packet. It leaves when this rank first waits or polls, or else
// after at most backstop.
const backstop = time.Millisecond

// A Deferred is something that holds messages back.
type Deferred struct {
	// Flush sends them without waiting, and reports false if it must be called again.
	Flush  func() bool
	listed atomic.Bool
	count  atomic.Int32 // of the requests since the last flush, up to 2
	bursts atomic.Bool  // the last flush followed several
}

// Holds counts a request, and reports whether to hold its message back. A lone one leaves at once, so that it
// travels while the program computes. Defer must follow either way.
func (d *Deferred) Holds() bool { return d.count.Load() > 1 || d.count.Add(1) > 1 || d.bursts.Load() }

type deferrals struct {
	anyDeferred atomic.Bool
	deferring   sync.Mutex
	deferred    []*Deferred
	backstop    *time.Timer
	armed       bool
}

// Defer has d flushed soon. It is cheap to repeat.
func (e *Engine) Defer(d *Deferred) {
	if !d.listed.Load() {
		e.list(d)
	}
}

func (e *Engine) list(d *Deferred) {
	e.deferring.Lock()
	defer e.deferring.Unlock()
	if d.listed.Swap(true) {
		return
	}
	e.deferred = append(e.deferred, d)
	switch e.anyDeferred.Store(true); {
	case e.armed:
	case e.backstop == nil:
		e.backstop = time.AfterFunc(backstop, func() {
			e.deferring.Lock()
			e.armed = false
			e.deferring.Unlock()
			if e.AddWorker() {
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
	if e.anyDeferred.Load() {
		e.flush()
	}
}

func (e *Engine) flush() {
	var few [8]*Deferred
	e.deferring.Lock()
	all := append(few[:0], e.deferred...)
	clear(e.deferred)
	e.deferred = e.deferred[:0]
	e.anyDeferred.Store(false)
	e.deferring.Unlock()
	for _, d := range all {
		if n := d.count.Swap(0); n > 0 {
			d.bursts.Store(n > 1)
		}
		if d.listed.Store(false); !d.Flush() {
			e.list(d)
		}
	}
}
