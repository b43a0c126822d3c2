package sys

import (
	"sync"
	"sync/atomic"
	"time"
)

// Mutex is a sync.Mutex for paths on which a locked instruction counts: its Unlock needs none.
//
// Contenders queue, and the first of them sleeps until an Unlock sees that it does. Without a fence, an
// Unlock can miss a sleeper that comes while its store is on the way to memory. So the sleeper also
// looks again by itself, at growing intervals.
type Mutex struct {
	held   atomic.Uint32
	wanted atomic.Bool // the first contender sleeps, and nobody is to pass it
	queue  sync.Mutex
	wakeup chan struct{} // made before wanted is first set
}

// Lock takes the mutex.
func (m *Mutex) Lock() {
	if !m.TryLock() {
		m.lockSlow()
	}
}

// TryLock takes the mutex, unless it is held or somebody sleeps for it.
func (m *Mutex) TryLock() bool { return !m.wanted.Load() && m.held.CompareAndSwap(0, 1) }

// Unlock releases the mutex.
func (m *Mutex) Unlock() {
	if StoreRelease(&m.held, 0); m.wanted.Load() {
		m.wake()
	}
}

func (m *Mutex) wake() {
	select {
	case m.wakeup <- struct{}{}:
	default:
	}
}

func (m *Mutex) lockSlow() {
	const spins = 64
	m.queue.Lock()
	defer m.queue.Unlock()
	for range spins {
		if m.held.Load() == 0 && m.held.CompareAndSwap(0, 1) {
			return
		}
		Relax()
	}
	if m.wakeup == nil {
		m.wakeup = make(chan struct{}, 1)
	}
	m.wanted.Store(true)
	defer m.wanted.Store(false)
	timer := spareTimers.Get().(*time.Timer)
	defer spareTimers.Put(timer)
	defer timer.Stop()
	for pause := time.Millisecond; !m.held.CompareAndSwap(0, 1); pause = min(8*pause, time.Hour) {
		timer.Reset(pause)
		select {
		case <-m.wakeup:
		case <-timer.C:
		}
	}
}

var spareTimers = sync.Pool{New: func() any { return time.NewTimer(time.Hour) }}
