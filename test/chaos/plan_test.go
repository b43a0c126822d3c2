//go:build chaos

package chaos

import (
	"cmp"
	"math/rand/v2"
	"slices"
	"time"
)

const (
	mostRanks = 8
	nobody    = -1
)

// The layouts of a job.
const (
	oneHost  = "shm"
	loopback = "tcp"   // one host, with TCP forced
	ownHosts = "hosts" // TCP, with a host for each rank
	twoHosts = "mixed" // shared memory inside each, and TCP between them
)

// The faults.
const (
	kill      = "kill"
	stop      = "stop"
	partition = "partition" // of the victim's host from all others
	brokenTie = "link"      // between the victim's host and one other
	oneWay    = "one-way"   // the victim's host gets no packet, and sends all

	// These must lose nobody.
	reset    = "reset"    // the victim's host answers every packet of an open connection with a reset
	shortage = "shortage" // the victim has no descriptor to spare, and its connections break
	busy     = "busy"     // the victim computes in hundreds of goroutines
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
	Hosts                 []int // by rank
	Layout, Fault, Target string
	Victim, OtherEnd      int
	Home, Keeper          int // of the mutex, and of the data
	Dweller               int
	Spot                  string
	FirstVictim           int // a holder that is killed so that there is a repair
	Heir                  int // the rank that the victim's mutex moves to, if it is killed too
	HeirDelay             time.Duration
	Keyed                 bool
	After                 int // turns before a rank dwells
	Readers, Created      bool
	Quantum, Delay        time.Duration
	Eager                 bool // a victim that is cut off goes on at once, not only when it is back
	Aborts                bool // one that is back revokes the world and aborts the job

	// If not 0, the fault ends after this time, whatever the ranks make of it. Then the ranks that it
	// strikes may be lost or not, unless it is harmless.
	Brief    time.Duration
	Harmless bool
}

func pick[T any](r *rand.Rand, choices ...T) T { return choices[r.IntN(len(choices))] }

// newPlan draws a plan. Unless target is empty, that is what its fault strikes.
func newPlan(seed int, target string, silence time.Duration) plan {
	r := rand.New(rand.NewPCG(uint64(seed), 0))
	faults := []string{kill, stop, partition, reset, kill, stop, oneWay, shortage, kill, brokenTie, partition, reset, busy}
	for {
		if p := drawPlan(r, seed, faults[seed%len(faults)], target, silence); p.Harmless || p.Fault == kill || p.survivorsHaveQuorum() {
			return p.place(r)
		}
	}
}

func drawPlan(r *rand.Rand, seed int, fault, target string, silence time.Duration) plan {
	size := pick(r, 4, 4, 5, 6, mostRanks)
	order := r.Perm(size)
	p := plan{
		Seed: seed, Fault: fault, Hosts: make([]int, size), Victim: order[0], OtherEnd: nobody, FirstVictim: nobody, Heir: nobody,
		Target:  pick(r, writing, writing, "waiter", "home", "home", "home", reading, repairing, accumulating, inEpoch, "anywhere"),
		Layout:  pick(r, oneHost, oneHost, loopback, twoHosts),
		After:   1 + r.IntN(10),
		Created: r.IntN(4) == 0, Eager: r.IntN(2) == 0, Aborts: r.IntN(2) == 0,
		Quantum: pick(r, 0, 0, 300*time.Microsecond),
		Delay:   time.Duration(r.Int64N(int64(5 * time.Millisecond))),
	}
	p.Target = cmp.Or(target, p.Target)
	p.Readers = p.Target == reading || r.IntN(3) == 0
	p.Keyed = !p.Readers && r.IntN(2) == 0
	if p.Target == "home" && fault == kill && r.IntN(3) > 0 {
		p.Heir, p.HeirDelay = (p.Victim+1)%size, time.Microsecond<<r.IntN(15)
	}
	share := func(least, most float64) time.Duration {
		return time.Duration((least + r.Float64()*(most-least)) * float64(silence))
	}
	switch chance := r.IntN(4); {
	case fault == reset || fault == shortage:
		p.Brief, p.Harmless = share(0.02, 0.3), true
	case fault == busy:
		p.Brief, p.Harmless = share(1.2, 1.5), true
	case fault == kill:
	case chance == 0:
		p.Brief, p.Harmless = max(share(0.3, 0.9)-300*time.Millisecond, time.Millisecond), true // less what nft and a loaded host take
	case chance == 1 || fault == brokenTie:
		p.Brief = share(0.8, 1.8)
	}
	switch fault {
	case partition, oneWay, reset:
		p.Layout = pick(r, ownHosts, twoHosts)
	case brokenTie:
		p.Layout, p.OtherEnd = ownHosts, order[1]
	}
	for rank, split := 0, 1+r.IntN(size-1); rank < size; rank++ {
		if p.Layout == ownHosts {
			p.Hosts[rank] = rank
		} else if p.Layout == twoHosts && rank >= split {
			p.Hosts[rank] = 1
		}
	}
	if p.Target == repairing && p.Brief != 0 {
		p.Target = writing
	} else if p.Target == repairing {
		p.FirstVictim = order[1]
	}
	return p
}

// place chooses the ranks that have a part to play.
func (p plan) place(r *rand.Rand) plan {
	safe := p.survivors()
	p.Aborts = p.Aborts && len(p.struck()) == 1 // it would rightly stop the rest of its own side
	p.Keeper, p.Home, p.Dweller, p.Spot = pick(r, safe...), pick(r, safe...), p.Victim, p.Target
	switch p.Target {
	case "waiter":
		p.Dweller, p.Spot = pick(r, safe...), writing
	case "home":
		p.Home, p.Dweller, p.Spot = p.Victim, r.IntN(len(p.Hosts)), pick(r, writing, "")
	case "anywhere":
		p.Spot = ""
	}
	return p
}

func (p plan) all() (ranks []int) {
	for rank := range p.Hosts {
		ranks = append(ranks, rank)
	}
	return ranks
}

// survivorsHaveQuorum reports whether the ranks that the fault spares can go on without the others.
func (p plan) survivorsHaveQuorum() bool {
	alive, spared := slices.DeleteFunc(p.all(), func(rank int) bool { return rank == p.FirstVictim }), p.survivors()
	return 2*len(spared) > len(alive) || 2*len(spared) == len(alive) && spared[0] == alive[0]
}

func (p plan) host(rank int) int { return p.Hosts[rank] }

// struck returns the ranks that the fault hits.
func (p plan) struck() (hit []int) {
	for rank := range p.Hosts {
		if rank == p.Victim || rank == p.OtherEnd || rank == p.Heir || (p.Fault == partition || p.Fault == oneWay) && p.host(rank) == p.host(p.Victim) {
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
