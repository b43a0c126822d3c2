package lock

// Mode is what a rank wants of a cell.
type Mode uint8

// The modes.
const (
	Write Mode = iota
	Read
	// Repair is Write, but waits while another rank repairs.
	Repair
	permits // of a semaphore
)

// Result is the outcome of a step.
type Result uint8

// The results.
const (
	Busy Result = iota
	Granted
	OwnerDied
	recalled // the call is to be made again
)

// keep gives up a cell that was just taken, if readers were there first.
func (c *Cell) keep(rank int) bool {
	if c.hasReaders() {
		c.Release(rank)
		return false
	}
	return true
}

// Drop frees a cell in mapped memory that rank holds, if nobody waits.
func (c *Cell) Drop(rank int) bool {
	w := word(c.words[0].Load())
	return w&(waiterMask|stateMask|ownerMask) == held|word(rank) && c.words[0].CompareAndSwap(uint64(w), uint64(w&(versionMask|ownerMask)))
}

// Try takes the cell if nobody holds it or waits for it. It leaves no trace otherwise.
func (c *Cell) Try(rank int, mode Mode) Result {
	if c.wire != nil {
		for range 2 {
			if w := word(c.wire.seen.Load()); w.idle() && c.swap(w, w.heldBy(rank)) {
				return Granted
			}
		}
	}
	for {
		w := c.load()
		switch {
		case w&dirty != 0 && (mode != Repair || w.state() == orphaned):
			return OwnerDied
		case mode == Read && w.admitsReaders():
			if c.enter(rank) {
				return Granted
			}
		case w.state() == held, mode != Read && c.hasReaders():
			return Busy
		case mode != Read && (w.idle() || w.offeredTo(rank)):
			if c.swap(w, w.heldBy(rank)) && c.keep(rank) {
				return Granted
			}
		case w.state() == offered && c.flags(w.owner()).accepts(w):
			return Busy
		default:
			c.help()
		}
	}
}

// TryHard is Try, but ends a reservation that stands in the way. Over a wire it cannot.
func (c *Cell) TryHard(rank int, mode Mode) Result {
	for {
		result := c.Try(rank, mode)
		if result != Busy || c.wire != nil {
			return result
		}
		w := c.load()
		if w.state() != offered || c.flags(w.owner())&wanting != reserved {
			return c.Try(rank, mode)
		}
		c.Expire(w.owner())
	}
}

// Enqueue makes rank a waiter. From its return on, each other rank passes it at most once. It must
// take a Step, another on each Wake that f asks for, and end with a grant or with Cancel.
func (c *Cell) Enqueue(rank int, mode Mode, f Flags) {
	if mode == Read {
		c.set(rank, f|wantRead)
	} else {
		c.set(rank, f|wantWrite)
	}
	c.countWaiter()
}

func (c *Cell) countWaiter() {
	for !c.add(oneWaiter).contended() {
	}
}

// Sleep asks for a Wake from now on. A Step must follow.
func (c *Cell) Sleep(rank int) { c.set(rank, Asleep) }

// Step takes the cell if it is offered to the waiter. Unless the result is Busy, it waits no more.
func (c *Cell) Step(rank int, mode Mode) Result {
	for {
		w := c.load()
		switch {
		case w&dirty != 0 && (mode != Repair || w.state() == orphaned):
			c.Cancel(rank)
			return OwnerDied
		case mode == Read && w.admitsReaders():
			if c.enter(rank) {
				c.Cancel(rank) // the count holds the lock now, and the offer moves on
				return Granted
			}
		case mode != Read && w.offeredTo(rank):
			// The offer keeps new readers out while the old ones leave.
			if c.hasReaders() {
				return Busy
			}
			if c.swap(w, w.heldBy(rank)) {
				c.clear(rank, waiting)
				return Granted
			}
		case w.state() == free && c.flags(rank)&wanting == 0: // it was evicted, or the memory released
			return Busy
		case w.state() == free, w.state() == offered && w.owner() == rank:
			if c.pass(w) {
				c.help()
			}
		default:
			return Busy
		}
	}
}

// Cancel ends rank's wait, and passes on an offer that it may have had.
func (c *Cell) Cancel(rank int) {
	c.clear(rank, waiting)
	c.help()
}

// Release hands the cell from its holder to the next waiter in the ring. It does nothing if Withdraw
// came first.
func (c *Cell) Release(rank int) {
	if c.wire != nil {
		if w := word(c.wire.seen.Load()); !w.contended() && c.swap(w.heldBy(rank), w&versionMask|word(rank)) {
			return
		}
	}
	for w := c.load(); w.isHeldBy(rank) && !c.pass(w); w = c.load() {
	}
	c.help()
}

// pass moves the cell on from the state w, unless that has changed: to a waiter, or to nobody.
// The waiter count starts again from one or none, so it can wrap only within a single version.
func (c *Cell) pass(w word) bool {
	quiet := w &^ waiterMask
	switch rank, f, found := c.scan(w.owner()); {
	case !found:
		return c.swap(w, quiet.next(free, w.owner()))
	case f&wantRead != 0:
		return c.swap(w, quiet.next(offered|shared, rank)|oneWaiter)
	default:
		return c.swap(w, quiet.next(offered, rank)|oneWaiter)
	}
}

// help moves the cell on until it is held, idle, or offered to a rank that wants it and is awake.
// Anybody may help, at any time.
func (c *Cell) help() {
	for {
		w := c.load()
		if w.state() == offered {
			if f := c.flags(w.owner()); f.accepts(w) {
				c.wake(w.owner(), f)
				return
			}
		} else if w.state() != free || !w.contended() {
			return
		}
		c.pass(w)
	}
}

func (c *Cell) wake(rank int, f Flags) {
	if f&(Asleep|Proxied) != 0 {
		c.waker.Wake(c.id, rank, f&Proxied != 0)
	}
}
