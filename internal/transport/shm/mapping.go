//go:build linux && !portable

package shm

import (
	"fmt"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/onesided/onesided/internal/sorted"
	"github.com/onesided/onesided/internal/transport"
	"github.com/onesided/onesided/rma"
)

// The kernel allows a process 65,530 mappings by default. Each chunk may take two: itself, and the
// retired range beside it. Peers' chunks stop short of the limit, since messages can stand in for them.
const (
	mostChunks     = 16 << 10
	mostPeerChunks = 12 << 10
	mostIdle       = 64 // and one for each size class of each peer
)

// A file is one rank's memfd. That of a lost rank is closed once none of its chunks is mapped.
type file struct {
	fd      int // -1 once closed
	control []byte
	chunks  map[uint64]*chunk // by key
	lost    bool
}

// A chunk is a mapped piece of a file.
type chunk struct {
	file  *file
	key   uint64
	mem   []byte
	users int // the blocks or views in it
}

// adopt takes over a rank's file, and maps its beginning. It returns nil if the rank is known already.
func (a *arena) adopt(rank, fd int) (*file, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.closed || a.files[rank] != nil {
		return nil, nil
	}
	control, err := mapFile(fd, 0, controlSize)
	if err != nil {
		return nil, err
	}
	a.files[rank] = &file{fd: fd, control: control, chunks: map[uint64]*chunk{}}
	return a.files[rank], nil
}

// find returns the chunk that holds all of mem, or nil, and mem's key.
func (a *arena) find(mem []byte) (c *chunk, key uint64) {
	start, c, ok := a.chunks.Floor(addressOf(mem))
	if !ok || addressOf(mem)-start+uint64(len(mem)) > uint64(len(c.mem)) {
		return nil, 0
	}
	return c, c.key + addressOf(mem) - start
}

// mapChunk returns a chunk with one user.
func (a *arena) mapChunk(f *file, key uint64, size, limit int) (*chunk, error) {
	if a.mapped >= limit {
		return nil, fmt.Errorf("%w: this rank has %d mappings of shared memory", rma.ErrNoMemory, a.mapped)
	}
	mem, err := mapFile(f.fd, key, size)
	if err != nil {
		return nil, err
	}
	c := &chunk{file: f, key: key, mem: mem, users: 1}
	f.chunks[key] = c
	a.chunks.Put(addressOf(mem), c)
	a.mapped++
	return c, nil
}

func (a *arena) unmapChunk(c *chunk) {
	retire(c.mem)
	delete(c.file.chunks, c.key)
	a.chunks.Delete(addressOf(c.mem))
	a.mapped--
	c.file.closeIfUnused()
}

func (f *file) closeIfUnused() {
	if f.lost && len(f.chunks) == 0 && f.fd >= 0 {
		retire(f.control)
		unix.Close(f.fd)
		f.fd, f.control = -1, nil
	}
}

func (a *arena) view(rank int, at transport.Location, n int) ([]byte, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	f := a.files[rank]
	if a.closed || f == nil || f.lost {
		return nil, transport.ErrEnded
	}
	// Pages beyond the end of the file could be mapped, and would fault.
	var stat unix.Stat_t
	c, end := f.chunks[at.Chunk], at.Offset+uint64(n)
	if unix.Fstat(f.fd, &stat) != nil || end > at.ChunkSize || at.Chunk > uint64(stat.Size) || end > uint64(stat.Size)-at.Chunk ||
		c != nil && uint64(len(c.mem)) != at.ChunkSize {
		return nil, fmt.Errorf("%w: rank %d has no %d bytes at %+v", rma.ErrRange, rank, n, at)
	}
	if c == nil {
		var err error
		if c, err = a.mapChunk(f, at.Chunk, int(at.ChunkSize), mostPeerChunks); err != nil {
			return nil, err
		}
	} else if c.users++; c.users == 1 {
		a.idle = slices.DeleteFunc(a.idle, func(other *chunk) bool { return other == c })
	}
	return c.mem[at.Offset:end:end], nil
}

// Unmap implements transport.Mapper. A chunk that is likely to be wanted again stays mapped, until
// newer ones displace it.
func (a *arena) Unmap(mem []byte, soon bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	c, _ := a.find(mem)
	if c == nil {
		return
	}
	switch c.users--; {
	case c.users > 0:
	case c.file.lost || !soon && len(c.mem) != chunkSize:
		a.unmapChunk(c)
	default:
		a.idle = append(a.idle, c)
		var size uint64
		for _, c := range a.idle {
			size += uint64(len(c.mem))
		}
		for most := addressSpace(c.mem) / 32; size > most || len(a.idle) > mostIdle+len(a.current)*len(a.files); {
			size -= uint64(len(a.idle[0].mem))
			a.unmapChunk(a.idle[0])
			a.idle = slices.Delete(a.idle, 0, 1)
		}
	}
}

// forget lets go of a lost rank's file, as far as no window uses it.
func (a *arena) forget(rank int) {
	a.mu.Lock()
	defer a.mu.Unlock()
	f := a.files[rank]
	if a.closed || f == nil {
		return
	}
	f.lost = true
	a.idle = slices.DeleteFunc(a.idle, func(c *chunk) bool {
		if c.file == f {
			a.unmapChunk(c)
		}
		return c.file == f
	})
	f.closeIfUnused()
}

// Discard implements transport.Mapper.
func (a *arena) Discard(rank int, at transport.Location, n uint64) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if f := a.files[rank]; f != nil && !a.closed && at.ChunkSize != 0 {
		f.punch(at.Chunk+at.Offset, n)
	}
}

// Stripes implements transport.Mapper.
func (a *arena) Stripes(mem []byte) (table []byte, position uint64) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if c, key := a.find(mem); c != nil {
		return c.file.control[inboxSize:][:transport.StripeBytes], key
	}
	return nil, 0
}

// unmapAll ends this rank's stores to shared memory.
func (a *arena) unmapAll() {
	a.mu.Lock()
	defer a.mu.Unlock()
	for c := range a.chunks.Values() {
		retire(c.mem)
	}
	for _, f := range a.files {
		retire(f.control)
	}
	for _, mem := range a.private {
		retire(mem)
	}
	clear(a.private)
	a.closed, a.chunks, a.idle = true, sorted.Map[*chunk]{}, nil
}

// free comes after unmapAll.
func (a *arena) free() {
	for _, f := range a.files {
		if f.fd >= 0 {
			unix.Close(f.fd)
		}
	}
}
