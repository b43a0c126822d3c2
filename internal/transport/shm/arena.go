//go:build linux && !portable

package shm

import (
	"errors"
	"fmt"
	"math/bits"
	"os"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/onesided/onesided/internal/sorted"
	"github.com/onesided/onesided/internal/transport"
	"github.com/onesided/onesided/rma"
)

const (
	keyAlign    = 64 << 10 // the largest page size that a peer may have
	reserveStep = 64 << 20
	// Small blocks are cut from chunks of this size, so that thousands of windows need few mappings.
	// A larger block has a chunk of its own.
	chunkSize    = 1 << 20 << (bits.UintSize / 64 * 4)
	largestSmall = chunkSize / 8
	// A file begins with its rank's inbox and its table of stripes.
	controlSize = (inboxSize + transport.StripeBytes + keyAlign - 1) &^ (keyAlign - 1)
)

var pageSize = uint64(os.Getpagesize())

// An arena is a rank's sparse memfd, and its mappings of anybody's. A key is an offset in the file.
// Keys are never used twice, so a late store by a peer cannot land in another window.
type arena struct {
	fd  int
	own *file
	// private has, by address, the mappings of allocatePrivate. It is nil if the file can give pages back.
	private map[uint64][]byte

	mu     sync.Mutex
	closed bool
	files  map[int]*file      // by rank
	chunks sorted.Map[*chunk] // by address
	mapped int                // the number of those
	idle   []*chunk           // peers' chunks without users, oldest first

	end     uint64                        // the key of the next chunk
	current [3]cursor                     // by size class, so that a small block which lives long pins no chunk of larger ones
	pages   map[uint64]int                // by page of the file, how many small blocks and cursors touch it
	unused  struct{ first, count uint64 } // empty pages that are yet to go back to the system
}

func openArena(rank int) (*arena, error) {
	fd, err := unix.MemfdCreate("onesided", unix.MFD_CLOEXEC)
	if err != nil {
		return nil, fmt.Errorf("%w: memfd_create: %w", rma.ErrUnsupported, err)
	}
	a := &arena{fd: fd, files: map[int]*file{}, pages: map[uint64]int{}, end: uint64(controlSize)}
	own := &file{fd: fd}
	if err = a.reserve(own, 0, keyAlign); err == nil && !own.punch(0, keyAlign) {
		a.private = map[uint64][]byte{}
	}
	if err == nil {
		err = a.reserve(own, 0, controlSize)
	}
	if err == nil {
		a.own, err = a.adopt(rank, fd)
	}
	if err != nil {
		unix.Close(fd)
		return nil, err
	}
	return a, nil
}

func roundUp(n, unit uint64) uint64 { return (n + unit - 1) &^ (unit - 1) }

// A cursor is where the next small block is cut from.
type cursor struct {
	chunk *chunk // the arena is one of its users
	key   uint64 // of its first unused byte
}

// Allocate implements transport.Mapper.
func (a *arena) Allocate(n int) ([]byte, error) {
	if a.private != nil {
		return a.allocatePrivate(n)
	}
	return a.allocate(n, 0)
}

// AllocateSparse implements transport.Mapper. It reserves the last page, which makes the file long enough.
func (a *arena) AllocateSparse(n int) ([]byte, error) { return a.allocate(n, n-1) }

// Reserve implements transport.Mapper.
func (a *arena) Reserve(mem []byte) error {
	a.mu.Lock()
	c, key := a.find(mem)
	if a.mu.Unlock(); c == nil {
		return nil
	}
	return a.reserve(c.file, key, len(mem))
}

// allocate may leave the first bytes unreserved.
func (a *arena) allocate(n, sparse int) ([]byte, error) {
	if err := checkAvailable(n); err != nil {
		return nil, err
	}
	a.mu.Lock()
	if n <= largestSmall {
		defer a.mu.Unlock()
		return a.allocateSmall(uint64(n))
	}
	c, err := a.grow(roundUp(uint64(n), keyAlign))
	if a.mu.Unlock(); err != nil {
		return nil, err
	}
	if err = a.reserve(a.own, c.key+uint64(sparse), n-sparse); err == nil {
		return c.mem[:n:n], nil
	}
	a.Release(c.mem)
	// Nobody knows the key, and later ones must not count it against RLIMIT_FSIZE.
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.end == c.key+uint64(len(c.mem)) {
		a.end = c.key
	}
	return nil, err
}

// allocateSmall reserves whole pages under the lock, as the next block may share the last one.
func (a *arena) allocateSmall(n uint64) ([]byte, error) {
	at := &a.current[min(max(bits.Len64(n)-8, 0)/5, len(a.current)-1)]
	key := roundUp(at.key, 16)
	if n >= line {
		key = roundUp(key, line)
	}
	if a.closed || at.chunk == nil || key+n > at.chunk.key+chunkSize {
		c, err := a.grow(chunkSize)
		if err != nil {
			return nil, err
		}
		if at.chunk != nil {
			a.move(at, at.chunk.key)
			a.releaseOwn(at.chunk)
		}
		*at, key = cursor{c, c.key}, c.key
	}
	first, end := key/pageSize, roundUp(key+n, pageSize)/pageSize
	for a.pages[first] == 0 || end > first+1 {
		if err := a.take(a.own, int64(first*pageSize), int64((end-first)*pageSize)); err == nil {
			break
		} else if !errors.Is(err, unix.EINTR) {
			return nil, fmt.Errorf("%w: reserving %d bytes: %w", rma.ErrNoMemory, n, err)
		}
	}
	for page := first; page < end; page++ {
		a.pages[page]++
	}
	at.chunk.users++
	a.move(at, key+n)
	return at.chunk.mem[key-at.chunk.key:][:n:n], nil
}

// move sets a cursor. One in the middle of a page keeps that page, so an empty page is never used again.
func (a *arena) move(at *cursor, key uint64) {
	if key%pageSize != 0 {
		a.pages[key/pageSize]++
	}
	if at.key%pageSize != 0 {
		a.leave(at.key, 1)
	}
	at.key = key
}

// mostUnused is how many bytes of empty pages may wait to share a system call, which interrupts every core
// that maps them.
const mostUnused = 128 << 10

// leave takes a user from the pages of n bytes.
func (a *arena) leave(key, n uint64) {
	u := &a.unused
	for page := key / pageSize; page*pageSize < key+n; page++ {
		if a.pages[page]--; a.pages[page] > 0 {
			continue
		}
		if delete(a.pages, page); page != u.first+u.count {
			a.own.punch(u.first*pageSize, u.count*pageSize)
			u.first, u.count = page, 0
		}
		u.count++
	}
	if u.count*pageSize >= mostUnused {
		a.own.punch(u.first*pageSize, u.count*pageSize)
		u.count = 0
	}
}

// grow maps a new chunk at the end of this rank's file.
func (a *arena) grow(size uint64) (*chunk, error) {
	if a.closed {
		return nil, rma.ErrClosed
	}
	c, err := a.mapChunk(a.own, a.end, int(size), mostChunks)
	if err == nil {
		a.end += size
	}
	return c, err
}

// reserve takes the pages in steps, as other ranks may be taking theirs.
func (a *arena) reserve(f *file, key uint64, n int) error {
	for done := 0; done < n; {
		step := min(reserveStep, n-done)
		switch err := a.takeIfOpen(f, int64(key)+int64(done), int64(step)); {
		case err == nil:
			done += step
		case errors.Is(err, rma.ErrClosed):
			return err
		case !errors.Is(err, unix.EINTR):
			return fmt.Errorf("%w: reserving %d bytes: %w", rma.ErrNoMemory, n, err)
		}
		if err := checkAvailable(n - done); err != nil {
			return err
		}
	}
	return nil
}

// takeIfOpen holds the lock, which keeps the descriptor open.
func (a *arena) takeIfOpen(f *file, offset, n int64) error {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.closed {
		return rma.ErrClosed
	}
	return a.take(f, offset, n)
}

// Release implements transport.Mapper. A page goes back to the system soon after the last block on it.
func (a *arena) Release(mem []byte) {
	a.mu.Lock()
	defer a.mu.Unlock()
	c, key := a.find(mem)
	if c == nil {
		retire(a.private[addressOf(mem)])
		delete(a.private, addressOf(mem))
		return
	}
	if len(mem) <= largestSmall {
		a.leave(key, uint64(len(mem)))
	}
	a.releaseOwn(c)
}

func (a *arena) releaseOwn(c *chunk) {
	if c.users--; c.users == 0 {
		a.unmapChunk(c)
		a.own.punch(c.key, uint64(len(c.mem)))
	}
}

// Export implements transport.Mapper.
func (a *arena) Export(mem []byte) (at transport.Location, release func()) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if c, key := a.find(mem); c != nil && c.file == a.own {
		at = transport.Location{Chunk: c.key, ChunkSize: uint64(len(c.mem)), Offset: key - c.key}
	}
	return at, func() {}
}
