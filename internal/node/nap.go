package node

import "time"

// A nap is a sleep in the kernel alone, which one futex call ends. It keeps a thread and its P, and
// cannot see a context end. So a rank takes one at a time, and a short one.
const (
	longestNap = 5 * time.Millisecond // more than a scheduler tick, which makes its timer cheap
	napRivals  = 4                    // for each core; with fewer, it is quicker that all yield
)

// NapBeyond returns how many ranks must have their turn before a waiter's, for a nap to pay. It is 0
// if a nap never does.
func (n *Node) NapBeyond() int { return n.napBeyond }

// FutexWait is Pause for a wait that will not end at once. It returns early on a message, a Wake or WakeAll.
// Once none of those can be missed, it asks whether it is still wanted.
func (w *Waiter) FutexWait(wanted func() bool) {
	n := w.n
	if !w.lead() {
		return
	}
	n.napping.Store(true)
	n.shm.FutexWait(longestNap, wanted)
	n.napping.Store(false)
	n.Poll()
}

func (n *Node) endNap() {
	if n.napping.Load() {
		n.shm.FutexWake()
	}
}
