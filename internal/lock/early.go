package lock

// Where ranks far outnumber cores, a waiter that yields adds a context switch to every hand-over. So
// one far down the ring sleeps, and is woken in time to have a core when it gets the offer. This only
// saves time: the offer itself wakes it too.

// earlyPlaces is how many hand-overs before its own such a waiter is woken.
const earlyPlaces = 3

// Far reports whether more than n waiters come before rank, at a cell in mapped memory.
func (c *Cell) Far(rank, n int) bool {
	ranks, owner := int(c.ranks), word(c.words[0].Load()).owner()
	for step := 1; step < ranks && n >= 0 && (owner+step)%ranks != rank; step++ {
		if c.mappedFlags((owner+step)%ranks)&wanting != 0 {
			n--
		}
	}
	return n < 0
}

// WakeEarly wakes the Early waiters that are nearly next, at a cell in mapped memory.
func (c *Cell) WakeEarly() {
	rank := word(c.words[0].Load()).owner()
	for range earlyPlaces {
		next, f, found := c.scan(rank)
		if !found {
			return
		}
		if rank = next; f&Early != 0 {
			c.clear(rank, Early)
			c.wake(rank, f)
		}
	}
}
