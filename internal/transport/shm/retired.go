//go:build linux && !portable

package shm

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"math/bits"
	"slices"
	"sync"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/onesided/onesided/rma"
)

const readWrite = unix.PROT_READ | unix.PROT_WRITE

// retired holds the address ranges whose mappings have ended. They stay mapped to anonymous pages so
// that stale slices never fault, and so belong to the process, not to a rank.
//
// A range is used again only once the retired ones fill a quarter of the address space, or the kernel
// has no other. Then the oldest goes first.
var retired retiredRanges

type retiredRanges struct {
	mu     sync.Mutex
	ranges [][]byte // oldest first
	total  uint64
}

func addressOf(mem []byte) uint64 { return uint64(uintptr(unsafe.Pointer(unsafe.SliceData(mem)))) }

// mapFile maps size bytes of a file, from an offset on; for the descriptor -1, private memory.
func mapFile(fd int, offset uint64, size int) ([]byte, error) {
	mapAt := func(at unsafe.Pointer) (unsafe.Pointer, error) {
		flags := unix.MAP_SHARED
		if fd < 0 {
			flags = unix.MAP_PRIVATE | unix.MAP_ANONYMOUS
		}
		if at != nil {
			flags |= unix.MAP_FIXED
		}
		return unix.MmapPtr(fd, int64(offset), at, uintptr(size), readWrite, flags)
	}
	p, err := mapAt(retired.take(size, false))
	if errors.Is(err, unix.ENOMEM) {
		p, err = mapAt(retired.take(size, true))
	}
	if err != nil {
		return nil, fmt.Errorf("%w: mapping %d bytes: %w", rma.ErrNoMemory, size, err)
	}
	return unsafe.Slice((*byte)(p), size), nil
}

// retire lays anonymous pages over what mapFile returned.
func retire(mem []byte) {
	const flags = unix.MAP_FIXED | unix.MAP_PRIVATE | unix.MAP_ANONYMOUS | unix.MAP_NORESERVE
	if len(mem) == 0 {
		return
	}
	if _, err := unix.MmapPtr(-1, 0, unsafe.Pointer(&mem[0]), uintptr(len(mem)), readWrite, flags); err == nil {
		retired.add(mem)
	}
}

// join returns two ranges as one, if high begins where low ends, and else nil.
func join(low, high []byte) []byte {
	if addressOf(low)+uint64(len(low)) != addressOf(high) || len(low) > math.MaxInt-len(high) {
		return nil
	}
	return unsafe.Slice(&low[0], len(low)+len(high))
}

func (r *retiredRanges) add(mem []byte) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.total += uint64(len(mem))
	// The kernel hands addresses out downwards, so this keeps the list short.
	if last := len(r.ranges) - 1; last >= 0 && join(mem, r.ranges[last]) != nil {
		r.ranges[last] = join(mem, r.ranges[last])
	} else {
		r.ranges = append(r.ranges, mem)
	}
}

// addressSpace estimates its size from the address of a mapping, as the kernel begins at the top.
func addressSpace(mapping []byte) uint64 {
	size := uint64(1) << bits.Len64(addressOf(mapping))
	if limit := (unix.Rlimit{}); unix.Getrlimit(unix.RLIMIT_AS, &limit) == nil {
		size = min(size, limit.Cur)
	}
	return size
}

// take returns a range to use again, or nil. exhausted says that the kernel has none.
func (r *retiredRanges) take(size int, exhausted bool) unsafe.Pointer {
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(r.ranges) == 0 || !exhausted && r.total < addressSpace(r.ranges[0])/4 {
		return nil
	}
	fits := func(mem []byte) bool { return len(mem) >= size }
	if !slices.ContainsFunc(r.ranges, fits) {
		r.coalesce()
	}
	i := slices.IndexFunc(r.ranges, fits)
	if i < 0 {
		return nil
	}
	rest := len(r.ranges[i]) - size // the top of a joined range is its oldest part
	taken := unsafe.Pointer(&r.ranges[i][rest])
	if r.ranges[i] = r.ranges[i][:rest]; rest == 0 {
		r.ranges = slices.Delete(r.ranges, i, i+1)
	}
	r.total -= uint64(size)
	return taken
}

// coalesce joins all neighbours, and so forgets the ranges' ages.
func (r *retiredRanges) coalesce() {
	slices.SortFunc(r.ranges, func(a, b []byte) int { return cmp.Compare(addressOf(a), addressOf(b)) })
	joined := r.ranges[:1]
	for _, mem := range r.ranges[1:] {
		if both := join(joined[len(joined)-1], mem); both != nil {
			joined[len(joined)-1] = both
		} else {
			joined = append(joined, mem)
		}
	}
	r.ranges = joined
}
