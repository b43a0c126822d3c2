package shm

import (
	"errors"
	"fmt"
	"math"
	"math/bits"
	"os"
	"sync"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/onesided/onesided/internal/sys"
	"github.com/onesided/onesided/rma"
)

const (
	keyAlign    = 64 << 10 // the largest page size that a peer may have
	reserveStep = 64 << 20
	readWrite   = unix.PROT_READ | unix.PROT_WRITE
)

// An arena is a rank's sparse memfd and its mappings of anybody's. A key is an offset in the file.
// Keys are never used twice, so a late store by a peer cannot land in another window.
type arena struct {
	fd int

	mu     sync.Mutex
	end    uint64
	mapped map[*byte]int // by address, the span
}

func openArena() (*arena, error) {
	fd, err := unix.MemfdCreate("onesided", unix.MFD_CLOEXEC)
	if err != nil {
		return nil, fmt.Errorf("%w: memfd_create: %w", rma.ErrUnsupported, err)
	}
	return &arena{fd: fd, mapped: map[*byte]int{}}, nil
}

// span rounds a size up to one of four per power of two, so that address ranges can be reused.
func span(n int) int {
	step := max(os.Getpagesize(), 1<<max(bits.Len(uint(n))-3, 0))
	return (n + step - 1) &^ (step - 1)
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

// Allocate implements transport.Mapper.
func (a *arena) Allocate(n int) ([]byte, uint64, error) {
	if err := checkAvailable(n); err != nil {
		return nil, 0, err
	}
	a.mu.Lock()
	key := a.end
	end := key + (uint64(span(n))+keyAlign-1)&^(keyAlign-1)
	a.end = end
	a.mu.Unlock()
	mem, err := a.mapFile(a.fd, key, n)
	if err == nil {
		if err = a.reserve(key, n); err == nil {
			return mem, key, nil
		}
		a.Release(mem, key)
	}
	// Nobody knows the key, and later ones must not count it against RLIMIT_FSIZE.
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.end == end {
		a.end = key
	}
	return nil, 0, err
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
	if a.mapped == nil {
		return rma.ErrClosed
	}
	return unix.Fallocate(a.fd, 0, offset, n)
}

// Share implements transport.Mapper.
func (a *arena) Share([]byte) (uint64, bool) { return 0, false }

// Release implements transport.Mapper.
func (a *arena) Release(mem []byte, key uint64) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if size := a.unmap(unsafe.SliceData(mem)); size > 0 {
		// Should this fail, the pages stay until the job ends.
		_ = unix.Fallocate(a.fd, unix.FALLOC_FL_PUNCH_HOLE|unix.FALLOC_FL_KEEP_SIZE, int64(key), int64(size))
	}
}

func (a *arena) mapFile(fd int, key uint64, n int) ([]byte, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.mapped == nil {
		return nil, rma.ErrClosed
	}
	size := span(n)
	mapAt := func(at *byte) (unsafe.Pointer, error) {
		flags := unix.MAP_SHARED
		if at != nil {
			flags |= unix.MAP_FIXED
		}
		return unix.MmapPtr(fd, int64(key), unsafe.Pointer(at), uintptr(size), readWrite, flags)
	}
	p, err := mapAt(spare.take(size))
	if errors.Is(err, unix.ENOMEM) {
		p, err = mapAt(spare.join(size))
	}
	if err != nil {
		return nil, fmt.Errorf("%w: mapping %d bytes: %w", rma.ErrNoMemory, n, err)
	}
	a.mapped[(*byte)(p)] = size
	return unsafe.Slice((*byte)(p), n), nil
}

// Unmap implements transport.Mapper.
func (a *arena) Unmap(mem []byte) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.unmap(unsafe.SliceData(mem))
}

// unmap lays anonymous pages over a mapping, and returns its span, or 0 if it was gone already.
func (a *arena) unmap(at *byte) int {
	size := a.mapped[at]
	if size == 0 {
		return 0
	}
	delete(a.mapped, at)
	const flags = unix.MAP_FIXED | unix.MAP_PRIVATE | unix.MAP_ANONYMOUS | unix.MAP_NORESERVE
	if _, err := unix.MmapPtr(-1, 0, unsafe.Pointer(at), uintptr(size), readWrite, flags); err == nil {
		spare.add(at, size)
	}
	return size
}

// unmapAll ends this rank's stores to shared memory.
func (a *arena) unmapAll() {
	a.mu.Lock()
	defer a.mu.Unlock()
	for at := range a.mapped {
		a.unmap(at)
	}
	a.mapped = nil
}
