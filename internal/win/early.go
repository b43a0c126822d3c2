package win

import (
	"cmp"

	"github.com/onesided/onesided/internal/datatype"
	"github.com/onesided/onesided/internal/group"
	"github.com/onesided/onesided/internal/progress/request"
	"github.com/onesided/onesided/internal/sys"
)

// An operation in an epoch of Start does not wait for its target's Post. It is kept until a later call finds
// that the Post has come, at the latest Complete. For a request or a notification, a goroutine waits.

// mostEarly is how many operations are kept for one target. Further ones wait.
const mostEarly = 1 << 18

type early struct {
	mu         sys.Mutex
	operations []earlyOperation
	values     []byte // the copies of their borrowed sources
	awaited    bool   // that goroutine is running
	ended      uint64 // the number of the last Start that is completed
	err        error  // the first, for Complete
}

type earlyOperation struct {
	v *View
	operation
}

func (e *endpoint) kept() *early {
	if e.early.Load() == nil {
		e.early.CompareAndSwap(nil, new(early))
	}
	return e.early.Load()
}

// beforePost starts an operation on a target whose epoch state is closed.
func (v *View) beforePost(o *operation, e *endpoint) error {
	w := v.w
	if e.epoch.Load() != epochStarted && e.access()&epochOpen == 0 {
		return w.refuse("an epoch on that rank")
	}
	if o.awaited == nil && e.keep(v, o) {
		return nil
	}
	if err := e.awaitPost(e.starts.Load()); err != nil {
		return err
	}
	return v.route(o, e)
}

// keep reports whether it has kept an operation.
func (e *endpoint) keep(v *View, o *operation) bool {
	q, n := e.kept(), e.w.n
	q.mu.Lock()
	defer q.mu.Unlock()
	if e.epoch.Load() != epochStarted || q.ended == e.starts.Load() || len(q.operations) >= mostEarly {
		return false
	}
	if starts := e.starts.Load(); !q.awaited && (o.tracked || o.notifies) {
		if q.awaited = n.Progress.Go(func() { _ = e.awaitPost(starts) }); !q.awaited { // the requests and Complete report it
			return false
		}
	}
	if o.tracked {
		o.request = request.New(&n.Requests)
	}
	kept := earlyOperation{v, *o}
	if o.borrowed {
		size := roundUp(len(o.src), 16)
		if cap(q.values)-len(q.values) < size {
			q.values = datatype.NewBytes(max(size, 1<<10))[:0]
		}
		kept.src, q.values = append(q.values[len(q.values):], o.src...), q.values[:len(q.values)+size]
	}
	q.operations = append(q.operations, kept)
	return true
}

// awaitPost opens the epoch state once the target has answered a Start, which has a number.
func (e *endpoint) awaitPost(starts uint64) error {
	err := e.w.awaitCount("a window's Post", e.rank, e.w.postsOf(e.rank), starts)
	e.runEarly(starts, err)
	return err
}

// runEarly starts the operations that were kept, and opens the epoch state; or else fails them with an error.
func (e *endpoint) runEarly(starts uint64, failure error) {
	q := e.kept()
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.ended >= starts {
		return
	}
	for i := range q.operations {
		o, err := &q.operations[i], failure
		pending := o.request
		if o.request, o.tracked = nil, false; err == nil {
			err = o.v.route(&o.operation, e)
		}
		if q.err = cmp.Or(q.err, err); err != nil && pending != nil {
			pending.Complete(group.Named(o.name, e.rank, err))
		}
		o.request = pending
	}
	var flushed error
	if l := e.opened.Load(); l != nil && q.awaited && failure == nil {
		flushed = l.flush(completion{})
	}
	for i := range q.operations {
		if o := &q.operations[i]; o.request != nil {
			o.request.Complete(group.Named(o.name, e.rank, flushed))
		}
	}
	clear(q.operations)
	q.values = q.values[:0]
	if q.operations, q.awaited, q.err = q.operations[:0], false, cmp.Or(q.err, flushed); cap(q.operations) > 64 {
		q.operations = nil
	}
	if failure == nil {
		e.epoch.CompareAndSwap(epochStarted, epochOpen)
	}
}

// awaitsPost reports whether operations are kept for a target that has not yet called Post.
func (e *endpoint) awaitsPost() bool {
	q := e.early.Load()
	if q == nil || e.epoch.Load() != epochStarted {
		return false
	}
	q.mu.Lock()
	kept := len(q.operations)
	q.mu.Unlock()
	return kept > 0 && !e.w.opens(e)
}

// endEarly is for Complete. It starts what was kept, and returns the first error of that.
func (e *endpoint) endEarly() (err error) {
	if e.awaitsPost() {
		_ = e.awaitPost(e.starts.Load()) // it is kept
	}
	if q := e.early.Load(); q != nil {
		q.mu.Lock()
		defer q.mu.Unlock()
		err, q.err, q.ended = q.err, nil, e.starts.Load()
	}
	return err
}
