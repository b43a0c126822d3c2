package group

import (
	"sync"
	"sync/atomic"

	"github.com/onesided/onesided/internal/node"
	"github.com/onesided/onesided/internal/observe"
	"github.com/onesided/onesided/internal/transport"
)

// A message is sent eagerly, without waiting for its receive, if it is short and the sender has
// credit. Credit is per pair of ranks, and comes back when the message is received.
const (
	eagerLimit  = transport.MinPayload
	creditLimit = 256 << 10
	overhead    = 64 // what a message costs beside its data
	refundStep  = creditLimit / 8
)

// office is what the groups of one rank share. It is the node's Registry.
type office struct {
	node     *node.Node
	recorder *observe.Recorder
	world    *Group
	accounts []account // by world rank

	stalls, serviceStalls atomic.Uint64

	stopQuit  func() // nil if the ranks are goroutines
	finishing sync.Once

	mu   sync.Mutex
	self *Group
}

type account struct {
	spent  atomic.Int32 // by this rank's messages that the peer holds
	owed   atomic.Int32 // for the peer's messages that were received
	caught int32        // the same for those that were caught; it is the reader's of shared memory
}

// spend takes the credit for a message of n bytes, if there is enough.
func (o *office) spend(world, n int) bool {
	spent, cost := &o.accounts[world].spent, int32(n+overhead)
	if spent.Add(cost) <= creditLimit {
		return true
	}
	if o.node.Poll(); spent.Load() <= creditLimit {
		return true
	}
	spent.Add(-cost)
	o.stalls.Add(1)
	return false
}

// hasCredit reports whether there is enough for a message of n bytes.
func (o *office) hasCredit(world, n int) bool {
	return o.accounts[world].spent.Load() <= creditLimit-int32(n+overhead)
}

// charge takes the credit for a message of n bytes, whether or not there is enough.
func (o *office) charge(world, n int) { o.accounts[world].spent.Add(int32(n + overhead)) }

// refund gives back the credit for a message of n bytes, in batches.
func (o *office) refund(world, n int) {
	if owed := &o.accounts[world].owed; owed.Add(int32(n+overhead)) >= refundStep {
		o.sendCredit(world, owed.Swap(0), transport.Quiet)
	}
}

// refundCaught is refund for a message that was caught, which needs no atomic operation.
func (o *office) refundCaught(world, n int) {
	a := &o.accounts[world]
	if a.caught += int32(n + overhead); a.caught >= refundStep {
		o.sendCredit(world, a.caught, transport.Quiet)
		a.caught = 0
	}
}

func (o *office) sendCredit(world int, amount int32, mode transport.Mode) {
	o.node.Post(world, transport.Header{Kind: kindCredit, Object: node.Registry, Y: uint64(amount)}, nil, mode)
}

// Deliver takes credit, and answers for the groups that are no more.
func (o *office) Deliver(world int, h transport.Header, payload []byte) {
	switch h.Kind {
	case kindCredit:
		o.accounts[world].spent.Add(-int32(h.Y))
	case kindEager:
		o.refund(world, len(payload))
	case kindVote, kindAsk:
		if topic(h.Code) == topicFarewell {
			o.node.Post(world, transport.Header{Kind: kindVerdict, Code: h.Code, Object: h.B, A: uint32(h.X), Y: h.Y}, nil, 0)
		}
	}
}

func (o *office) Place(int, transport.Header, int) []byte { return nil }
func (o *office) Losing(int)                              {}
func (o *office) Lost(int)                                {}
func (o *office) Shut()                                   {}

// CountStall counts, for RMA_STATS, that a window had to wait for credit.
func (g *Group) CountStall() { g.office.serviceStalls.Add(1) }

// Finish ends the observation of this rank: it prints the counts, and closes the timeline.
func (g *Group) Finish() (err error) {
	o := g.office
	o.finishing.Do(func() {
		if o.stopQuit != nil {
			o.stopQuit()
		}
		err = o.recorder.Close(o.counters())
	})
	return err
}

func (o *office) counters() []transport.Counter {
	return append(o.node.Counters(),
		transport.Counter{Name: "message credit stalls", Value: o.stalls.Load()},
		transport.Counter{Name: "window credit stalls", Value: o.serviceStalls.Load()})
}
