package segment

import (
	"fmt"
	"math"
	"sync"

	"github.com/onesided/onesided/internal/node"
	"github.com/onesided/onesided/rma"
)

// mostMaps keeps one object well under the kernel's usual 65,530 mappings a process.
const mostMaps = 8192

// Maps holds one object's mappings of its peers' segments. The zero value is ready.
type Maps struct {
	mu     sync.Mutex
	views  map[mapping][]byte
	closed bool
}

type mapping struct {
	rank int
	key  uint64
}

// View returns the memory of a segment of a world rank on this host. It may wait for a connection.
func (m *Maps) View(n *node.Node, rank int, c Card) ([]byte, error) {
	switch {
	case c.Size == 0:
		return nil, nil
	case c.Mapping == 0:
		return nil, fmt.Errorf("%w: the memory is not from Allocate or AllocMem", rma.ErrUnsupported)
	case c.Mapping > math.MaxInt/2:
		return nil, fmt.Errorf("%w: %d bytes are more than this rank can map", rma.ErrNoMemory, c.Mapping)
	}
	id := mapping{rank, c.Key}
	m.mu.Lock()
	view, count := m.views[id], len(m.views)
	m.mu.Unlock()
	if view == nil {
		if count >= mostMaps {
			return nil, fmt.Errorf("%w: a window has at most %d mappings", rma.ErrNoMemory, mostMaps)
		}
		fresh, err := n.Mapper.Map(rank, c.Key, int(c.Mapping))
		if err != nil {
			return nil, err
		}
		if view = m.keep(n, id, fresh); view == nil {
			return nil, rma.ErrClosed
		}
	}
	return view[c.Offset:][:c.Size:c.Size], nil
}

// keep records a mapping, unless another goroutine was quicker or the maps are closed.
func (m *Maps) keep(n *node.Node, id mapping, view []byte) []byte {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.closed || m.views[id] != nil {
		n.Mapper.Unmap(view)
		return m.views[id]
	}
	if m.views == nil {
		m.views = map[mapping][]byte{}
	}
	m.views[id] = view
	return view
}

// Close undoes every mapping. Touching a view afterwards never faults.
func (m *Maps) Close(n *node.Node) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, view := range m.views {
		n.Mapper.Unmap(view)
	}
	m.views, m.closed = nil, true
}
