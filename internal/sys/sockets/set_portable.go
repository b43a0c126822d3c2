//go:build !linux || portable

package sockets

import (
	"sync"
	"time"
)

// Set finds the sockets that are readable. Its methods mean what they do on Linux.
type Set struct {
	wakeup chan struct{}
	timer  *time.Timer
	events []Event

	mu          sync.Mutex
	ready       map[int]bool
	disarmed    bool
	interrupted bool
	expiry      time.Time
}

// An Event has the id of a readable socket as Fd.
type Event struct{ Fd int32 }

func (p *Set) Open() error {
	p.wakeup, p.ready, p.timer = make(chan struct{}, 1), map[int]bool{}, time.NewTimer(time.Hour)
	return nil
}

func (p *Set) Close() { p.timer.Stop() }

func (p *Set) Add(s Socket, id int) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.set, s.id = p, id
	s.update()
	return nil
}

func (p *Set) Remove(s Socket) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.set = nil
	p.mark(s.id, false)
}

// change changes the set, and wakes the sleeper if that has a reason.
func (p *Set) change(f func()) (woken bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if f(); p.interrupted || !p.disarmed && len(p.ready) > 0 {
		signal(p.wakeup)
		return true
	}
	return false
}

func (p *Set) mark(id int, readable bool) {
	p.change(func() {
		if delete(p.ready, id); readable {
			p.ready[id] = true
		}
	})
}

func (p *Set) Ready() []Event {
	p.mu.Lock()
	p.events = p.events[:0]
	for id := range p.ready {
		p.events = append(p.events, Event{int32(id)})
	}
	p.mu.Unlock()
	return p.events
}

func (p *Set) Arm(on bool) { p.change(func() { p.disarmed = !on }) }
func (p *Set) Interrupt()  { p.change(func() { p.interrupted = true }) }

func (p *Set) Sleep() (woken, timer bool) {
	if p.change(func() {}) {
		return true, false
	}
	select {
	case <-p.wakeup:
		return false, false
	case <-p.timer.C:
		return false, true
	}
}

func (p *Set) SetTimer(d time.Duration) {
	p.change(func() {
		p.expiry = time.Now().Add(d)
		p.timer.Reset(d)
	})
}

func (p *Set) TakeTimer() (expired bool) {
	p.change(func() { expired = !time.Now().Before(p.expiry) })
	return expired
}
