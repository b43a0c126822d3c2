package mutex

import (
	"cmp"
	"context"
	"sync"
)

// The local queue admits a rank's goroutines to a mutex one at a time, first come, first served.
const (
	vacant = iota
	taken
	queued // taken, and the queue may have somebody in it
)

type queue struct{ first, last *waiter }

type waiter struct {
	admitted   chan struct{}
	prev, next *waiter
}

var spareWaiters = sync.Pool{New: func() any { return &waiter{admitted: make(chan struct{}, 1)} }}

func (q *queue) push(v *waiter) {
	if v.prev = q.last; v.prev == nil {
		q.first = v
	} else {
		v.prev.next = v
	}
	q.last = v
}

func (q *queue) remove(v *waiter) {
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

// enter returns at the head of the local queue, or with an error.
func (m *Mutex) enter(ctx context.Context) (err error) {
	if m.local.CompareAndSwap(vacant, taken) {
		return nil
	}
	d := m.details()
	d.mu.Lock()
	if m.local.Swap(queued) == vacant {
		d.mu.Unlock()
		return nil
	}
	v := spareWaiters.Get().(*waiter)
	defer spareWaiters.Put(v)
	d.queue.push(v)
	d.mu.Unlock()
	admitted := false
	err = m.home.set.g.Block(ctx, "a mutex, behind another goroutine", &m.cell, func(interrupt <-chan struct{}) {
		select {
		case <-v.admitted:
			admitted = true
		case <-ctx.Done():
		case <-m.home.ended:
		case <-interrupt:
		}
	})
	if admitted {
		if err = m.home.err(); err != nil {
			m.leave()
		}
		return err
	}
	err = cmp.Or(ctx.Err(), m.home.err(), err)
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
	if !m.local.CompareAndSwap(taken, vacant) {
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
		m.local.Store(vacant)
	}
}
