package lock

import "fmt"

// A word says who has a cell.
type word uint64

const (
	ownerMask word = 1<<18 - 1 // the rank; of a free cell, the one that had it last

	free      word = 0
	held      word = 1 << 18
	offered   word = 2 << 18 // the owner's for the taking, as long as its byte wants it
	orphaned  word = 3 << 18 // the owner died holding it
	stateMask word = 3 << 18

	shared word = 1 << 20 // the offer is to a reader, so any reader may enter
	dirty  word = 1 << 21 // orphaned, or held for repair

	// The version counts every change but a lock and a Drop, so that a decision which was made on an old
	// look at the bytes fails its compare-and-swap.
	oneVersion  word = 1 << 22
	versionMask word = 1<<46 - oneVersion

	// A waiter counts itself after it has set its byte. The count is cleared only by a rank that has found
	// no waiter since it read the word. It is the top field, so that an addition can wrap it.
	oneWaiter  word = 1 << 46
	waiterMask word = ^(oneWaiter - 1)
)

func (w word) owner() int      { return int(w & ownerMask) }
func (w word) state() word     { return w & stateMask }
func (w word) contended() bool { return w&waiterMask != 0 }

func (w word) isHeldBy(rank int) bool { return w&(stateMask|ownerMask) == held|word(rank) }

// idle reports whether the cell is free, and nobody waits.
func (w word) idle() bool { return w&(stateMask|waiterMask) == 0 }

// offeredTo reports whether the cell is offered to rank as a writer.
func (w word) offeredTo(rank int) bool { return w&(stateMask|shared|ownerMask) == offered|word(rank) }

func (w word) admitsReaders() bool { return w.state() == free || w&shared != 0 }

// heldBy returns the word after rank has taken a cell that was idle or offered to it.
func (w word) heldBy(rank int) word { return w&(versionMask|waiterMask) | held | word(rank) }

// next returns the word of the next version.
func (w word) next(state word, rank int) word {
	return w&waiterMask | (w+oneVersion)&versionMask | state | word(rank)
}

func (w word) String() string {
	switch w.state() {
	case held:
		return fmt.Sprintf("held by rank %d", w.owner())
	case offered:
		return fmt.Sprintf("offered to rank %d", w.owner())
	case orphaned:
		return fmt.Sprintf("rank %d died holding it", w.owner())
	}
	return "free"
}

// Flags is a rank's byte.
type Flags uint8

const (
	wantWrite Flags = 1 << iota
	wantRead
	// reserved keeps the rank's place in the ring although none of its goroutines waits.
	reserved
	// Asleep asks for a Wake when there is news.
	Asleep
	// Proxied asks for the same, at the home.
	Proxied
	// Early asks for one Wake a few hand-overs before the rank's own.
	Early
	// left says that the rank has withdrawn for good, and is not dead.
	left
	// caching says that the holder has a Cache, or leads a cohort.
	caching

	wanting = wantWrite | wantRead | reserved
	waiting = wantWrite | wantRead | Asleep | Proxied | Early
)

// accepts reports whether the offer w is what the byte of its owner asks for.
func (f Flags) accepts(w word) bool {
	if w&shared != 0 {
		return f&wantRead != 0
	}
	return f&wantRead == 0 && f&wanting != 0
}
