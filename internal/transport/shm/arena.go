package shm

import (
	"errors"
	"fmt"
	"math"
	"math/bits"
	"os"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/onesided/onesided/internal/sorted"
	"github.com/onesided/onesided/internal/sys"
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

	mu      sync.Mutex
	closed  bool
	files   map[int]*file      // by rank
	chunks  sorted.Map[*chunk] // by address
	mapped  int                // the number of those
	aliases map[*byte][]byte   // by first byte
	idle    []*chunk           // peers' chunks without users, oldest first

	end     uint64         // the key of the next chunk
	current *chunk         // where small blocks are cut from; the arena is one of its users
	cursor  uint64         // the key of its first unused byte
	pages   map[uint64]int // by page of the file, how many small blocks touch it
}

func openArena(rank int) (*arena, error) {
	fd, err := unix.MemfdCreate("onesided", unix.MFD_CLOEXEC)
	if err != nil {
		return nil, fmt.Errorf("%w: memfd_create: %w", rma.ErrUnsupported, err)
	}
	a := &arena{fd: fd, files: map[int]*file{}, aliases: map[*byte][]byte{}, pages: map[uint64]int{}, end: uint64(controlSize)}
	if err = a.reserve(0, controlSize); err == nil {
		a.own, err = a.adopt(rank, fd)
	}
	if err != nil {
		unix.Close(fd)
		return nil, err
	}
	return a, nil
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

func roundUp(n, unit uint64) uint64 { return (n + unit - 1) &^ (unit - 1) }

// Allocate implements transport.Mapper.
func (a *arena) Allocate(n int) ([]byte, error) {
	if err := checkAvailable(n); err != nil {
		return nil, err
	}
	mem, key, fresh, err := a.carve(uint64(n))
	if err != nil || !fresh {
		return mem, err
	}
	if err = a.reserve(key, int(roundUp(key+uint64(n), pageSize)-key)); err == nil { // the next block may share the last page
		return mem, nil
	}
	a.Release(mem)
	// Nobody knows the key, and later ones must not count it against RLIMIT_FSIZE.
	a.mu.Lock()
	defer a.mu.Unlock()
	if n > largestSmall && a.end == key+roundUp(uint64(n), keyAlign) {
		a.end = key
	}
	return nil, err
}

// carve finds room for a block, and reports whether it touches pages that are not yet reserved.
func (a *arena) carve(n uint64) (mem []byte, key uint64, fresh bool, err error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.closed {
		return nil, 0, false, rma.ErrClosed
	}
	if n > largestSmall {
		c, err := a.grow(roundUp(n, keyAlign))
		if err != nil {
			return nil, 0, false, err
		}
		return c.mem[:n:n], c.key, true, nil
	}
	if key = roundUp(a.cursor, 16); n >= line {
		key = roundUp(key, line)
	}
	if a.current == nil || key+n > a.current.key+chunkSize {
		c, err := a.grow(chunkSize)
		if err != nil {
			return nil, 0, false, err
		}
		if a.current != nil {
			a.releaseOwn(a.current)
		}
		a.current, key = c, c.key
	}
	a.current.users++
	a.cursor = key + n
	for page := key / pageSize; page*pageSize < key+n; page++ {
		a.pages[page]++
		fresh = fresh || a.pages[page] == 1
	}
	return a.current.mem[key-a.current.key:][:n:n], key, fresh, nil
}

// grow maps a new chunk at the end of this rank's file.
func (a *arena) grow(size uint64) (*chunk, error) {
	c, err := a.mapChunk(a.own, a.end, int(size), mostChunks)
	if err == nil {
		a.end += size
	}
	return c, err
}

// reserve takes the pages in steps, as other ranks may be taking theirs.
func (a *arena) reserve(key uint64, n int) error {
	for done := 0; done < n; {
		step := min(reserveStep, n-done)
		switch err := a.take(int64(key)+int64(done), int64(step)); {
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

// take holds the lock, which keeps the descriptor open.
func (a *arena) take(offset, n int64) error {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.closed {
		return rma.ErrClosed
	}
	return unix.Fallocate(a.fd, 0, offset, n)
}

// Release implements transport.Mapper. A page goes back to the system with the last block on it.
func (a *arena) Release(mem []byte) {
	a.mu.Lock()
	defer a.mu.Unlock()
	c, key := a.find(mem)
	if c == nil {
		return
	}
	if len(mem) <= largestSmall {
		var first, count uint64 // the pages that become empty follow one another
		for page := key / pageSize; page*pageSize < key+uint64(len(mem)); page++ {
			if a.pages[page]--; a.pages[page] == 0 {
				delete(a.pages, page)
				first, count = page-count, count+1
			}
		}
		a.own.punch(first*pageSize, count*pageSize)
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
