package lock

// A Hold names one hold of a cell in mapped memory, by its version. Whatever ends the hold begins a
// new version, so of all goroutines that present a Hold just one succeeds, and they need no lock of their own.
//
// It is never 0. Its lowest bit is set, and the other seven of that byte are the caller's.
type Hold uint32

func (w word) hold() Hold { return Hold(w&versionMask/oneVersion)<<8 | 1 }

// word returns the cell's word during the hold, with no waiter counted.
func (h Hold) word(rank int) word { return word(h>>8)*oneVersion | held | word(rank) }

// FastAcquire takes a cell in mapped memory, if that needs one compare-and-swap and passes no waiter, not
// even one of the same rank. Otherwise it returns 0.
func (c *Cell) FastAcquire(rank int) Hold {
	w := word(c.words[0].Load())
	if !w.idle() && (!w.offeredTo(rank) || c.mappedFlags(rank) != reserved) ||
		!c.words[0].CompareAndSwap(uint64(w), uint64(w.heldBy(rank))) {
		return 0
	}
	if c.hasReaders() { // they were there first
		c.Release(rank)
		return 0
	}
	return w.hold()
}

// HeldBy reports whether rank holds a cell in mapped memory.
func (c *Cell) HeldBy(rank int) bool {
	return word(c.words[0].Load()).isHeldBy(rank)
}

// Owned reports whether a cell in mapped memory is held by rank, or offered to it.
func (c *Cell) Owned(rank int) bool {
	w := word(c.words[0].Load())
	return w.state() != free && w.owner() == rank
}

// Lasts reports whether a hold goes on.
func (c *Cell) Lasts(rank int, h Hold) bool {
	return word(c.words[0].Load())&^waiterMask == h.word(rank)
}

// DropHold frees the cell, if the hold lasts and nobody waits.
func (c *Cell) DropHold(rank int, h Hold) bool {
	w := word(c.words[0].Load())
	return w == h.word(rank) && c.words[0].CompareAndSwap(uint64(w), uint64(w.next(free, rank)))
}

// ParkHold is Park, if the hold lasts.
func (c *Cell) ParkHold(rank int, h Hold) bool {
	if !c.end(rank, h, offered) {
		return false
	}
	c.parked(c.mappedFlags(rank))
	return true
}

// Claim makes the caller the one who must release the cell, if the hold lasts.
func (c *Cell) Claim(rank int, h Hold) bool { return c.end(rank, h, held) }

func (c *Cell) end(rank int, h Hold, state word) bool {
	for {
		w := word(c.words[0].Load())
		if w&^waiterMask != h.word(rank) {
			return false
		}
		if c.words[0].CompareAndSwap(uint64(w), uint64(w.next(state, rank))) {
			return true
		}
	}
}
