// Package node is one rank's place in the world: its transports, the routing of active messages to
// objects, waiting, and what it knows of failures. Ranks here are ranks of the world.
package node

import (
	"sync"
	"sync/atomic"

	"github.com/onesided/onesided/arch"
	"github.com/onesided/onesided/internal/bootstrap"
	"github.com/onesided/onesided/internal/heap"
	"github.com/onesided/onesided/internal/observe"
	"github.com/onesided/onesided/internal/settings"
	"github.com/onesided/onesided/internal/sys"
	"github.com/onesided/onesided/internal/sys/debug"
	"github.com/onesided/onesided/internal/transport"
	"github.com/onesided/onesided/internal/transport/shm"
)

// The names of the transports.
const (
	Shm = "shm"
	TCP = "tcp"
	IB  = "ib"
)

// Node is one rank.
type Node struct {
	Rank     int
	Settings settings.Settings
	// Mapper is the transport to this rank itself, and to the peers whose Link is Shm.
	Mapper transport.Mapper
	// Heap holds the memory of AllocMem.
	Heap *heap.Heap
	// RDMA is the transport to the peers whose Link is IB; nil if there is none.
	RDMA transport.RDMA
	// Disguised says that this rank claims the byte order that it has not, and so swaps all that it
	// sends and serves. It is a test hook.
	Disguised bool
	// Packed says that all ranks are on one machine, and outnumber their cores. They agree on it.
	Packed bool

	job      bootstrap.Job
	exit     func(code int)
	recorder *observe.Recorder // nil if nobody observes
	shm      *shm.Transport
	network  []link // the transports beside shm
	peers    []peer
	objects  objects
	waits

	starting                  sync.Mutex // held while the transports start
	started, closing, closed  atomic.Bool
	spawn                     sync.Mutex // orders workers.Add before Close's wait
	workers                   sync.WaitGroup
	order                     atomic.Uint32 // see happensBefore
	losses                    atomic.Pointer[[]int]
	witness, aborting, ending sync.Once
	calls                     calls
}

type link struct {
	transport.Transport
	name string
}

type peer struct {
	link    *link
	arch    arch.Descriptor
	near    bool // the link is Shm
	swapped bool
	cut     atomic.Bool  // set at once, while gone takes a while
	losing  atomic.Bool  // set before gone
	briefed atomic.Int32 // how many of the losses Brief has sent it
	gone    atomic.Pointer[error]
	outbox  outbox
}

// Size returns the number of ranks in the world.
func (n *Node) Size() int { return len(n.peers) }

// Arch returns a rank's architecture word.
func (n *Node) Arch(rank int) arch.Descriptor { return n.peers[rank].arch }

// Link returns the name of the transport that reaches a rank.
func (n *Node) Link(rank int) string { return n.peers[rank].link.name }

// MaxPayload returns the largest payload of a message to a rank.
func (n *Node) MaxPayload(rank int) int { return n.peers[rank].link.MaxPayload() }

// Swapped reports whether a rank's data is in the other byte order.
func (n *Node) Swapped(rank int) bool { return n.peers[rank].swapped }

// OtherWordSize reports whether a rank's int and pointers differ in size from this one's.
func (n *Node) OtherWordSize(rank int) bool { return (n.Arch(rank)^n.Arch(n.Rank))&arch.Long64 != 0 }

// Direct reports whether this rank may load, store and update another's memory as its own.
func (n *Node) Direct(rank int) bool {
	return rank == n.Rank || sys.Atomics64 && n.Link(rank) == Shm && n.Arch(rank) == n.Arch(n.Rank)
}

// Closed reports whether Close has begun.
func (n *Node) Closed() bool { return n.closed.Load() }

// Go runs f in a goroutine that Close waits for. After Close it does nothing, and reports false.
func (n *Node) Go(f func()) bool {
	if !n.addWorker() {
		return false
	}
	go func() {
		defer n.workers.Done()
		f()
	}()
	return true
}

func (n *Node) addWorker() bool {
	n.spawn.Lock()
	defer n.spawn.Unlock()
	if n.closed.Load() {
		return false
	}
	n.workers.Add(1)
	return true
}

// happensBefore shows the race detector that what a rank did before a send precedes the requests
// that the send caused. It cannot see that through a socket.
func (n *Node) happensBefore() {
	if debug.Race {
		n.order.Add(1)
	}
}

// Opaque reports whether the race detector is on, and blind to the atomics that ranks share: it
// ignores those outside Go's heap, where only ranks that are goroutines have them.
func (n *Node) Opaque() bool { return debug.Race && n != nil && !n.goroutines }

// ShowOrder stands in for such atomics. The detector orders all that precedes one call before all
// that follows a later one.
func (n *Node) ShowOrder() {
	if n.Opaque() {
		n.happensBefore()
	}
}

// Leave says that peers may go from now on, and that this is no news to pass on.
func (n *Node) Leave() { n.closing.Store(true) }

// Leaving reports whether Leave was called.
func (n *Node) Leaving() bool { return n.closing.Load() }

// Close ends the rank: every wait returns, and every resource is freed. If orderly, what was posted
// is sent first, and the peers and the launcher are told that all is well.
func (n *Node) Close(orderly bool) (err error) {
	n.Leave()
	if orderly {
		n.flushOutboxes()
	}
	n.ending.Do(func() { err = n.close(orderly) })
	return err
}

func (n *Node) close(orderly bool) error {
	n.spawn.Lock()
	n.closed.Store(true)
	n.spawn.Unlock()
	n.WakeAll()
	for _, l := range n.network {
		l.Close(orderly)
	}
	if n.shm != nil {
		n.shm.Close(orderly)
	}
	for _, o := range n.objects.all() {
		o.Shut()
	}
	n.workers.Wait()
	return n.job.Close(orderly)
}

// Counters returns the counts that the transports keep, named after them.
func (n *Node) Counters() (all []transport.Counter) {
	for _, l := range append([]link{{n.shm, Shm}}, n.network...) {
		if counted, ok := l.Transport.(transport.Counted); ok {
			for _, c := range counted.Counters() {
				all = append(all, transport.Counter{Name: l.name + " " + c.Name, Value: c.Value})
			}
		}
	}
	return all
}
