package node

import (
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/onesided/onesided/ib"
	"github.com/onesided/onesided/internal/transport"
	"github.com/onesided/onesided/internal/transport/tcp"
	"github.com/onesided/onesided/rma"
)

// The fields of the record that ranks publish if some pair of them cannot share memory. The cards
// come in the order of preference.
const (
	offerIB = iota
	offerTCP
	offerWarning // not empty if verbs should have worked
	offerFields
)

// openNetwork is collective. It gives a link to every peer that has none, and returns the cards to
// start each of n.network with.
func (n *Node) openNetwork(wires transport.Config) ([][][]byte, error) {
	var (
		links          [offerWarning]*link
		status, warned error
	)
	mine, forced := make(record, offerFields), n.Settings.Transport
	if forced == IB || forced == "" && ib.Built {
		switch t, err := ib.Open(wires, tcp.Open); {
		case err == nil:
			links[offerIB], mine[offerIB] = &link{t, IB}, t.Address()
		case forced == IB:
			status = fmt.Errorf("RMA_TRANSPORT=ib: %w", err)
		case errors.Is(err, rma.ErrArg):
			status = err
		case !errors.Is(err, ib.ErrNoDevice):
			warned, mine[offerWarning] = err, []byte{1}
		}
	}
	if forced != IB && status == nil {
		var t transport.Transport
		if t, status = tcp.Open(wires); status == nil {
			links[offerTCP], mine[offerTCP] = &link{t, TCP}, t.Address()
		}
	}
	all, err := n.exchange(mine, status)
	if slices.IndexFunc(all, func(r record) bool { return len(r[offerWarning]) > 0 }) == n.Rank {
		fmt.Fprintf(os.Stderr, "onesided: rank %d cannot use verbs, and falls back to TCP: %v\n", n.Rank, warned)
	}
	var cards [][][]byte
	for field, l := range links {
		if l == nil {
			continue
		}
		theirs := n.assign(l, all, field)
		if theirs == nil {
			l.Close(false)
			continue
		}
		n.network, cards = append(n.network, *l), append(cards, theirs)
		if rdma, ok := l.Transport.(transport.RDMA); ok {
			n.RDMA = rdma
		}
	}
	return cards, err
}

// assign gives l to the peers that offer it and have no link yet. It returns their cards, or nil.
func (n *Node) assign(l *link, offers []record, field int) (cards [][]byte) {
	for rank, offer := range offers {
		if p := &n.peers[rank]; p.link == nil && len(offer[field]) > 0 {
			if cards == nil {
				cards = make([][]byte, n.Size())
			}
			p.link, cards[rank] = l, offer[field]
		}
	}
	return cards
}
