package node

import (
	"errors"
	"slices"
	"testing"

	"github.com/onesided/onesided/arch"
	"github.com/onesided/onesided/internal/settings"
	"github.com/onesided/onesided/internal/transport"
	"github.com/onesided/onesided/rma"
)

func hello(kernel, host string, cores byte, word arch.Descriptor, forced string) record {
	wire := word.Wire()
	return record{
		helloHost: []byte(host), helloKernel: []byte(kernel), helloArch: wire[:], helloCores: {cores},
		helloForced: []byte(forced), helloWire: nil, helloTLS: {byte(settings.Unset)},
	}
}

func meetAll(all ...record) (*Node, transport.Config, error) {
	n, wires := &Node{Peers: make([]Peer, len(all))}, transport.Config{Arch: make([]arch.Descriptor, len(all))}
	err := n.meet(all, &wires)
	return n, wires, err
}

func TestWhoSharesWhat(t *testing.T) {
	on := func(kernel, host string, cores byte) record { return hello(kernel, host, cores, arch.Local(), "") }
	for name, c := range map[string]struct {
		all                      []record
		oneHost, crowded, packed bool
	}{
		"a core each":       {[]record{on("k", "a", 1), on("k", "a", 2)}, true, false, false},
		"two on two":        {[]record{on("k", "a", 3), on("k", "a", 3)}, true, false, false},
		"three on two":      {[]record{on("k", "a", 3), on("k", "a", 3), on("k", "a", 3)}, true, true, true},
		"others crowd":      {[]record{on("k", "a", 1), on("k", "a", 2), on("k", "a", 2)}, true, false, true},
		"containers":        {[]record{on("k", "a", 1), on("k", "b", 1)}, false, true, true},
		"machines":          {[]record{on("k", "a", 1), on("l", "b", 1)}, false, false, false},
		"a crowded machine": {[]record{on("k", "a", 1), on("k", "a", 1), on("l", "b", 1)}, false, true, false},
	} {
		n, wires, err := meetAll(c.all...)
		if err != nil || wires.OneHost != c.oneHost || wires.TLS == c.oneHost || wires.Crowded != c.crowded || n.Packed != c.packed {
			t.Errorf("%s: one host %v, crowded %v, packed %v, %v", name, wires.OneHost, wires.Crowded, n.Packed, err)
		}
	}
}

func TestRanksThatDiffer(t *testing.T) {
	word := arch.Local()
	n, _, err := meetAll(hello("k", "a", 1, word, ""), hello("k", "a", 1, word^arch.BigEndian, "tcp"))
	if err != nil || n.Peers[0].Swapped || !n.Peers[1].Swapped || n.Settings.Transport != "tcp" {
		t.Errorf("swapped: %v, %v; transport %q, %v", n.Peers[0].Swapped, n.Peers[1].Swapped, n.Settings.Transport, err)
	}
	for _, c := range []struct {
		other record
		cause error
	}{
		{hello("k", "a", 1, word, "tcp"), rma.ErrMismatch},
		{hello("k", "a", 1, 0, ""), rma.ErrMismatch},
		{append(hello("k", "a", 1, word, "")[:helloWire], []byte("another version")), rma.ErrMismatch},
		{append(hello("k", "a", 1, word, "")[:helloTLS], []byte{byte(settings.On)}), rma.ErrMismatch},
		{hello("k", "b", 1, word, ""), rma.ErrUnsupported},
	} {
		_, _, err := meetAll(hello("k", "a", 1, word, SharedName), c.other)
		if e, ok := errors.AsType[*rma.Error](err); !ok || e.Rank != 1 || !errors.Is(err, c.cause) {
			t.Errorf("got %v, want %v of rank 1", err, c.cause)
		}
	}
}

func TestRecords(t *testing.T) {
	sent := record{[]byte("a"), {}, make([]byte, 300)}
	wire := sent.encode()
	if got, ok := decodeRecord(wire, 3); !ok || !slices.EqualFunc(got, sent, slices.Equal) {
		t.Errorf("%q, %v", got, ok)
	}
	for cut := range wire {
		if _, ok := decodeRecord(wire[:cut], 3); ok {
			t.Errorf("the first %d bytes pass for a record", cut)
		}
	}
}
