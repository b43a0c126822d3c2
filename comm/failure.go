package comm

// Failed returns the ranks that the caller knows to have failed, in order. Other ranks may know of
// more; after [Comm.Agree] it includes every rank that did not take part.
func (c *Comm) Failed() []int {
	if c.Size() == 0 {
		return nil
	}
	return c.group().Failed()
}

// AckFailed acknowledges the failures that the caller knows of, and returns those ranks. While a
// failure is not acknowledged, a wait for any rank, such as a receive from [AnySource], returns
// rma.ErrRankFailed. It is local, and covers the windows and mutexes of c.
func (c *Comm) AckFailed() []int {
	if c.Size() == 0 {
		return nil
	}
	return c.group().AckFailed()
}

// Agree is collective over the survivors, and gives them all the same answer, whoever dies when:
// true if all of them said ok. The word of a rank that dies in the call may count too. It works on a
// revoked communicator, and failures are no error, unless the survivors lack a quorum: more than half of
// the ranks that are not known to have ended, or half with the lowest. That is rma.ErrNoQuorum.
func (c *Comm) Agree(ok bool) (bool, error) {
	call := c.group().Begin("comm.Agree", -1)
	all, err := c.core().Agree(ok)
	return all, call.End(0, err)
}

// Revoke makes pending and later calls on c, its windows and its mutexes return rma.ErrRevoked: here
// at once, and on every other rank soon after. One rank may call it alone. Communicators that were
// made from c are not revoked.
func (c *Comm) Revoke() {
	call := c.group().Begin("comm.Revoke", -1)
	if c.group().Usable() == nil {
		c.group().Revoke()
	}
	_ = call.End(0, nil)
}

// Shrink is collective over the survivors, and returns a new communicator of them, in their old
// order. It works on a revoked communicator. A rank that dies in the call may be in the result, on
// all ranks alike. It needs a quorum, as [Comm.Agree] does.
func (c *Comm) Shrink() (*Comm, error) {
	call := c.group().Begin("comm.Shrink", -1)
	g, err := c.core().Shrink()
	return (*Comm)(g), call.End(0, err)
}
