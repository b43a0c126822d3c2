package membership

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
	urgent  bool // children whose votes are missing are asked for them
	value   []byte
	sentTo  int           // the rank+1 of the parent that has this rank's vote
	parties map[int]party // who is to get the verdict
}

type party struct{ voted, asks, asked bool }

// A Topic is one sequence of agreements. Each rank enters those of a topic in the same order.
type Topic uint16

// The topics.
const (
	TopicUser      Topic = iota // Agree and Shrink
	TopicConstruct              // whether a constructor worked everywhere
	TopicFinalize               // whether all have freed the group; the registry answers for it afterwards
	TopicMove                   // who has failed, for the mutexes that must move
	TopicExit                   // whether all are ready to see the others go
	Topics
)

// What voters say to each other.
const (
	Vote = iota + 1
	Ask  // to a child whose vote is missing
	Verdict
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

// A Voter is one rank's side of all topics. It does no I/O, and takes no lock.
type Voter struct {
	me, size    int
	world       Network
	agreements  [Topics]agreement
	resignation []byte // if not nil, the vote in every further round of TopicUser
}

// Network is what a voter knows of the other ranks, and how it reaches them.
type Network interface {
	IsGone(rank int) bool
	FailedSet() []byte
	Watch(rank int)
	Say(to int, kind uint8, t Topic, round uint64, value []byte)
	Decided()
}

// NewVoter returns the voter of one of size ranks.
func NewVoter(me, size int, world Network) Voter { return Voter{me: me, size: size, world: world} }

// Result returns how many agreements of a topic are decided, and the verdict of the last.
func (v *Voter) Result(t Topic) (rounds uint64, verdict []byte) {
	return v.agreements[t].round, v.agreements[t].verdict
}

// Lost acts on the loss of a rank.
func (v *Voter) Lost() {
	for t := range Topics {
		v.advance(t)
	}
}

// Enter casts this rank's vote, and returns its round.
func (v *Voter) Enter(t Topic, value []byte) uint64 {
	a := &v.agreements[t]
	round := a.round
	a.entered = true
	a.merge(value)
	v.advance(t)
	return round
}

// Resign casts a vote in every round of TopicUser that another rank begins from now on.
func (v *Voter) Resign(value []byte) {
	v.resignation = value
	v.advance(TopicUser)
}

// Urge acts on a round of TopicUser that takes long: a child that has resigned must be told of it.
func (v *Voter) Urge() {
	a := &v.agreements[TopicUser]
	a.urgent = a.entered
	v.advance(TopicUser)
}

// advance does what an agreement can do now.
func (v *Voter) advance(t Topic) {
	a := &v.agreements[t]
	if t == TopicUser && v.resignation != nil && (a.entered || len(a.parties) > 0) {
		a.entered, a.urgent = true, true
		a.merge(v.resignation)
	}
	if a.round == 0 && !a.entered {
		return
	}
	parent := parentOf(v.me, v.world.IsGone)
	if a.round > 0 && parent != v.me && a.told != parent+1 {
		a.told = parent + 1
		v.world.Say(parent, Verdict, t, a.round-1, a.verdict)
	}
	if !a.entered || !v.hasVotes(t, parent == v.me) {
		return
	}
	if t == TopicUser || t == TopicMove {
		a.merge(v.world.FailedSet())
	}
	if parent == v.me {
		v.decide(t, v.me, a.value)
	} else if a.sentTo != parent+1 {
		a.sentTo = parent + 1
		v.world.Watch(parent)
		v.world.Say(parent, Vote, t, a.round, slices.Clone(a.value))
	}
}

// hasVotes reports whether every child has voted.
func (v *Voter) hasVotes(t Topic, root bool) bool {
	a, all := &v.agreements[t], true
	for _, child := range childrenOf(v.me, v.size, root, v.world.IsGone) {
		p := a.parties[child]
		if p.voted {
			continue
		}
		all = false
		v.world.Watch(child)
		// An adopted child may have had the verdict of TopicFinalize, and be gone.
		if (a.urgent || t == TopicFinalize && (child-1)/2 != v.me) && !p.asked {
			a.note(child, func(p *party) { p.asked = true })
			v.world.Say(child, Ask, t, a.round, nil)
		}
	}
	return all
}

func (v *Voter) decide(t Topic, from int, verdict []byte) {
	a := &v.agreements[t]
	for rank, p := range a.parties {
		if rank != from && (p.voted || p.asks) {
			v.world.Say(rank, Verdict, t, a.round, verdict)
		}
	}
	*a = agreement{round: a.round + 1, verdict: verdict, told: from + 1}
	v.advance(t)
	v.world.Decided()
}

// Hear takes what another voter said.
func (v *Voter) Hear(from int, kind uint8, t Topic, round uint64, value []byte) {
	switch a := &v.agreements[t]; {
	case kind == Verdict:
		if round == a.round && a.entered {
			v.decide(t, from, value)
		}
	case round+1 == a.round:
		v.world.Say(from, Verdict, t, round, a.verdict)
	case round != a.round:
	case kind == Ask:
		a.note(from, func(p *party) { p.asks = true })
		v.advance(t)
	default:
		a.note(from, func(p *party) { p.voted = true })
		a.merge(value)
		v.advance(t)
	}
}
