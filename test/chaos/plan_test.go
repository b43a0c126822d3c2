//go:build chaos

package chaos

import (
	"math/rand/v2"
	"slices"
	"time"
)

const (
	ranks  = 4
	nobody = -1
)

// The layouts of a job.
const (
	oneHost   = "shm"
	loopback  = "tcp"   // one host, with TCP forced
	fourHosts = "hosts" // TCP
	twoHosts  = "mixed" // shared memory inside each, and TCP between them
)

// The faults.
const (
	kill      = "kill"
	stop      = "stop"
	partition = "partition" // of the victim's host from all others
	brokenTie = "link"      // between the victim's host and one other
)

// The spots at which a rank can dwell until the fault has struck.
const (
	writing      = "holder"
	reading      = "reader"
	repairing    = "repairer"
	accumulating = "accumulate"
	inEpoch      = "epoch"
)

// A plan is all that a seed decides about a round.
type plan struct {
	Seed                  int
	Layout, Fault, Target string
	Victim                int
	Home, Keeper          int // of the mutex, and of the data
	Dweller               int
	Spot                  string
	FirstVictim           int // a holder that is killed so that there is a repair
	After                 int // turns before a rank dwells
	Readers, Created      bool
	Quantum, Delay        time.Duration
	Eager                 bool // a victim that is cut off goes on at once, not only when it is back

	// If not 0, the fault ends after this time, whatever the ranks make of it. Then no rank is sure to
	// be lost, or to survive.
	Brief time.Duration
}

func pick[T any](r *rand.Rand, choices ...T) T { return choices[r.IntN(len(choices))] }

func newPlan(seed int, silence time.Duration) plan {
	r := rand.New(rand.NewPCG(uint64(seed), 0))
	p := plan{
		Seed: seed, Fault: []string{kill, stop, partition}[seed%3], FirstVictim: nobody,
		Target:  pick(r, writing, writing, "waiter", "home", reading, repairing, accumulating, inEpoch, "anywhere"),
		Layout:  pick(r, oneHost, oneHost, loopback, twoHosts),
		After:   1 + r.IntN(10),
		Created: r.IntN(4) == 0, Eager: r.IntN(2) == 0,
		Quantum: pick(r, 0, 0, 300*time.Microsecond),
		Delay:   time.Duration(r.Int64N(int64(5 * time.Millisecond))),
	}
	p.Readers = p.Target == reading || r.IntN(2) == 0
	if p.Fault == partition {
		p.Layout = pick(r, fourHosts, twoHosts)
	}
	order := r.Perm(ranks)
	p.Victim = order[0]
	if p.Fault != kill && p.Target != repairing && r.IntN(4) == 0 {
		p.Brief = silence/2 + time.Duration(r.Int64N(int64(silence)))
		if p.Layout == fourHosts && r.IntN(2) == 0 {
			p.Fault = brokenTie
		}
	}
	if p.Target == repairing {
		p.FirstVictim = order[1]
	}
	safe := slices.DeleteFunc(order, func(rank int) bool { return slices.Contains(p.doomed(), rank) })
	p.Keeper, p.Home, p.Dweller, p.Spot = pick(r, safe...), pick(r, safe...), p.Victim, p.Target
	switch p.Target {
	case "waiter":
		p.Dweller, p.Spot = pick(r, safe...), writing
	case "home":
		p.Home, p.Dweller, p.Spot = p.Victim, r.IntN(ranks), pick(r, writing, "")
	case "anywhere":
		p.Spot = ""
	}
	return p
}

func (p plan) host(rank int) int {
	switch p.Layout {
	case fourHosts:
		return rank
	case twoHosts:
		return rank / 2
	}
	return 0
}

// struck returns the ranks that the fault hits.
func (p plan) struck() (hit []int) {
	for rank := range ranks {
		if rank == p.Victim || p.Fault == partition && p.host(rank) == p.host(p.Victim) {
			hit = append(hit, rank)
		}
	}
	return hit
}

// doomed returns the ranks that the others must lose, unless the fault is brief.
func (p plan) doomed() []int {
	doomed := p.struck()
	if p.FirstVictim != nobody {
		doomed = append(doomed, p.FirstVictim)
	}
	slices.Sort(doomed)
	return slices.Compact(doomed)
}

// shares reports whether a rank shares memory with the victim, and so kills it if it stops.
func (p plan) shares(rank int) bool {
	return p.Layout != loopback && rank != p.Victim && p.host(rank) == p.host(p.Victim)
}
