package group

import "slices"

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

// A voter is one rank's side of all topics. It does no I/O, and takes no lock.
type voter struct {
	me, size   int
	world      surroundings
	agreements [topics]agreement
}

// surroundings is what a voter knows of the other ranks, and how it reaches them.
type surroundings interface {
	isGone(rank int) bool
	failedSet() []byte
	watch(rank int)
	say(to int, kind uint8, t topic, round uint64, value []byte)
	decided()
}

// enter casts this rank's vote, and returns its round.
func (v *voter) enter(t topic, value []byte) uint64 {
	a := &v.agreements[t]
	round := a.round
	a.entered = true
	a.merge(value)
	v.advance(t)
	return round
}

// advance does what an agreement can do now.
func (v *voter) advance(t topic) {
	a := &v.agreements[t]
	if a.round == 0 && !a.entered {
		return
	}
	parent := parentOf(v.me, v.world.isGone)
	if a.round > 0 && parent != v.me && a.told != parent+1 {
		a.told = parent + 1
		v.world.say(parent, kindVerdict, t, a.round-1, a.verdict)
	}
	if !a.entered || !v.hasVotes(t, parent == v.me) {
		return
	}
	if t == topicUser {
		a.merge(v.world.failedSet())
	}
	if parent == v.me {
		v.decide(t, v.me, a.value)
	} else if a.sentTo != parent+1 {
		a.sentTo = parent + 1
		v.world.watch(parent)
		v.world.say(parent, kindVote, t, a.round, slices.Clone(a.value))
	}
}

// hasVotes reports whether every child has voted.
func (v *voter) hasVotes(t topic, root bool) bool {
	a, all := &v.agreements[t], true
	for _, child := range childrenOf(v.me, v.size, root, v.world.isGone) {
		p := a.parties[child]
		if p.voted {
			continue
		}
		all = false
		v.world.watch(child)
		// An adopted child may have had the verdict of a farewell, and be gone.
		if t == topicFarewell && (child-1)/2 != v.me && !p.asked {
			a.note(child, func(p *party) { p.asked = true })
			v.world.say(child, kindAsk, t, a.round, nil)
		}
	}
	return all
}

func (v *voter) decide(t topic, from int, verdict []byte) {
	a := &v.agreements[t]
	for rank, p := range a.parties {
		if rank != from && (p.voted || p.asks) {
			v.world.say(rank, kindVerdict, t, a.round, verdict)
		}
	}
	*a = agreement{round: a.round + 1, verdict: verdict, told: from + 1}
	v.advance(t)
	v.world.decided()
}

// hear takes what another voter said.
func (v *voter) hear(from int, kind uint8, t topic, round uint64, value []byte) {
	switch a := &v.agreements[t]; {
	case kind == kindVerdict:
		if round == a.round && a.entered {
			v.decide(t, from, value)
		}
	case round+1 == a.round:
		v.world.say(from, kindVerdict, t, round, a.verdict)
	case round != a.round:
	case kind == kindAsk:
		a.note(from, func(p *party) { p.asks = true })
	default:
		a.note(from, func(p *party) { p.voted = true })
		a.merge(value)
		v.advance(t)
	}
}
