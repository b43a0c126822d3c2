// Package message is point-to-point messages on a group: their matching with receives, the eager and
// rendezvous protocols, and flow control.
package message

import (
	"sync/atomic"

	"github.com/onesided/onesided/internal/group"
	"github.com/onesided/onesided/internal/progress/request"
	"github.com/onesided/onesided/internal/sys"
	"github.com/onesided/onesided/internal/transport"
)

// The kinds of messages on the wire.
const (
	kindEager  = group.MessageKinds + iota // B: tag; Code: a collective's number; X: signature; Y: bytes; the data follows
	kindOffer                              // the same with at most the data's source, and with the sender's ticket in X's upper half
	kindClear                              // B: the sender's ticket; X: the receiver's; Y: the bytes that it wants
	kindHelp                               // the same, but it wants them written to the address that follows
	kindHelped                             // B: the receiver's ticket; Y: the bytes that were written
	kindData                               // B: the receiver's ticket; Y: offset
	kindRefuse                             // B: the ticket of a transfer whose other end has given up
	kindBundle                             // short eager messages follow; Y: their credit
	kindCredit                             // to the registry, as are the rest; Y: bytes
	kindMap                                // the location of a send buffer follows
	kindMapped
	kindRead // Y: the first slot of a buffered message
)

const (
	eventArrival  = group.EventMessages + iota
	eventTransfer // plus the transfer's serial number
)

// Matcher is one rank's messages and receives on a group.
type Matcher struct {
	g        *group.Group
	flow     *FlowControl
	stepErr  func(peer int) error // why the current collective cannot end, or nil
	receives request.Source       // of its Pendings
	step     transfer             // the receive of that collective
	shared   sharedCopy           // of its steps

	bundles   atomic.Pointer[[]atomic.Pointer[bundle]] // by rank; nil before the first Isend
	vainSince atomic.Int64                             // see polledInVain

	mu        sys.Mutex
	boxes     [4]mailbox // see box
	serial    uint64     // counts the transfers
	moving    map[uint32]*transfer
	ticket    uint32
	spare     []*transfer      // ready for post
	discarded transport.Header // of the first message of a collective that was thrown away
}

// Init attaches the matcher to a group.
func (m *Matcher) Init(g *group.Group, flow *FlowControl, stepErr func(peer int) error) {
	m.g, m.flow, m.stepErr = g, flow, stepErr
	m.receives.Owner = (*owner)(m)
	m.receives.Driver = &flow.node.Progress
	g.Attach(group.MessageKinds, m)
}

// Place implements group.Service.
func (m *Matcher) Place(_ int, h transport.Header, n int) []byte {
	if h.Kind != kindData {
		return nil
	}
	return m.place(&h, n)
}

// Deliver implements group.Service.
func (m *Matcher) Deliver(_ int, h transport.Header, payload []byte) {
	switch h.Kind {
	case kindEager, kindOffer:
		m.onMessage(&h, payload)
	case kindBundle:
		m.onBundle(&h, payload)
	case kindClear:
		m.onClear(&h)
	case kindHelp:
		m.onHelp(&h, payload)
	case kindHelped:
		m.onHelped(&h)
	case kindData:
		m.onData(&h, payload)
	case kindRefuse:
		m.onRefuse(&h)
	}
}

// Lost implements group.Service.
func (m *Matcher) Lost(rank int) {
	if m.Stop(); m.g.Gone(rank) != nil {
		m.flow.update(m.g.World(rank), func(p *peerBuffer) { p.lost = true })
	}
}

// Stop implements group.Service. It fails the transfers that can never end.
func (m *Matcher) Stop() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.sweep()
}
