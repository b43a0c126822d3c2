package route

import (
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/onesided/onesided/internal/transport"
	"github.com/onesided/onesided/rma"
)

// Object is something on this rank that messages are addressed to, by Header.Object. Its methods
// are those of a transport.Receiver, and may send only with Post.
type Object interface {
	Place(from int, h transport.Header, n int) []byte
	Deliver(from int, h transport.Header, payload []byte)
}

// An id is an index and, above it, the count of that index's earlier uses. Indexes are reused
// oldest first, and only when many are free, so a late message does not find a new object.
const (
	indexBits = 20
	indexMask = 1<<indexBits - 1
	restCount = 256

	// Membership is the id of the first object that is registered.
	Membership = 1
	// Watchdog is the id of the second. Its messages do not count as activity.
	Watchdog = 2
	// Registry is the id of the third. It also gets the messages for objects that are no longer there.
	Registry = 3
)

type entry struct {
	id uint32
	Object
}

type objects struct {
	table atomic.Pointer[[]atomic.Pointer[entry]]

	mu   sync.Mutex
	used uint32
	free []uint32
}

// Register gives an object an id, by which peers reach it.
func (r *Router) Register(o Object) (uint32, error) {
	t := &r.objects
	t.mu.Lock()
	defer t.mu.Unlock()
	var id uint32
	switch {
	case len(t.free) > restCount || len(t.free) > 0 && t.used == indexMask:
		id, t.free = t.free[0]+1<<indexBits, t.free[1:]
	case t.used == indexMask:
		return 0, fmt.Errorf("%w: a rank can have %d communicators, windows and mutex groups", rma.ErrNoMemory, indexMask-Registry)
	default:
		t.used++
		id = t.used
	}
	table := t.slots()
	if int(id&indexMask) >= len(table) {
		grown := make([]atomic.Pointer[entry], 2*len(table)+16)
		for i := range table {
			grown[i].Store(table[i].Load())
		}
		t.table.Store(&grown)
		table = grown
	}
	table[id&indexMask].Store(&entry{id, o})
	return id, nil
}

// Unregister ends the delivery of messages to an object.
func (r *Router) Unregister(id uint32) {
	t := &r.objects
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.find(id) != nil {
		t.slots()[id&indexMask].Store(nil)
		t.free = append(t.free, id)
	}
}

// Find returns the object that has an id, or nil.
func (r *Router) Find(id uint32) Object { return r.objects.find(id) }

// Objects returns every registered object.
func (r *Router) Objects() []Object { return r.objects.all() }

func (t *objects) slots() []atomic.Pointer[entry] {
	if table := t.table.Load(); table != nil {
		return *table
	}
	return nil
}

func (t *objects) find(id uint32) Object {
	if table := t.slots(); int(id&indexMask) < len(table) {
		if e := table[id&indexMask].Load(); e != nil && e.id == id {
			return e.Object
		}
	}
	return nil
}

func (t *objects) all() (all []Object) {
	table := t.slots()
	for i := range table {
		if e := table[i].Load(); e != nil {
			all = append(all, e.Object)
		}
	}
	return all
}
