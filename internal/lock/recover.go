package lock

// Troubled reports whether Evict could have anything to do. It reads only the home's own memory.
func (c *Cell) Troubled(dead int) bool {
	return !word(c.words[0].Load()).idle() || c.flags(dead) != 0 || c.Reads(dead)
}

// Dirty reports whether the cell needs repair, or is under repair.
func (c *Cell) Dirty() bool { return c.load()&dirty != 0 }

// Evict is the home's step for a rank that can no longer reach its memory. It withdraws what the
// rank wanted, and finishes any hand-over that the rank had begun. A cell that the rank held
// becomes an orphan if repairable, and is passed on if not.
func (c *Cell) Evict(dead int, repairable bool) {
	if c.Reads(dead) {
		c.readers(dead).Store(0)
	}
	if c.Left(dead) {
		c.clear(dead, left)
	}
	c.remove(dead, repairable)
}

// Withdraw is Evict of a mutex for a live rank that will use it no more. It leaves the rank's readers.
func (c *Cell) Withdraw(rank int) {
	c.set(rank, left)
	c.remove(rank, true)
}

// Left reports whether a rank has taken Withdraw.
func (c *Cell) Left(rank int) bool { return c.flags(rank)&left != 0 }

func (c *Cell) remove(rank int, repairable bool) {
	if c.flags(rank)&^left != 0 {
		c.clear(rank, wanting|waiting)
		c.countWaiter() // its own addition may have wrapped the count
	}
	for w := c.load(); w.isHeldBy(rank); w = c.load() {
		if repairable {
			c.swap(w, w.next(orphaned|dirty, rank))
		} else {
			c.pass(w)
		}
	}
	c.help()
	c.wakeAll()
}

// wakeAll wakes every waiter of an orphan.
func (c *Cell) wakeAll() {
	if !c.Dirty() {
		return
	}
	for rank := range int(c.ranks) {
		c.wake(rank, c.flags(rank))
	}
}

// Adopt takes the cell for repair, if it is dead's orphan. It stays dirty until Release.
func (c *Cell) Adopt(rank, dead int) bool {
	for {
		// A writer may die between taking a cell and seeing that readers were there first.
		w := c.load()
		if w.state() != orphaned || w.owner() != dead || c.hasReaders() {
			return false
		}
		if c.swap(w, w.next(held|dirty, rank)) {
			return true
		}
	}
}

// Abandon undoes Adopt.
func (c *Cell) Abandon(dead int) {
	for w := c.load(); !c.swap(w, w.next(orphaned|dirty, dead)); w = c.load() {
	}
	c.wakeAll()
}
