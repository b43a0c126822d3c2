//go:build linux && !portable

package shm

import (
	"errors"

	"golang.org/x/sys/unix"

	"github.com/onesided/onesided/rma"
)

// Sandboxes may lack the calls that reserve a file's pages, or give them back.

// punch gives pages back to the system, and reports whether it could.
func (f *file) punch(key, n uint64) bool {
	if n == 0 || f.fd < 0 || unix.Fallocate(f.fd, unix.FALLOC_FL_PUNCH_HOLE|unix.FALLOC_FL_KEEP_SIZE, int64(key), int64(n)) == nil {
		return true
	}
	first, end := roundUp(key, pageSize), (key+n)&^(pageSize-1)
	mem, err := unix.Mmap(f.fd, int64(first), int(max(end, first)-first), readWrite, unix.MAP_SHARED)
	return err == nil && errors.Join(unix.Madvise(mem, unix.MADV_REMOVE), unix.Munmap(mem)) == nil
}

// take reserves pages. Where that cannot be done, the file's owner only makes it long enough.
func (a *arena) take(f *file, offset, n int64) error {
	err := unix.Fallocate(f.fd, 0, offset, n)
	if !errors.Is(err, errors.ErrUnsupported) && !errors.Is(err, unix.EPERM) {
		return err
	}
	var stat unix.Stat_t
	if err = unix.Fstat(f.fd, &stat); err == nil && f.fd == a.fd && stat.Size < offset+n {
		err = unix.Ftruncate(f.fd, offset+n)
	}
	return err
}

// allocatePrivate returns memory that no peer can map, for an arena whose file could never give it back.
func (a *arena) allocatePrivate(n int) ([]byte, error) {
	if err := checkAvailable(n); err != nil {
		return nil, err
	}
	if n < privateMapping {
		return aligned(n), nil
	}
	mem, err := mapFile(-1, 0, int(roundUp(uint64(n), pageSize)))
	if err != nil {
		return nil, err
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.closed {
		retire(mem)
		return nil, rma.ErrClosed
	}
	a.private[addressOf(mem)] = mem
	return mem[:n:n], nil
}

// privateMapping is the size from which private memory goes back at once, and not by the garbage collector.
const privateMapping = 1 << 20
