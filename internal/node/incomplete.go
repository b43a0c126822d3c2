package node

import (
	"sync"
	"sync/atomic"
)

// A Completer has operations of passive epochs, which a mutex's Unlock completes.
type Completer interface {
	// Complete asks for their completion and, with wait, waits for it.
	Complete(wait bool)
}

// Incomplete is a rank's Completers that may have something to do. One stays until it has nothing, so that
// every goroutine finds those that its own operations went to.
type Incomplete struct {
	count atomic.Int32
	mu    sync.Mutex
	all   map[Completer]struct{}
}

// Any reports whether Complete could have anything to do.
func (s *Incomplete) Any() bool { return s.count.Load() != 0 }

// Set adds or removes a Completer.
func (s *Incomplete) Set(c Completer, in bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case !in:
		delete(s.all, c)
	case s.all == nil:
		s.all = map[Completer]struct{}{c: {}}
	default:
		s.all[c] = struct{}{}
	}
	s.count.Store(int32(len(s.all)))
}

// Complete completes them all, at the same time.
func (s *Incomplete) Complete() {
	all := make([]Completer, 0, 8)
	s.mu.Lock()
	for c := range s.all {
		all = append(all, c)
	}
	s.mu.Unlock()
	for i := 1; i < len(all); i++ {
		all[i].Complete(false)
	}
	for _, c := range all {
		c.Complete(true)
	}
}
