package win

import (
	"sync"
	"sync/atomic"

	"github.com/onesided/onesided/internal/lock"
	"github.com/onesided/onesided/internal/memory"
	"github.com/onesided/onesided/internal/sys"
	"github.com/onesided/onesided/internal/transport"
)

// An endpoint is how this rank reaches one target. The way is chosen once, at the first use, by what
// the transport to that rank can do:
//
//   - Mapped: loads and stores, through a Mapping.
//   - RDMA: a link whose puts and gets go by the network card. The target's server does the rest.
//   - Active messages: a link alone.
//
// A dynamic window may have both a Mapping and a link, as only some of its regions can be mapped.
type endpoint struct {
	epoch    atomic.Uint32 // the access epoch on it, unless that is in hold
	hold     atomic.Uint32 // a lock.Hold with exclusiveEpoch in its low byte, or 0; see View.Lock
	lazyLock atomic.Uint32 // the flags of a lock that its link has yet to ask for
	// ready is the mapping, while loads and stores are all that any call needs: the window is
	// static and usable, the rank alive, and nobody observes.
	ready   atomic.Pointer[Mapping]
	mapping atomic.Pointer[Mapping]
	opened  atomic.Pointer[link]
	early   atomic.Pointer[early]

	w          *Window
	rank       int
	head, data memory.Descriptor
	connecting sync.Once
	epochLock  lock.Client

	mappingData        sync.Once
	headView, dataView []byte // what unmap undoes
	dataErr            error

	starts atomic.Uint64 // how often it was a target of Start
	posts  atomic.Uint64 // how often it was an origin of Post
	listed uint64        // see Window.list
}

// Mapping is a target's memory in this rank's address space.
//
// Calls on one element use it without entering the group, and are safe against Free in three ways. A
// load looks at Valid afterwards. An atomic takes a stripe and calls Confirm, and Free waits for the
// stripes. A store goes only through Stores.
type Mapping struct {
	Mem []byte // nil in a dynamic window
	// Stores is Mem, if a late store can do no harm or Leave waits for it. It is nil for a slice of this
	// process, so that freeing such a window never has to stop the world.
	Stores  []byte
	Stripes memory.Stripes
	invalid atomic.Bool // set when ready is cleared
	header
	cache regionCache
}

// Valid reports whether an earlier load from the mapping has given the window's data.
func (m *Mapping) Valid() bool { return !m.invalid.Load() }

// Confirm reports whether the holder of a stripe may use the mapping. If not, it releases the stripe.
func (m *Mapping) Confirm(s *memory.Stripe) bool {
	if m.invalid.Load() {
		s.Unlock()
		return false
	}
	return true
}

// Direct returns a target's memory, if an operation may simply load and store it now.
func (v *View) Direct(target int) *Mapping {
	if uint(target) < uint(len(v.fast)) {
		if e := &v.fast[target]; e.access()&epochOpen != 0 {
			return e.ready.Load()
		}
	}
	return nil
}

// access returns the bits of the access epoch on the target, in its low byte.
func (e *endpoint) access() uint32 { return e.epoch.Load() | e.hold.Load() }

// mapped returns the target's mapping, or nil if it is reached by its link alone. The first
// call may wait for a connection.
func (e *endpoint) mapped() *Mapping {
	e.connecting.Do(e.connect)
	return e.mapping.Load()
}

// connect maps what it can. Whatever it cannot, the target serves.
func (e *endpoint) connect() {
	w := e.w
	if e.rank != w.me && w.g.Peer(e.rank).Direct && w.g.Enter() == nil {
		defer w.g.Exit()
		if mem, err := e.memory(); err == nil {
			if e.headView, err = e.head.Map(w.n.Shared, w.g.World(e.rank)); err == nil {
				e.mapping.Store(e.newMapping(e.headView, mem))
			}
		}
	}
	m, id := e.mapping.Load(), lock.ID{Home: uint32(e.rank)}
	if w.owner != nil {
		return
	}
	if m == nil {
		e.epochLock.Init(&w.Locks, id, nil, nil)
		return
	}
	e.epochLock.Init(&w.Locks, id, m.lockMemory, nil)
	if w.flavor != FlavorDynamic && !w.g.Observed() {
		if e.ready.Store(m); w.g.Slowed(e.rank) { // Slow may have come already
			e.slow()
		}
	}
}

func (e *endpoint) newMapping(head, mem []byte) *Mapping {
	m := &Mapping{Mem: mem, Stripes: e.w.n.Heap.Stripes(mem), header: e.w.headerAt(head, e.rank)}
	if e.w.flavor != FlavorCreate || e.rank != e.w.me && !e.w.n.Progress.InProcess {
		m.Stores = mem
	}
	return m
}

// memory maps the part of another rank of this host, or any part of a shared window.
func (e *endpoint) memory() ([]byte, error) {
	w := e.w
	if w.flavor == FlavorShared {
		return w.whole.Mem[e.data.Offset:][:e.data.Size:e.data.Size], nil
	}
	e.mappingData.Do(func() { e.dataView, e.dataErr = e.data.Map(w.n.Shared, w.g.World(e.rank)) })
	return e.dataView, e.dataErr
}

// slow closes the fast paths to the target.
func (e *endpoint) slow() {
	e.ready.Store(nil)
	if m := e.mapping.Load(); m != nil {
		m.invalid.Store(true)
	}
}

// drainFastPaths comes after slow. It waits for the calls that hold a stripe or are changing the
// epoch. It reports whether a late store could do harm: in the program's memory, which outlives the
// window, or in the epoch of a lock's next holder.
func (e *endpoint) drainFastPaths() (lateStores bool) {
	if m := e.mapping.Load(); m != nil {
		m.Stripes.Drain(len(m.Mem))
		lateStores = m.Stores != nil && (e.w.flavor == FlavorCreate || e.access()&epochPassive != 0 && !e.w.g.Revoked())
	}
	for backoff := (sys.Backoff{}); e.epoch.Load() == epochBusy; {
		backoff.Pause()
	}
	return lateStores
}

func (e *endpoint) unmap() {
	if m := e.mapping.Swap(nil); m != nil {
		m.cache.forget(e.w.n.Shared, 0)
	}
	for _, mem := range [][]byte{e.headView, e.dataView} {
		if mem != nil {
			e.w.n.Shared.Unmap(mem, e.w.flavor == FlavorCreate) // the program's memory may be in another window soon
		}
	}
}

// atomics returns the target's data for the network card's atomics, if the window's locks use them.
func (e *endpoint) atomics() (transport.Remote, error) {
	if w := e.w; w.Locks.ByRDMA && e.data.Size > 0 {
		return w.n.RDMA.Remote(w.g.World(e.rank), e.data.RDMA)
	}
	return nil, nil
}

// Cells returns a rank's mutexes as lock.Client.Init takes them. It may wait for a connection.
func (w *Window) Cells(rank int) (mem []byte, remote transport.Remote, err error) {
	// With a quantum, ranks get the same time. If some need a lock.Cache all use one, so that they get as many locks.
	for other := 0; w.Locks.Quantum != 0 && other < len(w.endpoints); other++ {
		if !w.g.Peer(other).Direct {
			return nil, nil, nil
		}
	}
	err = w.guard(func() (err error) {
		if m := w.endpoints[rank].mapped(); m != nil {
			mem = m.Mem
		}
		remote, err = w.endpoints[rank].atomics()
		return err
	})
	return mem, remote, err
}

// link returns the link to another rank.
func (e *endpoint) link() *link {
	if l := e.opened.Load(); l != nil {
		return l
	}
	w := e.w
	w.linking.Lock()
	defer w.linking.Unlock()
	if l := e.opened.Load(); l != nil {
		return l
	}
	l := newLink(e)
	links := append(w.allLinks(), l) // readers never look past their own length
	w.links.Store(&links)
	e.opened.Store(l)
	if err := w.g.Reachable(e.rank); err != nil {
		l.fail(err)
	}
	return l
}

func (w *Window) allLinks() []*link {
	if links := w.links.Load(); links != nil {
		return *links
	}
	return nil
}
