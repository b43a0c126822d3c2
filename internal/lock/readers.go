package lock

// Enter adds a reader to a cell in mapped memory, unless a writer holds it or is about to.
func (c *Cell) Enter(rank int) bool { return word(c.words[0].Load()).admitsReaders() && c.enter(rank) }

func (c *Cell) enter(rank int) bool {
	c.readers(rank).Add(1)
	if word(c.words[0].Load()).admitsReaders() {
		return true
	}
	c.Leave(rank)
	return false
}

// Leave takes away one of rank's readers.
func (c *Cell) Leave(rank int) {
	if c.readers(rank).Add(^uint32(0)) == 0 && word(c.words[0].Load()).state() == offered {
		c.help()
	}
}

// Reads reports whether rank has a reader in the cell.
func (c *Cell) Reads(rank int) bool { return c.counts > 0 && c.readers(rank).Load() != 0 }

// Bypass lets a waiting reader pass a writer that still waits for other readers. It ends the wait if
// it reports true.
func (c *Cell) Bypass(rank int) bool {
	c.readers(rank).Add(1)
	// A new version makes the writer count the readers again.
	if w := c.load(); w.state() == offered && c.swap(w, w.next(w&(stateMask|shared), w.owner())) {
		c.Cancel(rank)
		return true
	}
	c.Leave(rank)
	return false
}

// Downgrade makes the holder a reader.
func (c *Cell) Downgrade(rank int) {
	c.readers(rank).Add(1)
	c.clear(rank, reserved)
	c.Release(rank)
}
