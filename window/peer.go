package window

import (
	"cmp"
	"sync"
	"sync/atomic"

	"github.com/onesided/onesided/internal/segment"
)

// A peer is one rank of a window, as this rank reaches it: in mapped memory, over a link, or, in a
// dynamic window, by both.
type peer struct {
	gate atomic.Uint32 // the access epoch on it, unless that is in hold
	hold atomic.Uint32 // a lock.Hold with exclusiveGate in its low byte, or 0; see view.seize
	owed atomic.Uint32 // the flags of a lock that its link has yet to ask for
	// ready is the mapping, while loads and stores are all that any call needs: the window is
	// static and usable, the rank alive, and nobody observes.
	ready   atomic.Pointer[mapping]
	mapping atomic.Pointer[mapping]
	line    atomic.Pointer[link]

	c          *core
	rank       int
	head, data segment.Card
	connecting sync.Once

	starts   atomic.Uint64 // how often it was a target of Start
	posts    atomic.Uint64 // how often it was an origin of Post
	listed   uint64        // see core.list
	patience patience
}

// A mapping is a peer's memory in this rank's address space.
type mapping struct {
	mem []byte // nil in a dynamic window
	header
	cache regionCache
}

// direct returns a target's memory, if an operation may simply load and store it now.
func (v *view) direct(target int) *mapping {
	if uint(target) < uint(len(v.fast)) {
		if p := &v.fast[target]; p.access()&gateOpen != 0 {
			return p.ready.Load()
		}
	}
	return nil
}

// access returns the bits of the access epoch on the peer, in its low byte.
func (p *peer) access() uint32 { return p.gate.Load() | p.hold.Load() }

func (p *peer) world() int { return p.c.g.World(p.rank) }

// err returns why the peer is out of reach, or nil.
func (p *peer) err() error {
	if err := p.c.g.Err(); err != nil {
		return err
	}
	return p.c.g.Gone(p.rank)
}

// mapped returns the peer's mapping, or nil if it is reached by its link alone. The first call may
// wait for a connection.
func (p *peer) mapped() (*mapping, error) {
	p.connecting.Do(p.connect)
	m := p.mapping.Load()
	if m == nil {
		return nil, p.err() // Free drops the mapping, and a rank has no link to itself
	}
	return m, nil
}

// connect maps what it can. Whatever it cannot, the peer serves.
func (p *peer) connect() {
	c := p.c
	if p.rank == c.me || !c.n.Direct(p.world()) {
		return
	}
	mem, err := p.memory()
	if err != nil {
		return
	}
	if head, err := c.maps.View(c.n, p.world(), p.head); err == nil {
		p.adopt(&mapping{mem: mem, header: c.headerAt(head, p)})
	}
}

// memory maps the part of a rank of this host.
func (p *peer) memory() ([]byte, error) {
	if p.c.flavor == FlavorShared {
		return p.c.whole[p.data.Offset:][:p.data.Size:p.data.Size], nil
	}
	return p.c.maps.View(p.c.n, p.world(), p.data)
}

func (p *peer) adopt(m *mapping) {
	p.mapping.Store(m)
	if p.c.flavor != FlavorDynamic && !p.c.g.Observed() {
		// Slow and Stop clear it too, after their cause has become visible.
		if p.ready.Store(m); p.err() != nil || p.c.g.Slowed(p.rank) {
			p.ready.Store(nil)
		}
	}
}

// link returns the link to another rank.
func (p *peer) link() *link {
	if l := p.line.Load(); l != nil {
		return l
	}
	c := p.c
	c.linking.Lock()
	defer c.linking.Unlock()
	if l := p.line.Load(); l != nil {
		return l
	}
	l := newLink(p)
	links := append(c.allLinks(), l) // readers never look past their own length
	c.links.Store(&links)
	p.line.Store(l)
	if err := cmp.Or(c.g.Usable(), c.g.Gone(p.rank)); err != nil {
		l.fail(err)
	}
	return l
}

func (c *core) allLinks() []*link {
	if links := c.links.Load(); links != nil {
		return *links
	}
	return nil
}
