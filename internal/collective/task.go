package collective

import (
	"context"
	"sync/atomic"

	"github.com/onesided/onesided/internal/datatype"
	"github.com/onesided/onesided/internal/group"
	"github.com/onesided/onesided/internal/progress"
	"github.com/onesided/onesided/internal/progress/request"
	"github.com/onesided/onesided/internal/sys"
)

// A Task is a non-blocking collective. Tasks run one at a time, in the order of their starts, and before any later
// blocking collective. The head of their queue is run by whoever comes first:
//
//   - its start, and every wait or poll of the rank, as far as it gets without waiting;
//   - a Wait that has no deadline, or a blocking collective, to its end;
//   - a goroutine, once somebody sleeps for it, it has lain for a millisecond or two, or its data is long.
type Task struct {
	Kind Kind
	Dst  []byte
	Src  Data
	By   Operator
	Root int

	state *request.State
	next  *Task
}

// Kind is the collective that a Task stands for.
type Kind uint8

// The kinds of tasks.
const (
	refused Kind = iota
	Ibarrier
	Ibcast
	Ireduce
	Iallreduce
	Iallgather
	Ialltoall
)

// Op returns the name of the call.
func (k Kind) Op() string {
	return [...]string{"", "comm.Ibarrier", "comm.Ibcast", "comm.Ireduce", "comm.Iallreduce", "comm.Iallgather", "comm.Ialltoall"}[k]
}

// longestResumed is the most bytes of a task that can be suspended.
const longestResumed = 16 << 10

// isShort goes by the bytes that the task moves. Its dst may have room for more.
func (c *Team) isShort(t *Task) bool {
	if t.Kind == Iallgather {
		return len(t.Src.Bytes) <= longestResumed/c.g.Size()
	}
	return len(t.Src.Bytes) <= longestResumed
}

type tasks struct {
	head           atomic.Pointer[Task]
	driven         atomic.Int32  // by a Wait or the goroutine, which look at head again when they stop
	working        atomic.Bool   // the goroutine is there
	ended, noticed atomic.Uint32 // how many tasks have ended; the same plus one, at the last backstop

	queue    sys.Mutex // guards changes of head, and the rest until runner is set
	tail     *Task
	spare    *Task // one that has ended, so that a start allocates only its request
	runner   *Team
	requests request.Source
	deferred progress.Deferred
}

// Start queues a copy of a task, and returns its request. A status that is not nil, like a wrong root, is returned, and counts as a collective.
func (c *Team) Start(t *Task, status error) (*request.State, error) {
	if status == nil && t.Kind != Ibarrier {
		status = c.check(t.Src.Type, t.Root)
	}
	if status != nil {
		*t = Task{}
	} else if c.isShort(t) && datatype.Overlap(t.Dst, t.Src.Bytes) { // a later run needs the input again
		t.Src.Bytes = append(datatype.NewBytes(len(t.Src.Bytes))[:0], t.Src.Bytes...)
	}
	engine, short := &c.g.Node.Progress, c.isShort(t)
	if t.Kind == Ibarrier {
		engine.FlushHeld()
	}
	c.queue.Lock()
	if c.runner == nil {
		c.runner = &Team{g: c.g, m: c.m, sequence: c.sequence, log: new(stepLog)}
		c.requests = request.Source{Driver: engine, Owner: (*taskOwner)(c), Drive: c.drive}
		c.deferred.Flush, c.deferred.Late = c.poll, c.late
	}
	queued, state := c.spare, request.New(&c.requests)
	if c.spare = nil; queued == nil {
		queued = new(Task)
	}
	*queued = *t
	if queued.state = state; c.tail == nil {
		c.head.Store(queued)
	} else {
		c.tail.next = queued
	}
	c.tail = queued
	if c.queue.Unlock(); short {
		c.advance()
	}
	if !state.Finished() {
		engine.Defer(&c.deferred)
	}
	if status != nil {
		return nil, status
	}
	return state, nil
}

// runHead runs the first task, and reports whether it has ended. The caller holds mu.
func (c *Team) runHead(waits bool) bool {
	t, r := c.head.Load(), c.runner
	r.log.waits = waits
	var err error
	switch t.Kind {
	case refused:
		_ = r.Refuse(nil)
	case Ibarrier:
		err = r.Barrier()
	case Ibcast:
		err = r.Bcast(t.Src, t.Root)
	case Ireduce:
		err = r.Reduce(t.Dst, t.Src, t.By, t.Root)
	case Iallreduce:
		err = r.Allreduce(t.Dst, t.Src, t.By)
	case Iallgather:
		err = r.Allgather(t.Dst, t.Src)
	case Ialltoall:
		err = r.Alltoall(t.Dst, t.Src)
	}
	if err == errSuspended { //nolint:errorlint // it is never wrapped
		return false
	}
	r.log.clear()
	c.queue.Lock()
	if c.head.Store(t.next); t.next == nil {
		c.tail = nil
	}
	state, op := t.state, t.Kind.Op()
	*t, c.spare = Task{}, t
	sys.StoreRelease(&c.ended, c.ended.Load()+1)
	c.queue.Unlock()
	state.Complete(group.Named(op, -1, err))
	return true
}

// advance runs the tasks as far as they get without waiting. It reports whether the head needs a run that waits.
func (c *Team) advance() (stuck bool) {
	if !c.mu.TryLock() {
		return false
	}
	defer c.mu.Unlock()
	for l := c.runner.log; ; {
		switch t := c.head.Load(); {
		case t == nil:
			return false
		case !c.isShort(t) || l.begun && l.from == nobody:
			return true
		case l.begun && !c.runner.hasNews():
			return false
		case !c.runHead(false) && l.from != nobody:
			return false
		}
	}
}

// poll is the tasks' part in every wait of the rank. It reports whether they need no further one.
func (c *Team) poll() bool {
	if c.head.Load() != nil && c.driven.Load() == 0 && c.advance() {
		c.work()
	}
	return c.head.Load() == nil || c.driven.Load() != 0
}

// late is called every millisecond while tasks are pending.
func (c *Team) late() {
	if n := c.ended.Load() + 1; c.head.Load() != nil && c.noticed.Swap(n) == n && c.driven.Load() == 0 {
		c.work()
	}
}

// drive is a Wait's work for a task. One that has a deadline polls, but leaves the processor to the goroutine if that is needed.
func (c *Team) drive(ctx context.Context, s *request.State) {
	if ctx.Done() == nil {
		c.runUntil(s)
	}
	if !s.Finished() {
		c.poll()
		c.g.Node.Progress.Spin(ctx, func() bool { return s.Finished() || c.driven.Load() != 0 })
	}
}

// runUntil ends a task on the caller's goroutine, unless another is at work.
func (c *Team) runUntil(s *request.State) {
	if !c.mu.TryLock() {
		return
	}
	for c.driven.Add(1); !s.Finished(); {
		c.runHead(true)
	}
	c.mu.Unlock()
	c.stopDriving()
}

func (c *Team) stopDriving() {
	if c.driven.Add(-1); c.head.Load() != nil {
		c.g.Node.Progress.Defer(&c.deferred)
	}
}

// work has the goroutine end all tasks.
func (c *Team) work() {
	if c.working.Swap(true) {
		return
	}
	c.driven.Add(1)
	all := func() {
		for c.mu.Lock(); c.head.Load() != nil; {
			c.runHead(true)
		}
		c.mu.Unlock()
		c.working.Store(false)
		c.stopDriving()
	}
	if !c.g.Node.Progress.Go(all) { // they fail at once
		go all()
	}
}

// taskOwner is a team as its requests see it.
type taskOwner Team

func (o *taskOwner) Need(*request.State) { (*Team)(o).work() }
func (*taskOwner) Polled(*request.State) {}
