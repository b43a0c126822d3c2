package membership

import (
	"bytes"
	"flag"
	"math/rand/v2"
	"slices"
	"testing"
)

var schedules = flag.Int("schedules", 5000, "interleavings of an agreement to try")

type word struct {
	kind  uint8
	round uint64
	value []byte
}

// An actor is a voter whose messages, and news of deaths, arrive when a stage lets them.
type actor struct {
	*stage
	Voter
	dead     bool
	gone     []bool   // by rank
	unheeded int      // the losses that are known, but not yet acted on
	mail     [][]word // by sender
	verdicts [][]byte
	entered  int
}

// A stage runs rounds of one topic. A rank votes with a bit of its own, beside the set of the failed.
type stage struct {
	topic  Topic
	rounds int
	actors []*actor
	said   int
}

func (s *stage) ownBit(rank int) int { return len(s.actors) + 1 + rank }

func setOf(bit int) []byte { return append(make([]byte, bit/8), 1<<(bit%8)) }

func (a *actor) IsGone(rank int) bool { return a.gone[rank] }
func (a *actor) Watch(int)            {}
func (a *actor) Decided()             {}

func (a *actor) FailedSet() []byte {
	var set agreement
	for rank, gone := range a.gone {
		if gone {
			set.merge(setOf(rank + 1))
		}
	}
	return set.value
}

func (a *actor) Say(to int, kind uint8, _ Topic, round uint64, value []byte) {
	a.said++
	a.actors[to].mail[a.me] = append(a.actors[to].mail[a.me], word{kind, round, bytes.Clone(value)})
}

// retired reports whether the group is no more, so that the registry answers for it.
func (a *actor) retired() bool { return a.topic == TopicFinalize && a.agreements[a.topic].round > 0 }

func (a *actor) receive(from int) {
	w := a.mail[from][0]
	if a.mail[from] = a.mail[from][1:]; !a.retired() {
		a.Hear(from, w.kind, a.topic, w.round, w.value)
	} else if w.kind != Verdict {
		a.Say(from, Verdict, a.topic, w.round, nil)
	}
}

// moves appends what can happen next at a live rank.
func (a *actor) moves(moves []func()) []func() {
	state := &a.agreements[a.topic]
	if int(state.round) > len(a.verdicts) {
		a.verdicts = append(a.verdicts, state.verdict)
	}
	if a.entered == len(a.verdicts) && a.entered < a.rounds {
		moves = append(moves, func() { a.entered++; a.Enter(a.topic, setOf(a.ownBit(a.me))) })
	}
	if a.unheeded > 0 && !a.retired() {
		moves = append(moves, func() { a.unheeded--; a.advance(a.topic) })
	}
	for from, other := range a.actors {
		if len(a.mail[from]) > 0 && !a.gone[from] {
			moves = append(moves, func() { a.receive(from) })
		}
		if other.dead && !a.gone[from] { // what it sent last may be lost
			moves = append(moves, func() { a.gone[from] = true; a.unheeded++ })
		}
	}
	return moves
}

// play runs until nothing more can happen, with up to so many deaths.
func play(r *rand.Rand, t Topic, size, rounds, deaths int) *stage {
	s := &stage{topic: t, rounds: rounds}
	for rank := range size {
		a := &actor{stage: s, gone: make([]bool, size), mail: make([][]word, size)}
		a.Voter = Voter{me: rank, size: size, world: a}
		s.actors = append(s.actors, a)
	}
	for rarity := 2 + r.IntN(4*size); ; {
		if deaths > 0 && r.IntN(rarity) == 0 {
			deaths--
			s.actors[r.IntN(1+r.IntN(size))].dead = true // mostly near the root
		}
		var moves []func()
		for _, a := range s.actors {
			if !a.dead {
				moves = a.moves(moves)
			}
		}
		if len(moves) == 0 {
			return s
		}
		moves[r.IntN(len(moves))]()
	}
}

func (s *stage) survivors() []*actor {
	return slices.DeleteFunc(slices.Clone(s.actors), func(a *actor) bool { return a.dead })
}

func TestSurvivorsAgreeWhoeverDiesWhen(t *testing.T) {
	for seed := range uint64(*schedules) {
		r := rand.New(rand.NewPCG(seed, 0))
		size := 1 + r.IntN(9)
		s := play(r, TopicUser, size, 3, r.IntN(size))
		survivors := s.survivors()
		for _, a := range survivors {
			if len(a.verdicts) != s.rounds || !slices.EqualFunc(a.verdicts, survivors[0].verdicts, bytes.Equal) {
				t.Fatalf("seed %d: rank %d has %x, and rank %d %x", seed, a.me, a.verdicts, survivors[0].me, survivors[0].verdicts)
			}
		}
		for _, verdict := range survivors[0].verdicts {
			for rank, a := range s.actors {
				voted, failed := hasBit(verdict, s.ownBit(rank)), hasBit(verdict, rank+1)
				if !voted && !failed || failed && !a.dead {
					t.Fatalf("seed %d: in %x rank %d has voted: %v, failed: %v", seed, verdict, rank, voted, failed)
				}
			}
		}
	}
}

func TestFinalizeEndsThoughGroupsAreForgotten(t *testing.T) {
	for seed := range uint64(*schedules) {
		r := rand.New(rand.NewPCG(seed, 1))
		size := 1 + r.IntN(9)
		for _, a := range play(r, TopicFinalize, size, 1, r.IntN(size)).survivors() {
			if !a.retired() {
				t.Fatalf("seed %d: rank %d of %d waits for ever", seed, a.me, size)
			}
		}
	}
}

func TestAgreementTakesTwoMessagesARank(t *testing.T) {
	const size, rounds = 40, 3
	if said := play(rand.New(rand.NewPCG(1, 2)), TopicUser, size, rounds, 0).said; said != 2*(size-1)*rounds {
		t.Errorf("%d messages", said)
	}
}

func hasBit(set []byte, bit int) bool { return bit/8 < len(set) && set[bit/8]&(1<<(bit%8)) != 0 }
