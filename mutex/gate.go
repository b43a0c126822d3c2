package mutex

import (
	"context"
	"sync"
)

// The gate admits a rank's goroutines to a mutex one at a time, first come, first served.
const (
	open = iota
	closed
	queued // closed, and the queue may have somebody in it
)

type queue struct{ first, last *visitor }

type visitor struct {
	admitted   chan struct{}
	prev, next *visitor
}

var spareVisitors = sync.Pool{New: func() any { return &visitor{admitted: make(chan struct{}, 1)} }}

func (q *queue) push(v *visitor) {
	if v.prev = q.last; v.prev == nil {
		q.first = v
	} else {
		v.prev.next = v
	}
	q.last = v
}

func (q *queue) remove(v *visitor) {
	if v.prev == nil {
		q.first = v.next
	} else {
		v.prev.next = v.next
	}
	if v.next == nil {
		q.last = v.prev
	} else {
		v.next.prev = v.prev
	}
	v.prev, v.next = nil, nil
}

// enter returns with the gate, or with an error.
func (m *Mutex) enter(ctx context.Context) (err error) {
	if m.gate.CompareAndSwap(open, closed) {
		return nil
	}
	d := m.details()
	d.mu.Lock()
	if m.gate.Swap(queued) == open {
		d.mu.Unlock()
		return nil
	}
	v := spareVisitors.Get().(*visitor)
	defer spareVisitors.Put(v)
	d.queue.push(v)
	d.mu.Unlock()
	select {
	case <-v.admitted:
		if err = m.home.err(); err != nil {
			m.leave()
		}
		return err
	case <-ctx.Done():
		err = ctx.Err()
	case <-m.home.ended:
		err = m.home.err()
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	select {
	case <-v.admitted:
		m.admitNext(d)
	default:
		d.queue.remove(v)
	}
	return err
}

func (m *Mutex) leave() {
	if !m.gate.CompareAndSwap(closed, open) {
		m.leaveSlow()
	}
}

func (m *Mutex) leaveSlow() {
	d := m.details()
	d.mu.Lock()
	defer d.mu.Unlock()
	m.admitNext(d)
}

func (m *Mutex) admitNext(d *details) {
	if v := d.queue.first; v != nil {
		d.queue.remove(v)
		v.admitted <- struct{}{}
	} else {
		m.gate.Store(open)
	}
}
