package node

import (
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/onesided/onesided/ib"
	"github.com/onesided/onesided/internal/sys"
	"github.com/onesided/onesided/internal/transport"
	"github.com/onesided/onesided/internal/transport/tcp"
	"github.com/onesided/onesided/rma"
)

// providers lists the network transports, the best first. A new one needs only its line here.
var providers = []transport.Provider{
	ib.Provider(tcp.Open),
	tcp.Provider,
}

// Transports returns the names of all transports.
func Transports() []string {
	names := []string{SharedName}
	for _, p := range slices.Backward(providers) {
		names = append(names, p.Name)
	}
	return names
}

// A network is an open transport other than shared memory.
type network struct {
	transport.Transport
	name      string
	addresses [][]byte // by rank, of the peers that it reaches
}

// openNetwork is collective. It gives every peer that has no transport the best that both ranks have.
//
// A rank publishes its address for each provider, and then a field that is not empty if it has a
// warning. Only the first rank with a warning prints it.
func (n *Node) openNetwork(wires transport.Config) error {
	var status, warning error
	wires.Forced = n.Settings.Transport != ""
	opened, mine, forced := make([]transport.Transport, len(providers)), make(record, len(providers)+1), n.Settings.Transport
	for i, p := range providers {
		if status != nil || forced != "" && forced != p.Name {
			continue
		}
		switch t, err := p.Open(wires); {
		case err == nil:
			opened[i], mine[i] = t, t.Address()
		case forced != "":
			status = fmt.Errorf("RMA_TRANSPORT=%s: %w", p.Name, err)
		case errors.Is(err, rma.ErrArg) || i == len(providers)-1:
			status = err
		case !errors.Is(err, transport.ErrAbsent):
			warning = fmt.Errorf("cannot use transport %s, and falls back to %s: %w", p.Name, providers[i+1].Name, err)
			mine[len(providers)] = []byte{1}
		}
	}
	all, err := n.exchange(mine, status)
	if slices.IndexFunc(all, func(r record) bool { return len(r[len(providers)]) > 0 }) == n.Rank {
		fmt.Fprintf(os.Stderr, "onesided: rank %d %v\n", n.Rank, warning)
	}
	for i, t := range opened {
		if t == nil {
			continue
		}
		addresses := n.assign(t, providers[i].Name, func(rank int) []byte {
			if all == nil {
				return nil
			}
			return all[rank][i]
		})
		if addresses == nil {
			t.Close(false)
			continue
		}
		n.network, n.Progress.Network = append(n.network, network{t, providers[i].Name, addresses}), append(n.Progress.Network, t)
	}
	return err
}

// assign gives t to the peers that have an address for it, and no transport yet. It returns those
// addresses, or nil if there are none.
func (n *Node) assign(t transport.Transport, name string, address func(rank int) []byte) (addresses [][]byte) {
	_, shared := t.(transport.Shared)
	device, rdma := t.(transport.RDMA)
	for rank := range n.Peers {
		if n.Progress.Peers[rank] != nil || len(address(rank)) == 0 {
			continue
		}
		if addresses == nil {
			addresses = make([][]byte, len(n.Peers))
		}
		p := &n.Peers[rank]
		n.Progress.Peers[rank], addresses[rank] = t, address(rank)
		p.Transport, p.MaxPayload, p.Shared, p.RDMA = name, t.MaxPayload(), shared, rdma
		p.Direct = rank == n.Rank || shared && sys.Atomics64 && p.Arch == n.Peers[n.Rank].Arch
		if rdma {
			n.RDMA = device
		}
	}
	return addresses
}
