package transport

import (
	"math/rand/v2"
	"sync"
	"time"
)

// A partition that lasts nine tenths of the timeout must leave time for a heartbeat and a redial.
const beatsPerTimeout = 32

// Contact is how far a transport has come in reaching a peer.
type Contact uint8

// The states of contact.
const (
	Unwatched Contact = iota // nobody needs the peer, or it is lost
	Shortage                 // this rank lacks descriptors, memory or ports to try
	Dialing
	Accepted // the peer's kernel has answered, and its process not yet
	Connected
)

// A Judge decides about a peer at each tick, and returns the cause to evict it with, or nil. It is
// also called for this rank itself.
type Judge func(rank int, contact Contact, silence time.Duration) error

// Pulse is a transport as [Heartbeat] drives it.
type Pulse interface {
	// Beat sends a heartbeat on every connection. Calls may overlap, and none waits for a lock.
	Beat()
	// Sense reports whether a peer has given a sign of life since the last call. It is called for every
	// rank of the world.
	Sense(rank int, silence time.Duration) (contact Contact, heard bool)
	// Expire evicts a peer, and adds what the transport knows to the cause.
	Expire(rank int, cause error)
}

// ShorterTimeout returns the shorter of two timeouts, where 0 is forever.
func ShorterTimeout(a, b time.Duration) time.Duration {
	if a == 0 || b == 0 {
		return max(a, b)
	}
	return min(a, b)
}

// Heartbeat shows peers that this rank runs, and has cfg.Judge decide about their silence. It returns at once.
// It passes spawn a function that returns once stop has closed and the last call of p has ended. least is the
// shortest timeout of this rank and its peers.
//
// Silence is counted in ticks, and a ticker drops those that are missed. So the time for which this
// process was itself stopped is held against nobody.
func Heartbeat(cfg *Config, least time.Duration, stop <-chan struct{}, p Pulse, spawn func(func())) {
	if least <= 0 {
		return
	}
	judge := cfg.Judge
	if judge == nil {
		judge = func(_ int, _ Contact, silence time.Duration) error {
			if silence >= cfg.Timeout {
				return ErrSilent
			}
			return nil
		}
	}
	period := max(least/beatsPerTimeout, time.Millisecond)
	period -= rand.N(period / 8) // a timer of the program's with the same period could delay every tick
	var judging sync.Mutex
	silences, contacts := make([]time.Duration, len(cfg.Arch)), make([]Contact, len(cfg.Arch))
	sense := func(rank int) {
		contact, heard := p.Sense(rank, silences[rank])
		if rank == cfg.Rank {
			contact, heard = Connected, true
		}
		if silences[rank] += period; heard || contact == Unwatched || contacts[rank] == Shortage && contact != Shortage {
			silences[rank] = 0
		}
		if contacts[rank] = contact; contact != Unwatched && cfg.Timeout > 0 {
			if cause := judge(rank, contact, silences[rank]); cause != nil {
				p.Expire(rank, cause)
			}
		}
	}
	var judged int64 // the number of the last period that was counted
	ticks := startTicker(period, func(t *ticker) {
		if p.Beat(); !judging.TryLock() {
			return
		}
		defer judging.Unlock()
		// Preempted ticks may all resume in one period, which must count as silence only once.
		if now := t.now(); now > judged {
			judged = now
			for rank := range silences {
				sense(rank)
			}
		}
	})
	spawn(func() {
		<-stop
		ticks.stop()
	})
}
