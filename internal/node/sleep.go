package node

import (
	"fmt"
	"runtime"
	"slices"
	"sync"
	"time"

	"github.com/onesided/onesided/internal/sys"
)

func (n *Node) enlist(key Key, purpose Purpose) *sleeper {
	s := spareSleepers.Get().(*sleeper)
	s.purpose, s.since = purpose, sys.Now()
	n.mu.Lock()
	defer n.mu.Unlock()
	if s.next = n.sleepers[key]; s.next != nil {
		s.next.prev = s
	}
	n.sleepers[key] = s
	n.sleeping.Add(1)
	n.expect(1)
	return s
}

func (n *Node) dismiss(key Key, s *sleeper) {
	n.mu.Lock()
	switch {
	case s.prev != nil:
		s.prev.next = s.next
	case s.next != nil:
		n.sleepers[key] = s.next
	default:
		delete(n.sleepers, key)
	}
	if s.next != nil {
		s.next.prev = s.prev
	}
	n.sleeping.Add(-1)
	n.expect(-1)
	n.mu.Unlock()
	select {
	case <-s.bell:
	default:
	}
	*s = sleeper{bell: s.bell}
	spareSleepers.Put(s)
}

// Expect implements request.Driver.
func (n *Node) Expect(delta int) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.expect(delta); delta < 0 {
		n.woke.Store(true)
	}
}

func (n *Node) expect(delta int) {
	before := n.expected > 0
	n.expected += delta
	if now := n.expected > 0; now != before {
		n.shm.Expect(now)
		for _, l := range n.network {
			l.Expect(now)
		}
	}
}

// Wake ends the sleep of those who wait for an event.
func (n *Node) Wake(key Key) {
	if n.sleeping.Load() != 0 || n.napping.Load() {
		n.wake(key)
	}
}

func (n *Node) wake(key Key) {
	n.endNap()
	n.mu.Lock()
	defer n.mu.Unlock()
	n.ring(n.sleepers[key])
}

// WakeAll makes every waiter look at its condition again.
func (n *Node) WakeAll() {
	n.endNap()
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, s := range n.sleepers {
		n.ring(s)
	}
}

func (n *Node) ring(s *sleeper) {
	for ; s != nil; s = s.next {
		select {
		case s.bell <- struct{}{}:
			n.woke.Store(true)
		default:
		}
	}
}

// giveWay runs the goroutines that a delivery has woken, here and now. It must not do so idly, as the
// scheduler then wakes another thread, which takes a core from some rank.
func (n *Node) giveWay() {
	if n.woke.Load() && n.woke.Swap(false) {
		runtime.Gosched()
	}
}

type question struct {
	to    Detailer
	index uint64
}

// An inquiry puts each question once, and all at the same time: an answer may wait for a stopped rank.
type inquiry map[question]func() string

func (in inquiry) ask(to Detailer, index uint64) {
	if q := (question{to, index}); in[q] == nil {
		in[q] = sync.OnceValue(func() string { return to.Detail(index) })
		go in[q]()
	}
}

// Waits describes what this rank's goroutines sleep for, one line each.
func (n *Node) Waits() (lines []string) {
	type wait struct {
		Purpose
		index uint64
		age   time.Duration
	}
	var waits []wait
	n.mu.Lock()
	for key, s := range n.sleepers {
		for ; s != nil; s = s.next {
			waits = append(waits, wait{s.purpose, key.Index, sys.Now() - s.since})
		}
	}
	requests := n.expected - len(waits)
	n.mu.Unlock()
	details := inquiry{}
	for _, w := range waits {
		if w.Detail != nil {
			details.ask(w.Detail, w.index)
		}
	}
	for _, w := range waits {
		line := fmt.Sprintf("waits for %s", w.What)
		if w.Peer >= 0 {
			line += fmt.Sprintf(" (world rank %d)", w.Peer)
		}
		if w.Detail != nil {
			line += ": " + details[question{w.Detail, w.index}]()
		}
		lines = append(lines, fmt.Sprintf("%s, since %v", line, w.age.Round(time.Millisecond)))
	}
	if requests > 0 {
		lines = append(lines, fmt.Sprintf("waits for requests: %d", requests))
	}
	slices.Sort(lines)
	return lines
}
