// Package node starts and ends one rank: it chooses a transport for each peer, and puts together the
// layers below the communicators. Ranks here are ranks of the world.
package node

import (
	"sync"
	"sync/atomic"

	"github.com/onesided/onesided/arch"
	"github.com/onesided/onesided/internal/bootstrap"
	"github.com/onesided/onesided/internal/deadlock"
	"github.com/onesided/onesided/internal/membership"
	"github.com/onesided/onesided/internal/memory"
	"github.com/onesided/onesided/internal/progress"
	"github.com/onesided/onesided/internal/progress/request"
	"github.com/onesided/onesided/internal/route"
	"github.com/onesided/onesided/internal/settings"
	"github.com/onesided/onesided/internal/sys/debug"
	"github.com/onesided/onesided/internal/transport"
)

// SharedName is the name of the transport between ranks of one host.
const SharedName = "shm"

// Node is one rank.
type Node struct {
	Rank     int
	Peers    []Peer
	Settings settings.Settings
	// Packed says that all ranks are on one machine, and outnumber their cores. They agree on it.
	Packed bool

	Progress progress.Engine
	Requests request.Source // of those without an owner
	Served   request.Source // of those for which a goroutine polls, so that their waiters need not
	Router   route.Router
	Members  membership.View
	Watchdog deadlock.Watchdog
	Order    debug.Order
	Heap     *memory.Heap
	Shared   transport.Shared
	RDMA     transport.RDMA // nil unless it reaches some peer

	Clock      Clock
	Incomplete Incomplete
	// Deserted says that a call here has needed a rank which had freed or closed its object.
	Deserted atomic.Bool

	job     bootstrap.Job
	network []network
	ending  sync.Once
}

// Peer is what this rank can do with another, or with itself. It is settled at start-up.
type Peer struct {
	Arch          arch.Descriptor
	Transport     string // the name of what reaches it, for reports only
	MaxPayload    int
	Host          int  // the lowest rank of its host
	Shared        bool // Node.Shared reaches it, so its memory can be mapped
	Direct        bool // that memory can be loaded, stored and updated as this rank's own
	RDMA          bool // Node.RDMA reaches it
	Swapped       bool // its data is in the other byte order
	OtherWordSize bool // its int and pointers differ in size from this rank's
}

// Inject is the short way for a Quiet message. It reports false, having sent nothing, unless the
// message goes over shared memory, and at once.
func (n *Node) Inject(to int, h transport.Packed, payload []byte) bool {
	n.Order.Message()
	return n.Peers[to].Shared && n.Shared.Inject(to, h, payload)
}

// Peek is the short way for a message that the caller is about to wait for. It returns the next
// message over shared memory, if that comes soon, and from a rank in this one's byte order. Then the
// caller must call Shared.Consume, and is bound until then by the rules of a route.Object's methods.
func (n *Node) Peek(from int) (*transport.Header, []byte) {
	if p := &n.Peers[from]; !p.Shared || p.Swapped {
		return nil, nil
	}
	return n.Progress.Peek(from)
}

// dead reports whether a rank can change none of the memory that this rank maps. A route.Object's
// methods may wait for it to become true.
func (n *Node) dead(rank int) bool {
	if uint(rank) >= uint(len(n.Peers)) {
		return true
	}
	n.Members.Watch(rank)
	return n.Members.Gone(rank) != nil || n.Shared.Exited(rank)
}

// Abort ends the job with a status. It returns only if the ranks are goroutines, with this one closed.
func (n *Node) Abort(code int) {
	if !n.Members.InDoubt() { // a launcher would obey even a rank that was evicted
		n.job.Abort(code)
	}
	n.Members.Abort(code)
	_ = n.Close(false)
}

// Shutter is a route.Object that must hear of the node's end.
type Shutter interface {
	// Shut says that the transports are closed, so that nothing more will arrive.
	Shut()
}

// Close ends the rank: every wait returns, and every resource is freed. If orderly, what was posted
// is sent first, and the peers and the launcher are told that all is well.
func (n *Node) Close(orderly bool) error {
	n.Members.Leave()
	if orderly {
		n.Router.Flush()
	}
	return n.end(orderly, orderly, false)
}

// Leave is Close for a rank that goes alone. The launcher is told that all is well; so are the peers, if they expect it.
func (n *Node) Leave(expected bool) error {
	n.Members.Leave()
	return n.end(expected, true, true)
}

func (n *Node) end(orderly, succeeded, alone bool) (err error) {
	n.ending.Do(func() {
		if n.Progress.Close(); alone { // or a rank of this host would hear of the loss from another, and kill this one
			n.Shared.Close(orderly)
		}
		for _, t := range n.network {
			t.Close(orderly)
		}
		if n.Shared != nil {
			n.Shared.Close(orderly)
		}
		for _, o := range n.Router.Objects() {
			if s, ok := o.(Shutter); ok {
				s.Shut()
			}
		}
		n.Progress.Join()
		n.Progress.ReturnProcessors()
		err = n.job.Close(succeeded)
	})
	return err
}

// Counters returns the counts that the transports keep, named after them.
func (n *Node) Counters() (all []transport.Counter) {
	for _, t := range append([]network{{Transport: n.Shared, name: SharedName}}, n.network...) {
		if counted, ok := t.Transport.(transport.Counted); ok {
			for _, c := range counted.Counters() {
				all = append(all, transport.Counter{Name: t.name + " " + c.Name, Value: c.Value})
			}
		}
	}
	return append(all, n.job.Counters()...)
}
