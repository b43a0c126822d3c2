package message

import (
	"sync/atomic"

	"github.com/onesided/onesided/internal/node"
	"github.com/onesided/onesided/internal/progress/request"
	"github.com/onesided/onesided/internal/route"
	"github.com/onesided/onesided/internal/transport"
)

// A message is sent eagerly, without waiting for its receive, if it is short and the sender has
// credit. Credit is per pair of ranks, and comes back when the message is received.
const (
	eagerLimit   = transport.MinPayload
	longestEager = 2 * eagerLimit // where the transport carries it whole: that saves a round trip
	creditLimit  = 256 << 10
	overhead     = 64 // what a message costs beside its data
	refundStep   = creditLimit / 8
)

// FlowControl is one rank's credits with every other. All of its communicators share them.
type FlowControl struct {
	node     *node.Node
	credits  []credits      // by world rank
	deferred *request.State // of every short Isend
	buffer   sendBuffer
	Stalls   atomic.Uint64
}

type credits struct {
	spent atomic.Int32 // by this rank's messages that the peer holds
	owed  atomic.Int32 // for the peer's messages that were received
	// Credits owed for messages received inline. Only the goroutine that polls shared memory touches it.
	owedInline int32
	timings    atomic.Pointer[node.Timings]
	buffer     peerBuffer
}

// NewFlowControl returns a rank's flow control.
func NewFlowControl(n *node.Node) *FlowControl {
	return &FlowControl{node: n, credits: make([]credits, len(n.Peers)), deferred: request.NewDeferred(&n.Requests)}
}

// spend takes the credit for a message of n bytes, if there is enough.
func (f *FlowControl) spend(world, n int) bool {
	spent, cost := &f.credits[world].spent, int32(n+overhead)
	if spent.Add(cost) <= creditLimit {
		return true
	}
	if f.node.Progress.Poll(); spent.Load() <= creditLimit {
		return true
	}
	spent.Add(-cost)
	f.Stalls.Add(1)
	return false
}

// unspend undoes spend.
func (f *FlowControl) unspend(world, n int) { f.credits[world].spent.Add(-int32(n + overhead)) }

// hasCredit reports whether there is enough for a message of n bytes.
func (f *FlowControl) hasCredit(world, n int) bool {
	return f.credits[world].spent.Load() <= creditLimit-int32(n+overhead)
}

// charge takes the credit for a message of n bytes, whether or not there is enough.
func (f *FlowControl) charge(world, n int) { f.credits[world].spent.Add(int32(n + overhead)) }

// refund gives back the credit for a message of n bytes, in batches.
func (f *FlowControl) refund(world, n int) {
	if owed := &f.credits[world].owed; owed.Add(int32(n+overhead)) >= refundStep {
		f.sendCredit(world, owed.Swap(0))
	}
}

// refundInline is refund for a message that was received inline, which needs no atomic operation.
func (f *FlowControl) refundInline(world, n int) {
	c := &f.credits[world]
	if c.owedInline += int32(n + overhead); c.owedInline >= refundStep {
		f.sendCredit(world, c.owedInline)
		c.owedInline = 0
	}
}

func (f *FlowControl) sendCredit(world int, amount int32) {
	f.node.Router.Post(world, transport.Header{Kind: kindCredit, Object: route.Registry, Y: uint64(amount)}, nil, transport.Quiet)
}

// wake has a peer deliver the Quiet messages that it has been sent.
func (f *FlowControl) wake(world int) {
	f.node.Router.PostOnce(world, transport.Header{Kind: kindCredit, Object: route.Registry})
}

// Deliver takes the messages for the registry, and the messages for communicators that are no more.
func (f *FlowControl) Deliver(world int, h transport.Header, payload []byte) {
	switch h.Kind {
	case kindCredit:
		f.credits[world].spent.Add(-int32(h.Y))
	case kindMap:
		f.mapBuffer(world, payload)
	case kindMapped:
		f.credits[world].buffer.ready.Store(true)
	case kindRead:
		f.buffer.addReaders(int(h.Y%slotCount), -1)
	case kindEager:
		if h.Flags&flagBuffered != 0 {
			f.sendRead(world, &h)
		} else {
			f.refund(world, len(payload))
		}
	case kindHelp:
		f.declineHelp(world, &h, payload)
	case kindBundle:
		f.refund(world, int(h.Y)-overhead)
	}
}
