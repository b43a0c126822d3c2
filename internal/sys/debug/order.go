package debug

import "sync/atomic"

// Order shows the race detector the orderings of one rank that it cannot see: those through sockets,
// and through atomics outside Go's heap. It orders all that precedes one call before all that follows
// a later one.
type Order struct {
	// InProcess says that the ranks are goroutines, whose shared atomics the detector does see.
	InProcess bool
	calls     atomic.Uint32
}

// Message marks the sending or the delivery of a message.
func (o *Order) Message() {
	if Race {
		o.calls.Add(1)
	}
}

// Blind reports whether the race detector is on, and cannot see the atomics that ranks share.
func (o *Order) Blind() bool { return Race && !o.InProcess }

// Atomic marks such an atomic.
func (o *Order) Atomic() {
	if o.Blind() {
		o.calls.Add(1)
	}
}
