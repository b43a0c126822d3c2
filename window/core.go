package window

import (
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/onesided/onesided/comm"
	"github.com/onesided/onesided/internal/datatype"
	"github.com/onesided/onesided/internal/group"
	"github.com/onesided/onesided/internal/node"
	"github.com/onesided/onesided/internal/segment"
	"github.com/onesided/onesided/rma"
)

// A core is one rank's state of a window, whatever type it is viewed as.
type core struct {
	epochs
	g      *group.Group
	n      *node.Node
	me     int
	holder uint32 // what this rank writes into a stripe
	flavor Flavor
	typ    *datatype.Type // as the constructor had it
	slots  int
	peers  []peer
	info   info

	head     header            // this rank's
	segments []segment.Segment // what Free closes
	maps     segment.Maps
	whole    []byte // all parts of a shared window
	padded   bool   // those parts do not follow one another
	regions  regions
	server   server

	linking sync.Mutex
	links   atomic.Pointer[[]*link] // grows only

	// A goroutine that waits holds waiters for reading, so that Free releases no memory under it.
	waiters sync.RWMutex
	freeing atomic.Bool
}

// The events that a window's goroutines wait for. A rank is added to the last two.
const (
	eventCount = iota << 32
	eventLock
	eventReply
)

func (c *core) event(kind uint64, rank int) node.Key {
	return node.Key{Object: c.g.ID, Index: kind + uint64(rank)}
}

func (c *core) purpose(what string, rank int) node.Purpose {
	if rank >= 0 {
		rank = c.g.World(rank)
	}
	return node.Purpose{What: what, Peer: rank}
}

func (c *core) group() *group.Group {
	if c == nil {
		return nil
	}
	return c.g
}

func (c *core) comm() *comm.Comm { return (*comm.Comm)(c.group()) }

func (c *core) self() *peer { return &c.peers[c.me] }

var (
	errNil   = fmt.Errorf("%w: nil window", rma.ErrArg)
	errFreed = fmt.Errorf("%w: the window was freed", rma.ErrClosed)
)

// err returns why the window cannot be used, or nil.
func (c *core) err() error {
	if c == nil {
		return errNil
	}
	return c.g.Err()
}

// peer returns a rank of a usable window. For ProcNull it returns nothing.
func (c *core) peer(rank int) (*peer, error) {
	switch err := c.err(); {
	case err != nil:
		return nil, err
	case uint(rank) < uint(len(c.peers)):
		return &c.peers[rank], nil
	case rank == comm.ProcNull:
		return nil, nil
	}
	return nil, fmt.Errorf("%w: the window has ranks 0 to %d", rma.ErrRank, len(c.peers)-1)
}

// blame makes err name a rank, in a call that concerns several.
func blame(rank int, err error) error { return group.Named("window", rank, err) }
