package shm

import (
	"fmt"
	"math"
	"runtime"
	"sync"
	"time"
	"unsafe"

	"github.com/onesided/onesided/internal/sys"
	"github.com/onesided/onesided/internal/transport"
	"github.com/onesided/onesided/rma"
)

// A Domain stands in for the shared memory of ranks that are goroutines of one process. Its
// zero value is ready.
type Domain struct {
	mu       sync.Mutex
	ranks    map[int]*localRank
	segments map[uint64][]byte
	lastKey  uint64
}

type localRank struct {
	*Domain
	t             *Transport
	started, gone chan struct{}
}

// Open opens the transport for one rank of the domain.
func (d *Domain) Open(cfg transport.Config) (transport.Shared, error) {
	t := newTransport(cfg)
	r := &localRank{Domain: d, t: t, started: make(chan struct{}), gone: make(chan struct{})}
	t.backend, t.inbox = r, inboxAt(aligned(inboxSize))
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.ranks == nil {
		d.ranks, d.segments = map[int]*localRank{}, map[uint64][]byte{}
	}
	d.ranks[cfg.Rank] = r
	return t, nil
}

// checkAvailable refuses a size that the kernel would grant, and later kill for.
func checkAvailable(n int) error {
	if n < 1<<20 {
		return nil
	}
	if free := min(sys.Available(), math.MaxInt/4*3); int64(n) > free {
		return fmt.Errorf("%w: %d bytes wanted, %d available", rma.ErrNoMemory, n, max(free, 0))
	}
	return nil
}

func aligned(n int) []byte {
	mem := make([]byte, n+line)
	skip := int(-uintptr(unsafe.Pointer(&mem[0])) % line)
	return mem[skip : skip+n : skip+n]
}

// Allocate implements transport.Mapper.
func (r *localRank) Allocate(n int) ([]byte, error) {
	if err := checkAvailable(n); err != nil {
		return nil, err
	}
	// Go cannot survive a failed allocation, so see first whether there is address space.
	if err := sys.CheckRoom(n); err != nil {
		return nil, fmt.Errorf("%w: mapping %d bytes: %w", rma.ErrNoMemory, n, err)
	}
	return aligned(n), nil
}

// Export implements transport.Mapper. Any memory of the process will do.
func (r *localRank) Export(mem []byte) (transport.Location, func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.lastKey++
	key := r.lastKey
	r.segments[key] = mem
	return transport.Location{Chunk: key, ChunkSize: uint64(len(mem))}, func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		delete(r.segments, key)
	}
}

func (r *localRank) view(_ int, at transport.Location, n int) ([]byte, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if mem := r.segments[at.Chunk]; at.Offset+uint64(n) <= uint64(len(mem)) {
		return mem[at.Offset:][:n:n], nil
	}
	return nil, rma.ErrClosed
}

// The garbage collector frees a Domain's memory, and no other process maps it.

func (*localRank) Release([]byte)                          {}
func (*localRank) Unmap([]byte, bool)                      {}
func (*localRank) Discard(int, transport.Location, uint64) {}
func (*localRank) Stripes([]byte) ([]byte, uint64)         { return nil, 0 }
func (*localRank) forget(int)                              {}

// Go's heap takes a page where it is first touched.
func (r *localRank) AllocateSparse(n int) ([]byte, error) { return r.Allocate(n) }
func (*localRank) Reserve([]byte) error                   { return nil }

// Address implements transport.Transport.
func (r *localRank) Address() []byte { return []byte{1} }

func (r *localRank) start([][]byte) (least time.Duration, _ error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, other := range r.ranks {
		least = transport.ShorterTimeout(least, other.t.cfg.Timeout)
	}
	close(r.started)
	return least, nil
}

// find returns the peer's end, and whether that has started. It waits until it has, or either
// of the two is gone.
func (r *localRank) find(p *peer) (other *localRank, started bool) {
	r.mu.Lock()
	other = r.ranks[p.rank]
	r.mu.Unlock()
	select {
	case <-other.started:
	case <-other.gone:
	case <-r.gone:
	}
	select {
	case <-other.started:
		return other, true
	default:
		return other, false
	}
}

func (r *localRank) monitor(p *peer) {
	other, started := r.find(p)
	if started {
		other.t.Watch(r.t.cfg.Rank)
		p.attach(other.t.inbox)
	}
	select {
	case <-other.gone:
		r.t.lose(p)
	case <-r.gone:
	}
}

// evict cannot kill goroutines, so the two ranks lose each other.
func (r *localRank) evict(p *peer, _ error) {
	r.t.lose(p)
	if other, started := r.find(p); started {
		other.t.Evict(r.t.cfg.Rank, transport.ErrEvicted)
	}
}

func (r *localRank) yield()      { runtime.Gosched() }
func (r *localRank) disconnect() { close(r.gone) }
func (r *localRank) free()       {}
