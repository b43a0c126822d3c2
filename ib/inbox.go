//go:build ib

package ib

import (
	"sync"
	"sync/atomic"

	"github.com/onesided/onesided/ib/internal/verbs"
)

// inbox is the completion queue of all receive queues.
type inbox struct {
	delivering sync.Mutex // held across each call of the Receiver
	arrived    [verbs.Batch]verbs.Completion

	mu       sync.Mutex
	queue    *verbs.Queue
	rescued  []verbs.Completion // older than all that the queue holds
	messages []relayedMessage
	relayed  chan struct{} // says that there are some

	busyPollers atomic.Int32
	forced      atomic.Int32 // senders that wait for credits, and so cannot poll
	parked      atomic.Bool  // the background goroutine waits for a wakeup, not for the device
	wakeup      chan struct{}
}

func (in *inbox) detach() {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.queue, in.rescued = nil, nil
}

// rescue empties the device's queue into Go's memory.
func (in *inbox) rescue() {
	in.mu.Lock()
	defer in.mu.Unlock()
	for batch := new([verbs.Batch]verbs.Completion); in.queue != nil; {
		polled, _ := in.queue.Poll(batch) // the next delivery finds a failure
		in.rescued = append(in.rescued, polled...)
		if len(polled) < verbs.Batch {
			return
		}
	}
}

// next returns the oldest completions. All the rescued ones come at once, as do the relayed messages.
func (e *endpoint) next() (batch []verbs.Completion, relayed []relayedMessage) {
	in := &e.inbox
	in.mu.Lock()
	defer in.mu.Unlock()
	if batch, in.rescued = in.rescued, nil; len(batch) == 0 && in.queue != nil {
		batch = e.poll(in.queue, &in.arrived)
	}
	relayed, in.messages = in.messages, nil
	return batch, relayed
}

// deliver handles one batch, and reports whether there was any. The caller holds inbox.delivering.
func (e *endpoint) deliver() bool {
	if e.closing.Load() {
		return false
	}
	batch, relayed := e.next()
	for _, m := range relayed {
		e.links[m.from].deliverRelayed(m.wire)
	}
	for _, c := range batch {
		switch l := &e.links[c.ID]; c.Status {
		case verbs.OK:
			l.mail.arrive(int(c.Len))
		case verbs.Flushed:
			e.reapAll() // a send may have failed first, and its status tells why
			fallthrough
		default:
			l.failed(c.Status)
		}
	}
	return len(batch)+len(relayed) > 0
}

func (e *endpoint) Poll() bool {
	if !isClosed(e.started) || !e.inbox.delivering.TryLock() {
		return false
	}
	defer e.inbox.delivering.Unlock()
	return e.deliver()
}

func (e *endpoint) BusyPoll(on bool) {
	if on {
		e.inbox.busyPollers.Add(1)
		return
	}
	e.inbox.busyPollers.Add(-1)
	e.inbox.wake()
}

// Expect has nothing to do: every message wakes the background goroutine, unless somebody busy-polls.
func (e *endpoint) Expect(bool) {}

func (in *inbox) busyPolled() bool { return in.busyPollers.Load() > 0 && in.forced.Load() == 0 }

func (in *inbox) wake() {
	if in.parked.Load() {
		signal(in.wakeup)
	}
}

// source is the endpoint as transport.Serve sees it.
type source struct{ *endpoint }

// Sleep waits on the completion channel. It leaves the queue unarmed while another goroutine polls.
func (s source) Sleep() bool {
	in := &s.inbox
	for in.parked.Store(true); in.busyPolled(); {
		select {
		case <-in.wakeup:
		case <-s.stop:
			return false
		}
	}
	in.parked.Store(false)
	in.queue.Arm()
	if s.Drain() { // what came before the queue was armed makes no event
		s.cfg.Served.Call()
		return true
	}
	return in.queue.Wait()
}

func (s source) Drain() bool {
	s.inbox.delivering.Lock()
	defer s.inbox.delivering.Unlock()
	return s.deliver()
}

func (s source) BusyPolled() bool { return s.inbox.busyPolled() }
func (source) Idle()              {}

// report tells the layer above of a severed link, after the messages that were rescued from it.
func (e *endpoint) report(l *link, cause error) {
	select {
	case <-e.started:
	case <-e.stop:
		return
	}
	l.relay.atomics.Wait()
	e.inbox.delivering.Lock()
	defer e.inbox.delivering.Unlock()
	e.deliver()
	l.mail.deaf = true
	if !e.closing.Load() {
		e.cfg.Receiver.Lost(l.rank, cause)
	}
}
