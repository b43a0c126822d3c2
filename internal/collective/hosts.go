package collective

import (
	"math/bits"

	"github.com/onesided/onesided/internal/datatype/bulk"
	"github.com/onesided/onesided/internal/group"
)

// Where hosts have several ranks, only one of each, its leader, talks to other hosts. The rest reach it by
// a binomial tree.

// A party is those who run a flat algorithm, numbered from 0: the leaders of hosts, or else all ranks.
type party struct {
	me, size int
	hosts    *group.Hosts
}

func (c *Team) everyone() party { return party{me: c.g.Me, size: c.g.Size()} }

func (c *Team) leaders() party {
	hosts := c.g.Hosts
	return party{hosts.Of[c.g.Me], hosts.Count(), hosts}
}

func (p party) rank(i int) int {
	if p.hosts == nil {
		return i
	}
	return p.hosts.Leader(i)
}

// A branch is one rank's place in a tree of any shape. Its children are the nearest first.
type branch struct {
	parent   int
	count    int
	children [2 * maxSteps]int32
}

// join adds the children that the rank has in a tree, whose places stand for ranks, and takes its parent.
func (b *branch) join(t tree, rank func(int) int) {
	if b.parent = nobody; t.parent != nobody {
		b.parent = rank(t.parent)
	}
	for d := 1; d < t.span; d *= 2 {
		b.children[b.count] = int32(rank(t.child(d)))
		b.count++
	}
}

// onHost makes b this rank's branch of the tree on its host. A root that is there leads it.
func (c *Team) onHost(b *branch, root int) {
	hosts, leader := c.g.Hosts, 0
	ranks, me := hosts.Around(c.g.Me)
	if hosts.Of[root] == hosts.Of[c.g.Me] {
		_, leader = hosts.Around(root)
	}
	b.join(newTree(me, len(ranks), leader), func(i int) int { return ranks[i] })
}

// towards makes b this rank's branch of a tree that enters each host once.
func (c *Team) towards(b *branch, root int) {
	hosts := c.g.Hosts
	if hosts == nil {
		b.join(c.tree(root), func(i int) int { return i })
	} else if c.onHost(b, root); b.parent == nobody {
		b.join(newTree(hosts.Of[c.g.Me], hosts.Count(), hosts.Of[root]), func(host int) int {
			if host == hosts.Of[root] {
				return root
			}
			return hosts.Leader(host)
		})
	}
}

// spread sends data to the children, the farthest first.
func (c *Team) spread(b *branch, data []byte) {
	for i := b.count - 1; i >= 0; i-- {
		c.send(int(b.children[i]), data)
	}
}

// The steps of a barrier's tokens on a host: from each child, and from the parent.
const (
	stepUp   = maxSteps
	stepDown = 2 * maxSteps
)

func (c *Team) barrierByHosts() {
	var b branch
	c.onHost(&b, 0)
	for i, child := range b.children[:b.count] {
		c.awaitToken(stepUp+i, int(child))
	}
	if _, place := c.g.Hosts.Around(c.g.Me); place == 0 {
		c.disseminate(c.leaders())
	} else {
		c.sendToken(stepUp+bits.TrailingZeros(uint(place)), b.parent)
		c.awaitToken(stepDown, b.parent)
	}
	for i := b.count - 1; i >= 0; i-- {
		c.sendToken(stepDown, int(b.children[i]))
	}
}

// allreduceByHosts is allreduce. It keeps the order of the ranks if each host's are consecutive.
func (c *Team) allreduceByHosts(sum, src, spare []byte, by Operator) []byte {
	var b branch
	c.onHost(&b, 0)
	for _, child := range b.children[:b.count] {
		c.merge(int(child), nobody, nil, sum, src, spare, by)
		src = sum
	}
	if b.parent == nobody {
		sum = c.allreduceAmong(c.leaders(), sum, src, spare, by)
	} else {
		c.send(b.parent, src)
		c.receive(b.parent, sum)
	}
	c.spread(&b, sum)
	return sum
}

// allgatherByHosts puts every rank's block in dst, from that of the rank first on. dst is not scratch.
func (c *Team) allgatherByHosts(dst, mine []byte, first int) {
	hosts, size, leaders := c.g.Hosts, c.g.Size(), c.leaders()
	ranks, place := hosts.Around(c.g.Me)
	// The blocks lie host by host, from this one on. The i-th of those hosts begins at the block at(i).
	all, base := c.even(size, len(mine)), hosts.Start[leaders.me]
	at := func(i int) int {
		if i += leaders.me; i > leaders.size {
			return hosts.Start[i-leaders.size] + size - base
		}
		return hosts.Start[i] - base
	}
	bulk.Copy(all.run(place, place+1), mine)
	t := newTree(place, len(ranks), 0)
	for d := 1; d < t.span; d *= 2 {
		c.receive(ranks[place+d], all.run(place+d, place+min(2*d, t.span)))
	}
	var b branch
	if c.onHost(&b, 0); b.parent == nobody {
		c.bruck(leaders, func(i, j int) []byte { return all.run(at(i), at(j)) })
	} else {
		c.send(b.parent, all.run(place, place+t.span))
		c.receive(b.parent, all.buf)
	}
	c.spread(&b, all.buf)
	for i := 0; i < size && c.err == nil; i++ {
		rank := hosts.Order[wrap(base+i, size)]
		bulk.Copy(dst[wrap(rank+size-first, size)*all.size:], all.run(i, i+1))
	}
}
