package shm

import (
	"cmp"
	"slices"
	"sync"
	"unsafe"
)

// spare holds the address ranges that were unmapped. They stay mapped to anonymous pages so that
// stale slices never fault, and so belong to the process, not to a rank.
var spare = spares{bySize: map[int][]*byte{}}

type spares struct {
	mu     sync.Mutex
	bySize map[int][]*byte // oldest first
}

func (s *spares) add(at *byte, size int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.bySize[size] = append(s.bySize[size], at)
}

// take returns a range of just this size, or nil. It leaves the newest small ones alone, for calls
// that raced with their window's Free.
func (s *spares) take(size int) *byte {
	s.mu.Lock()
	defer s.mu.Unlock()
	ranges := s.bySize[size]
	if len(ranges) <= min(16, (16<<20)/size) {
		return nil
	}
	s.bySize[size] = ranges[1:]
	return ranges[0]
}

// join cuts a range out of neighbours of any sizes, or returns nil. It is for a full address space.
func (s *spares) join(size int) *byte {
	type stretch struct {
		at   *byte
		size int
	}
	address := func(r stretch) uintptr { return uintptr(unsafe.Pointer(r.at)) }
	s.mu.Lock()
	defer s.mu.Unlock()
	var all []stretch
	for size, ranges := range s.bySize {
		for _, at := range ranges {
			all = append(all, stretch{at, size})
		}
	}
	slices.SortFunc(all, func(a, b stretch) int { return cmp.Compare(address(a), address(b)) })
	first := 0
	for i, last := range all {
		if i > 0 && address(all[i-1])+uintptr(all[i-1].size) != address(last) {
			first = i
		}
		length := address(last) + uintptr(last.size) - address(all[first])
		if length < uintptr(size) {
			continue
		}
		for _, r := range all[first : i+1] {
			s.bySize[r.size] = slices.DeleteFunc(s.bySize[r.size], func(at *byte) bool { return at == r.at })
		}
		if rest := int(length - uintptr(size)); rest > 0 {
			s.bySize[rest] = append(s.bySize[rest], (*byte)(unsafe.Add(unsafe.Pointer(all[first].at), size)))
		}
		return all[first].at
	}
	return nil
}
