package lock

// Contended reports whether a rank may be waiting.
func (c *Cell) Contended() bool {
	if c.wire != nil {
		return c.load().contended()
	}
	return word(c.words[0].Load()).contended()
}

// Reserve keeps a place in the ring for the holder, until Expire. An offer then waits for it.
func (c *Cell) Reserve(rank int) { c.set(rank, reserved) }

// Awaited reports whether a rank other than the holder wants the cell.
func (c *Cell) Awaited(holder int) bool {
	rank, _, found := c.scan(holder)
	return found && rank != holder
}

// Park releases the cell as an offer to its holder, which lasts as long as its reservation. Should
// the rank die now, it was no holder.
func (c *Cell) Park(rank int) {
	for w := c.load(); w.isHeldBy(rank) && !c.swap(w, w.next(offered, rank)); w = c.load() {
	}
	c.parked(c.flags(rank))
}

// parked moves the offer on if the reservation has ended, and wakes a waiter of the same rank.
func (c *Cell) parked(holder Flags) {
	if holder != reserved {
		c.help()
	}
}

// Reserved reports whether rank's reservation lasts.
func (c *Cell) Reserved(rank int) bool { return c.flags(rank)&reserved != 0 }

// Expire ends rank's reservation.
func (c *Cell) Expire(rank int) {
	c.clear(rank, reserved)
	c.help()
}
