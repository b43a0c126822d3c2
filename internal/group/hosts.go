package group

import (
	"slices"

	"github.com/onesided/onesided/internal/node"
)

// Hosts is a group's members by host. Hosts are numbered in the order of their lowest ranks.
type Hosts struct {
	Order []int // the ranks, host by host
	Start []int // where each host begins in Order, and the last one ends
	Of    []int // each rank's host
	// Consecutive says that Order is the order of the ranks.
	Consecutive bool
}

func newHosts(n *node.Node, members []int32) *Hosts {
	if !slices.ContainsFunc(members, func(world int32) bool { return n.Peers[world].Host != n.Peers[members[0]].Host }) {
		return nil
	}
	h, numbers := &Hosts{Of: make([]int, len(members)), Start: []int{0}}, map[int]int{}
	var ranks [][]int
	for rank, world := range members {
		number, known := numbers[n.Peers[world].Host]
		if !known {
			number, ranks = len(ranks), append(ranks, nil)
			numbers[n.Peers[world].Host] = number
		}
		h.Of[rank], ranks[number] = number, append(ranks[number], rank)
	}
	if len(ranks) == len(members) {
		return nil
	}
	for _, some := range ranks {
		h.Order = append(h.Order, some...)
		h.Start = append(h.Start, len(h.Order))
	}
	h.Consecutive = slices.IsSorted(h.Order)
	return h
}

// Count returns the number of hosts.
func (h *Hosts) Count() int { return len(h.Start) - 1 }

// Leader returns a host's lowest rank.
func (h *Hosts) Leader(host int) int { return h.Order[h.Start[host]] }

// Around returns the ranks that share a rank's host, in order, and its place among them.
func (h *Hosts) Around(rank int) (ranks []int, place int) {
	ranks = h.Order[h.Start[h.Of[rank]]:h.Start[h.Of[rank]+1]]
	place, _ = slices.BinarySearch(ranks, rank)
	return ranks, place
}
