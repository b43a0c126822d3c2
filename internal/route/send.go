package route

import (
	"context"
	"sync"
	"sync/atomic"

	"github.com/onesided/onesided/internal/progress"
	"github.com/onesided/onesided/internal/transport"
)

// Send sends a message, waiting for room. It reports false as transport.Transport.Send does.
// It is not for an Object's methods.
func (r *Router) Send(to int, h transport.Header, payload []byte, mode transport.Mode) bool {
	r.order.Message()
	r.outboxes[to].sent.raise(&h)
	return r.engine.Peers[to].Send(to, h, payload, mode|transport.Wait)
}

// TrySend is Send that does not wait.
func (r *Router) TrySend(to int, h transport.Header, payload []byte, mode transport.Mode) bool {
	r.order.Message()
	r.outboxes[to].sent.raise(&h)
	return r.engine.Peers[to].Send(to, h, payload, mode)
}

// An outbox holds the posted messages that their transport had no room for. The protocols bound it.
// A post answers a request, of which a peer has a limited number open; or it is a wake-up, which is
// queued once; or its sender waits for AwaitRoom first.
type outbox struct {
	lost   atomic.Bool
	sent   flag
	length atomic.Int32 // the messages that are queued or being sent

	mu    sync.Mutex
	queue *queue // nil if it is empty
	busy  bool   // a goroutine is sending
	drain func() // that goroutine's body, kept so that starting it allocates nothing
}

// mostQueued is the length of an outbox from which AwaitRoom waits.
const mostQueued = 1024

type queue struct {
	messages []message
	copies   []byte                    // of their payloads
	wakeUps  map[transport.Header]bool // those that came from PostOnce
}

var spareQueues = sync.Pool{New: func() any { return &queue{wakeUps: map[transport.Header]bool{}} }}

type message struct {
	h       transport.Header
	payload []byte
	mode    transport.Mode
}

// Post sends a message without waiting; one for a lost peer is dropped. Posts to one peer keep
// their order. The payload is the caller's again on return.
func (r *Router) Post(to int, h transport.Header, payload []byte, mode transport.Mode) {
	r.post(to, message{h, payload, mode}, true, false)
}

// PostZeroCopy is Post for a payload that stays as it is until the peer has it.
func (r *Router) PostZeroCopy(to int, h transport.Header, payload []byte, mode transport.Mode) {
	r.post(to, message{h, payload, mode}, r.order.Blind(), false) // the race detector cannot see when that is
}

// PostOnce is Post for a wake-up: it is dropped if the same one is still queued.
func (r *Router) PostOnce(to int, h transport.Header) { r.post(to, message{h: h}, false, true) }

func (r *Router) post(to int, m message, clone, once bool) {
	r.order.Message()
	box := &r.outboxes[to]
	box.sent.raise(&m.h)
	if box.length.Load() == 0 && r.engine.Peers[to].Send(to, m.h, m.payload, m.mode) {
		return
	}
	box.mu.Lock()
	defer box.mu.Unlock()
	if !box.busy && r.engine.Peers[to].Send(to, m.h, m.payload, m.mode) || box.lost.Load() || r.engine.Closed() {
		return
	}
	if box.queue == nil {
		box.queue = spareQueues.Get().(*queue)
	}
	q := box.queue
	switch {
	case once && q.wakeUps[m.h]:
		return
	case once:
		q.wakeUps[m.h] = true
	case clone:
		q.copies = append(q.copies, m.payload...)
		m.payload = q.copies[len(q.copies)-len(m.payload):]
	}
	q.messages = append(q.messages, m)
	box.length.Add(1)
	if box.drain == nil {
		box.drain = func() { r.drain(to) }
	}
	if !box.busy && r.engine.AddWorker() {
		box.busy = true
		go box.drain()
	}
}

func (r *Router) drain(to int) {
	defer r.engine.WorkerDone()
	for box := &r.outboxes[to]; ; {
		box.mu.Lock()
		q := box.queue
		box.queue, box.busy = nil, q != nil
		box.mu.Unlock()
		if q == nil {
			return
		}
		for _, m := range q.messages {
			r.engine.Peers[to].Send(to, m.h, m.payload, m.mode|transport.Wait)
		}
		box.length.Add(-int32(len(q.messages)))
		r.engine.Wake(progress.Key{Object: progress.RankObject, Index: uint64(to) + 1})
		clear(q.messages)
		clear(q.wakeUps)
		q.messages, q.copies = q.messages[:0], q.copies[:0]
		spareQueues.Put(q)
	}
}

// AwaitRoom waits while many posts to a peer are queued. It returns the error of ctx, or of check,
// which it calls whenever it is woken.
func (r *Router) AwaitRoom(ctx context.Context, to int, check func() error) error {
	return r.awaitShorter(ctx, to, mostQueued, check)
}

func (r *Router) awaitShorter(ctx context.Context, to int, limit int32, check func() error) (err error) {
	w := r.engine.Wait(progress.Key{Object: progress.RankObject, Index: uint64(to) + 1}, progress.Purpose{What: "its messages to leave", Peer: to})
	defer w.End()
	for err == nil && r.outboxes[to].length.Load() >= limit && !r.engine.Closed() {
		if err = check(); err == nil {
			err = w.Pause(ctx)
		}
	}
	return err
}

// Flush waits until every post is with its transport.
func (r *Router) Flush() {
	for to := range r.outboxes {
		_ = r.awaitShorter(context.Background(), to, 1, func() error { return nil }) // nothing fails it
	}
}
