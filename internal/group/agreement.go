package group

import (
	"context"
	"slices"

	"github.com/onesided/onesided/internal/transport"
)

// An agreement gives all survivors the same value, whoever dies when: the bitwise OR of the votes of
// every survivor, and perhaps of some of the dead. It is driven by messages and losses alone.
//
// The ranks form a binary tree, in which a rank's parent is its nearest live ancestor, or else the
// lowest live rank, which is the root. A rank that has its children's votes passes them up with its
// own, and again whenever its parent changes. The root decides, and the verdict goes back to those
// who voted. A rank that has a verdict gives it to each new parent, which takes it over.
//
// A verdict reaches a subtree only through its top, and nothing comes from a rank after its loss. So
// a new root that has a vote from every subtree knows that no survivor holds an older verdict. And
// as a verdict needs every survivor's vote, none of them can be more than one round behind.
type agreement struct {
	round   uint64 // how many are decided
	verdict []byte // of the last of those
	told    int    // the rank+1 of a parent that has it

	entered bool
	value   []byte
	sentTo  int           // the rank+1 of the parent that has this rank's vote
	parties map[int]party // who is to get the verdict
}

type party struct{ voted, asks, asked bool }

// A topic is one sequence of agreements. Each rank enters those of a topic in the same order.
type topic uint16

const (
	topicUser     topic = iota // Agree and Shrink
	topicMaking                // whether a constructor worked everywhere
	topicFarewell              // whether all have freed the group; the office answers for it afterwards
	topicExit                  // whether all are ready to see the others go
	topics
)

// parentOf returns a rank's parent, or the rank itself if it is the root.
func parentOf(rank int, gone func(int) bool) int {
	for up := rank; up > 0; {
		if up = (up - 1) / 2; !gone(up) {
			return up
		}
	}
	lowest := 0
	for lowest < rank && gone(lowest) {
		lowest++
	}
	return lowest
}

// liveTops appends the live ranks at or below one that have no live ancestor up to it.
func liveTops(tops []int, rank, size int, gone func(int) bool) []int {
	switch {
	case rank >= size:
		return tops
	case !gone(rank):
		return append(tops, rank)
	}
	return liveTops(liveTops(tops, 2*rank+1, size, gone), 2*rank+2, size, gone)
}

func childrenOf(rank, size int, root bool, gone func(int) bool) []int {
	children := liveTops(liveTops(nil, 2*rank+1, size, gone), 2*rank+2, size, gone)
	if root {
		children = slices.DeleteFunc(liveTops(children, 0, size, gone), func(r int) bool { return r == rank })
	}
	return children
}

func (a *agreement) merge(vote []byte) {
	a.value = append(a.value, make([]byte, max(len(vote)-len(a.value), 0))...)
	for i, b := range vote {
		a.value[i] |= b
	}
}

func (a *agreement) note(rank int, change func(*party)) {
	if a.parties == nil {
		a.parties = map[int]party{}
	}
	p := a.parties[rank]
	change(&p)
	a.parties[rank] = p
}

func (g *Group) say(to int, kind uint8, t topic, round uint64, value []byte) {
	g.Lend(to, transport.Header{Kind: kind, Code: uint16(t), B: g.ID, X: uint64(to), Y: round}, value, 0)
}

// advance does what an agreement can do now. The caller holds the lock.
func (g *Group) advance(t topic) {
	a := &g.agreements[t]
	if a.round == 0 && !a.entered {
		return
	}
	parent := parentOf(g.Me, g.isGone)
	if a.round > 0 && parent != g.Me && a.told != parent+1 {
		a.told = parent + 1
		g.say(parent, kindVerdict, t, a.round-1, a.verdict)
	}
	if !a.entered || !g.hasVotes(t, parent == g.Me) {
		return
	}
	if t == topicUser {
		a.merge(g.failedSet())
	}
	if parent == g.Me {
		g.decide(t, g.Me, a.value)
	} else if a.sentTo != parent+1 {
		a.sentTo = parent + 1
		g.Node.Watch(g.World(parent))
		g.say(parent, kindVote, t, a.round, slices.Clone(a.value))
	}
}

// hasVotes reports whether every child has voted.
func (g *Group) hasVotes(t topic, root bool) bool {
	a, all := &g.agreements[t], true
	for _, child := range childrenOf(g.Me, g.Size(), root, g.isGone) {
		p := a.parties[child]
		if p.voted {
			continue
		}
		all = false
		g.Node.Watch(g.World(child))
		// An adopted child may have had the verdict of a farewell, and be gone.
		if t == topicFarewell && (child-1)/2 != g.Me && !p.asked {
			a.note(child, func(p *party) { p.asked = true })
			g.say(child, kindAsk, t, a.round, nil)
		}
	}
	return all
}

func (g *Group) decide(t topic, from int, verdict []byte) {
	a := &g.agreements[t]
	for rank, p := range a.parties {
		if rank != from && (p.voted || p.asks) {
			g.say(rank, kindVerdict, t, a.round, verdict)
		}
	}
	*a = agreement{round: a.round + 1, verdict: verdict, told: from + 1}
	g.advance(t)
	g.Node.Wake(g.event(eventVerdict))
	g.retire()
}

func (g *Group) onAgreement(h *transport.Header, value []byte) {
	t, from := topic(h.Code), int(h.A)
	if t >= topics {
		return
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	switch a := &g.agreements[t]; {
	case h.Kind == kindVerdict:
		if h.Y == a.round && a.entered {
			g.decide(t, from, value)
		}
	case h.Y+1 == a.round:
		g.say(from, kindVerdict, t, h.Y, a.verdict)
	case h.Y != a.round:
	case h.Kind == kindAsk:
		a.note(from, func(p *party) { p.asks = true })
	default:
		a.note(from, func(p *party) { p.voted = true })
		a.merge(value)
		g.advance(t)
	}
}

// vote enters an agreement without waiting for it, and returns its round.
func (g *Group) vote(t topic, value []byte) uint64 {
	g.mu.Lock()
	defer g.mu.Unlock()
	a := &g.agreements[t]
	round := a.round
	a.entered = true
	a.merge(value)
	g.advance(t)
	return round
}

// agree votes, and returns the verdict, which must not be changed. Only the node's end fails it.
func (g *Group) agree(t topic, value []byte, what string) ([]byte, error) {
	round := g.vote(t, value)
	w := g.Node.Wait(g.event(eventVerdict), g.purpose(what, -1))
	defer w.End()
	for {
		g.mu.Lock()
		decided, verdict := g.agreements[t].round > round, g.agreements[t].verdict
		g.mu.Unlock()
		switch {
		case decided:
			return verdict, nil
		case g.Node.Closed():
			return nil, errWorldClosed
		case t == topicUser && g.closed.Load() != nil:
			return nil, errClosed
		}
		_ = w.Pause(context.Background())
	}
}
