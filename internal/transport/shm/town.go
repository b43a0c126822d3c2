package shm

import (
	"fmt"
	"runtime"
	"sync"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/onesided/onesided/internal/transport"
	"github.com/onesided/onesided/rma"
)

// A Town is the shared memory of ranks that are goroutines of one process. Its zero value is ready.
type Town struct {
	mu        sync.Mutex
	residents map[int]*resident
	segments  map[uint64][]byte
	lastKey   uint64
}

type resident struct {
	*Town
	t             *Transport
	started, gone chan struct{}
}

// Open opens the transport for one rank of the town.
func (w *Town) Open(cfg transport.Config) (*Transport, error) {
	t := newTransport(cfg)
	r := &resident{Town: w, t: t, started: make(chan struct{}), gone: make(chan struct{})}
	t.neighbourhood, t.inbox = r, inboxAt(aligned(inboxSize))
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.residents == nil {
		w.residents, w.segments = map[int]*resident{}, map[uint64][]byte{}
	}
	w.residents[cfg.Rank] = r
	return t, nil
}

func aligned(n int) []byte {
	mem := make([]byte, n+line)
	skip := int(-uintptr(unsafe.Pointer(&mem[0])) % line)
	return mem[skip : skip+n : skip+n]
}

// Allocate implements transport.Mapper.
func (r *resident) Allocate(n int) ([]byte, uint64, error) {
	if err := checkAvailable(n); err != nil {
		return nil, 0, err
	}
	// Go cannot survive a failed allocation, so see first whether there is address space.
	probe, err := unix.Mmap(-1, 0, n, readWrite, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS)
	if err != nil {
		return nil, 0, fmt.Errorf("%w: mapping %d bytes: %w", rma.ErrNoMemory, n, err)
	}
	_ = unix.Munmap(probe)
	mem := aligned(n)
	key, _ := r.Share(mem)
	return mem, key, nil
}

// Share implements transport.Mapper.
func (r *resident) Share(mem []byte) (uint64, bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.lastKey++
	r.segments[r.lastKey] = mem
	return r.lastKey, true
}

// Release implements transport.Mapper.
func (r *resident) Release(_ []byte, key uint64) {
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.segments, key)
}

func (r *resident) view(_ *peer, key uint64, n int) ([]byte, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if mem := r.segments[key]; len(mem) >= n {
		return mem[:n], nil
	}
	return nil, rma.ErrClosed
}

// Unmap implements transport.Mapper. The garbage collector does the work.
func (r *resident) Unmap([]byte) {}

// Card implements transport.Transport.
func (r *resident) Card() []byte { return []byte{1} }

func (r *resident) start([][]byte) (least time.Duration, _ error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, other := range r.residents {
		least = sooner(least, other.t.cfg.Timeout)
	}
	close(r.started)
	return least, nil
}

// find returns the peer's resident, and whether that has started. It waits until it has, or either
// of the two is gone.
func (r *resident) find(p *peer) (other *resident, started bool) {
	r.mu.Lock()
	other = r.residents[p.rank]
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

func (r *resident) visit(p *peer) {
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
func (r *resident) evict(p *peer) {
	r.t.lose(p)
	if other, started := r.find(p); started {
		other.t.Cut(r.t.cfg.Rank, errEvicted)
	}
}

func (r *resident) yield()  { runtime.Gosched() }
func (r *resident) hangUp() { close(r.gone) }
func (r *resident) free()   {}
