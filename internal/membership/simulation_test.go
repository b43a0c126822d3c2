package membership

import (
	"bytes"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/onesided/onesided/internal/transport"
)

var histories = flag.Int("histories", 3000, "histories of the membership rules to simulate")

const (
	timeout = time.Minute
	tick    = timeout / 32
)

// A history is one job with one fault, and perhaps some deaths before it. Then every rank shrinks.
type history struct {
	*rand.Rand
	ranks        []*simulated
	fault        string
	struck, died map[int]bool
	start, end   time.Duration
	now          time.Duration
	backAt       map[[2]int]time.Duration // when a broken path works again
}

// A simulated rank has real rules and a real voter, on a transport of a few lines.
type simulated struct {
	*history
	*Rules
	voter    Voter
	id, host int
	dead     bool
	links    []simulatedLink
	held     []heldMessage
	shrinkAt time.Duration

	rounds  int // of agreement that it has entered
	verdict Ballot
	outcome string // "", "goes on" or "stops"
}

type simulatedLink struct {
	watched, connected, gone bool
	silence                  time.Duration
	evicted                  error    // why this end has evicted the other
	inbox                    []func() // from the other end
}

func newHistory(seed uint64) *history {
	h := &history{Rand: rand.New(rand.NewPCG(seed, 0)), struck: map[int]bool{}, died: map[int]bool{}, backAt: map[[2]int]time.Duration{}}
	size := 2 + h.IntN(7)
	hosts := 1 + h.IntN(size)
	for id := range size {
		h.ranks = append(h.ranks, &simulated{history: h, id: id, host: h.IntN(hosts), links: make([]simulatedLink, size)})
	}
	h.fault = []string{"stop", "partition", "partition", "link", "shortage"}[h.IntN(5)]
	h.start = timeout/2 + time.Duration(h.Int64N(int64(timeout)))
	h.end = h.start + time.Duration(h.Int64N(int64(5*timeout/2)))
	victim := h.ranks[h.IntN(size)]
	other := h.ranks[(victim.id+1+h.IntN(size-1))%size]
	for _, a := range h.ranks {
		a.Rules = NewRules(a.id, size, timeout, func(rank int) bool { return h.ranks[rank].host == a.host }, (*simulatedEffects)(a))
		a.voter, a.shrinkAt = NewVoter(a.id, size, (*simulatedNetwork)(a)), h.start+time.Duration(h.Int64N(int64(4*timeout)))
		a.links[(a.id+1)%size].watched = true
		a.links[h.IntN(size)].watched = true
		h.struck[a.id] = a == victim || h.fault == "partition" && a.host == victim.host || h.fault == "link" && a == other
	}
	for _, a := range h.ranks {
		for _, b := range h.ranks {
			if a.id < b.id && a.host != b.host && (h.fault == "partition" && h.struck[a.id] != h.struck[b.id] || h.fault == "link" && h.struck[a.id] && h.struck[b.id]) {
				h.backAt[[2]int{a.id, b.id}] = h.end + time.Duration(h.IntN(2))*tick // paths come back one by one
			}
		}
	}
	return h
}

func (h *history) strikes(fault string, rank int) bool {
	return h.fault == fault && h.struck[rank] && h.now >= h.start && h.now < h.end
}

func (h *history) hasPath(a, b int) bool {
	return h.now < h.start || h.now >= h.backAt[[2]int{min(a, b), max(a, b)}]
}
func (a *simulated) runs() bool { return !a.dead && !a.strikes("stop", a.id) }

type simulatedEffects simulated

func (a *simulatedEffects) Watch(rank int) { a.links[rank].watched = true }
func (a *simulatedEffects) Isolated()      {}

func (a *simulatedEffects) Evict(rank int, cause error) {
	if b := a.ranks[rank]; b.host == a.host && !errors.Is(cause, transport.ErrIsolated) {
		b.dead = true
	} else {
		a.links[rank].evicted = cause
	}
	a.Watch(rank)
}

func (a *simulatedEffects) Tell(to int, n Notice) {
	b := a.ranks[to]
	(*simulated)(a).send(to, func() {
		if n.Isolated {
			b.HearIsolated(a.id)
		}
		if n.Failed >= 0 && n.Failed != b.id {
			b.held = append(b.held, heldMessage{a.id, func() { b.HearFailed(a.id, n) }})
		}
	})
}

func (a *simulated) send(to int, deliver func()) {
	if l := &a.links[to]; !l.gone && l.evicted == nil {
		l.watched = true
		in := &a.ranks[to].links[a.id]
		in.inbox = append(in.inbox, deliver)
	}
}

type simulatedNetwork simulated

func (a *simulatedNetwork) IsGone(rank int) bool { return a.links[rank].gone }
func (a *simulatedNetwork) Watch(rank int)       { a.links[rank].watched = true }
func (a *simulatedNetwork) Decided()             {}

func (a *simulatedNetwork) FailedSet() []byte {
	b := NewBallot(len(a.ranks))
	for rank, l := range a.links {
		b.Mark(rank, l.gone, l.gone && a.peers[rank].ended)
	}
	return b
}

func (a *simulatedNetwork) Say(to int, kind uint8, t Topic, round uint64, value []byte) {
	b, value := a.ranks[to], bytes.Clone(value)
	(*simulated)(a).send(to, func() {
		b.held = append(b.held, heldMessage{a.id, func() { b.voter.Hear(a.id, kind, t, round, value) }})
	})
}

func (a *simulated) heed() {
	var kept []heldMessage
	for _, m := range a.held {
		switch a.Trust(m.from) {
		case Believe:
			m.act()
		case Hold:
			kept = append(kept, m)
		}
	}
	a.held = kept
}

func (a *simulated) lose(rank int, cause error) {
	a.Lose(a.now, rank, cause)
	a.links[rank].gone = true
	a.voter.Lost()
}

// serve is one tick of the link to a peer.
func (a *simulated) serve(b *simulated) {
	l, far := &a.links[b.id], &b.links[a.id]
	short := a.strikes("shortage", a.id) && !l.connected
	path := a.hasPath(a.id, b.id) && !short
	if l.gone || !l.watched {
		return
	}
	if l.evicted != nil {
		a.lose(b.id, l.evicted)
		return
	}
	answers := path && b.runs() && (l.connected || !b.strikes("shortage", b.id))
	if answers && far.evicted == nil {
		l.connected, far.connected, far.watched = true, true, true
	}
	for path && l.connected && len(l.inbox) > 0 {
		deliver := l.inbox[0]
		l.inbox = l.inbox[1:]
		deliver()
		a.heed()
	}
	s := Sample{Contact: transport.Dialing}
	switch {
	case path && far.evicted != nil && (l.connected || answers) && errors.Is(far.evicted, transport.ErrIsolated):
		a.lose(b.id, transport.ErrPeerIsolated)
		return
	case path && far.evicted != nil && (l.connected || answers):
		a.lose(b.id, transport.ErrEvicted)
		return
	case path && b.dead:
		a.lose(b.id, transport.ErrEnded)
		return
	case short:
		s.Contact = transport.Shortage
	case l.connected:
		s.Contact = transport.Connected
	case path:
		s.Contact = transport.Accepted
	}
	if l.silence += tick; answers {
		l.silence = 0
	}
	s.Silence = l.silence
	if cause := a.Judge(b.id, s); cause != nil {
		(*simulatedEffects)(a).Evict(b.id, cause)
	}
}

// shrink takes the steps of a communicator's Shrink.
func (a *simulated) shrink() {
	decided, verdict := a.voter.Result(TopicUser)
	if a.outcome != "" || a.now < a.shrinkAt || int(decided) < a.rounds {
		return
	}
	if b, size := Ballot(verdict), len(a.ranks); a.rounds > 0 {
		if !b.Quorate(size) || b.Failed(a.id) {
			a.outcome = "stops"
			return
		}
		for rank, l := range a.links {
			if b.Failed(rank) && !l.gone {
				a.Evict(rank, errors.New("another rank lost it"))
				return
			}
		}
		if a.rounds == 1 {
			a.verdict = b
		}
		if a.rounds == 2 || !b.Contested(size) {
			a.outcome = "goes on"
			return
		}
	}
	a.rounds++
	a.voter.Enter(TopicUser, nil)
}

func (h *history) play() {
	deaths := h.IntN(4) / 3 * h.IntN(len(h.ranks))
	for h.now = tick; h.now < 40*timeout; h.now += tick {
		if deaths > 0 && h.now >= 4*tick && h.now < 8*tick {
			victim := h.IntN(len(h.ranks))
			h.ranks[victim].dead, h.died[victim] = true, true
			deaths--
		}
		done := h.now > h.end+2*timeout
		for _, id := range h.Perm(len(h.ranks)) {
			a := h.ranks[id]
			if done = done && (a.dead || a.outcome != ""); !a.runs() {
				continue
			}
			for _, b := range h.ranks {
				if a != b {
					a.serve(b)
				}
			}
			a.Tick(h.now, false)
			a.heed()
			a.shrink()
		}
		if done {
			return
		}
	}
}

func (h *history) String() (text string) {
	text = fmt.Sprintf("%s from %v for %v", h.fault, h.start, h.end-h.start)
	for _, a := range h.ranks {
		text += fmt.Sprintf("\nrank %d, host %d: struck %t, dead %t, isolated %t, lost %v, %q with %08b", a.id, a.host, h.struck[a.id], a.dead, a.isolated, a.lost, a.outcome, a.verdict)
	}
	return text
}

func (h *history) audit() error {
	size, died := len(h.ranks), h.died
	harmless := h.end-h.start < timeout*9/10
	hasQuorum := isQuorum(size, func(rank int) bool { return !died[rank] }, func(rank int) bool { return !h.struck[rank] })
	for _, a := range h.ranks {
		healthy := !died[a.id] && (harmless || hasQuorum && !h.struck[a.id])
		switch {
		case !a.dead && a.outcome == "":
			return fmt.Errorf("rank %d waits for ever", a.id)
		case healthy && (a.dead || a.isolated || a.outcome != "goes on"):
			return fmt.Errorf("rank %d is healthy, and does not go on", a.id)
		}
		for _, b := range h.ranks {
			if healthy && !b.isolated && !b.dead && !h.struck[b.id] && b.links[a.id].gone {
				return fmt.Errorf("rank %d blames rank %d", b.id, a.id)
			}
			if a.outcome == "goes on" && b.outcome == "goes on" && a.verdict.Failed(b.id) && b.verdict.Failed(a.id) {
				return fmt.Errorf("ranks %d and %d go on, each without the other", a.id, b.id)
			}
		}
	}
	return nil
}

func TestHistoriesBlameNoHealthyRankAndLetOneSideGoOn(t *testing.T) {
	outcomes := map[string]int{}
	for seed := range uint64(*histories) {
		h := newHistory(seed)
		h.play()
		if err := h.audit(); err != nil {
			t.Fatalf("seed %d: %v\n%v", seed, err, h)
		}
		for _, a := range h.ranks {
			outcomes[a.outcome]++
		}
	}
	if t.Log(outcomes); outcomes["stops"] == 0 || outcomes["goes on"] == 0 {
		t.Error("the histories are all alike")
	}
}

func TestQuorum(t *testing.T) {
	for ranks, want := range map[string]bool{ // present, failed, or failed and ended
		"ppf": true, "pff": false, "ppff": true, "ffpp": false, "efp": false, "epf": true, "eeep": true, "fp": false, "pf": true,
	} {
		b := NewBallot(len(ranks))
		for rank, state := range ranks {
			b.Mark(rank, state != 'p', state == 'e')
		}
		if b.Quorate(len(ranks)) != want || b.Contested(len(ranks)) != strings.Contains(ranks, "f") {
			t.Errorf("%s: quorate %t, contested %t", ranks, b.Quorate(len(ranks)), b.Contested(len(ranks)))
		}
	}
}
