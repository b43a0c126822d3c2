package membership

// isQuorum reports whether those present are more than half of the ranks that count, or exactly half
// with the lowest. Any two such sets have a rank in common.
func isQuorum(size int, counts, present func(rank int) bool) bool {
	margin, weight := 0, 3 // the lowest rank's vote weighs a little more than the others'
	for rank := range size {
		if !counts(rank) {
			continue
		}
		if present(rank) {
			margin += weight
		} else {
			margin -= weight
		}
		weight = 2
	}
	return margin > 0
}

// A Ballot begins each value of TopicUser. Bit 0 says no. Then each rank has two bits: that it has
// failed, and that it is known to take no further part. The second alone says that it has closed the group.
//
// Each rank adds the failures that it knows as it passes the votes on, so the verdict lists every
// rank whose vote is missing from it.
type Ballot []byte

// NewBallot returns an empty ballot for a group of so many ranks.
func NewBallot(size int) Ballot { return make(Ballot, size/4+1) }

func (b Ballot) has(bit int) bool { return bit/8 < len(b) && b[bit/8]&(1<<(bit%8)) != 0 }

func (b Ballot) set(bit int, on bool) Ballot {
	if on {
		b[bit/8] |= 1 << (bit % 8)
	}
	return b
}

// Say records a yes or a no.
func (b Ballot) Say(ok bool) Ballot { return b.set(0, !ok) }

// Mark records what is known of a rank.
func (b Ballot) Mark(rank int, failed, ended bool) Ballot {
	return b.set(2*rank+1, failed).set(2*rank+2, ended)
}

// OK reports whether nobody has said no.
func (b Ballot) OK() bool { return !b.has(0) }

// Failed reports whether a rank has failed.
func (b Ballot) Failed(rank int) bool { return b.has(2*rank + 1) }

// Ended reports whether a rank is known to take no further part.
func (b Ballot) Ended(rank int) bool { return b.has(2*rank + 2) }

// Quorate reports whether the ranks that have not failed are a quorum of those that have not ended.
func (b Ballot) Quorate(size int) bool {
	return isQuorum(size, func(rank int) bool { return !b.Ended(rank) }, func(rank int) bool { return !b.Failed(rank) })
}

// Contested reports whether a failed rank may be alive. It may then have another verdict, with a quorum
// of its own: a rank votes again when it loses its parent. So such a verdict stands only once a second
// agreement has a quorum too, in which each rank has voted after it had this one.
func (b Ballot) Contested(size int) bool {
	for rank := range size {
		if b.Failed(rank) && !b.Ended(rank) {
			return true
		}
	}
	return false
}
