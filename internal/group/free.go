package group

// leave claims the one Free or Close that a group can have.
func (g *Group) leave() error {
	if err := g.Usable(); err != nil {
		return err
	}
	if g.leaving.Swap(true) {
		return errClosed
	}
	return nil
}

// Free is collective, and waits for every live member; the service is served until then. It works
// on a revoked group, and after failures.
func (g *Group) Free() error {
	if err := g.leave(); err != nil {
		return err
	}
	_, err := g.agree(topicFarewell, nil, "all ranks to free a window or mutex group")
	g.closed.CompareAndSwap(nil, &errFreed)
	g.stop()
	return err
}

// Close ends the use of a group here. It does not wait, unless the group is the world: that waits
// for every live rank, and then ends the node.
func (g *Group) Close() error {
	if err := g.leave(); err != nil {
		return err
	}
	g.closed.CompareAndSwap(nil, &errClosed)
	g.stop()
	if !g.IsWorld() {
		g.vote(topicFarewell, nil)
		return nil
	}
	// Until all are here, a death is news that must be passed on. After that, no departure is.
	const what = "all ranks to close the world"
	if _, err := g.agree(topicFarewell, nil, what); err != nil {
		return err
	}
	g.Node.Leave()
	if _, err := g.agree(topicExit, nil, what); err != nil {
		return err
	}
	return g.Node.Close(true)
}

// IsWorld reports whether g is the group that Start returned.
func (g *Group) IsWorld() bool { return g.Size() > 0 && g == g.office.world }

// retire forgets a group that every live member has left, once no transport writes to a buffer of
// its. Until then it passes on news, and answers late votes. The caller holds the lock.
func (g *Group) retire() {
	if g.voter.agreements[topicFarewell].round == 0 || g.IsWorld() {
		return
	}
	for _, t := range g.moving {
		if t.placing {
			return
		}
	}
	g.Node.Unregister(g.ID)
	g.family.mu.Lock()
	defer g.family.mu.Unlock()
	delete(g.family.groups, g)
}
