package tcp

const (
	// scratchSize bounds a read whose frames are not known yet. What it takes of a large payload
	// is copied once more.
	scratchSize = 36 << 10
	// fairShare is how much is read from one link before the others are read.
	fairShare = maxPayload
)

func (e *endpoint) BusyPoll(on bool) {
	if on {
		e.poller.busyPoll(1)
	} else {
		e.poller.busyPoll(-1)
	}
}

// Expect only rules out a lease: every message wakes the background goroutine, Quiet or not.
func (e *endpoint) Expect(on bool) { e.poller.expect(on) }

func (e *endpoint) Poll() bool {
	if !e.poller.mu.TryLock() {
		return false
	}
	defer e.poller.mu.Unlock()
	return e.sweep()
}

// sweep reads every readable link, and reports whether one had more than heartbeats. The next
// message mostly comes from where the last one did, and reading there unasked saves it a system call.
func (e *endpoint) sweep() (found bool) {
	p := &e.poller
	others := p.links
	if p.hot != nil {
		others--
		found = e.read(p.hot)
	}
	if others > 0 {
		for _, event := range p.set.Ready() {
			found = e.read(e.peers[event.Fd].link.Load()) || found
		}
	}
	return found
}

// source is the endpoint as transport.Serve sees it.
type source struct{ *endpoint }

func (s source) Sleep() bool {
	for !s.poller.sleep() {
	}
	select {
	case <-s.stop:
		return false
	default:
		s.counts.wakeups.Add(1)
		return true
	}
}

func (s source) Drain() bool {
	s.poller.mu.Lock()
	defer s.poller.mu.Unlock()
	return s.sweep()
}

func (s source) BusyPolled() bool { return s.poller.disarmed.Load() }
func (source) Idle()              {}

// read delivers what l has, and reports whether that was more than heartbeats. The caller holds
// the poller's lock.
func (e *endpoint) read(l *link) bool {
	if l.in.active = false; !l.polled {
		return false
	}
	if err := e.pump(l); err != nil {
		e.broken(l, err)
		return true
	}
	if l.in.active {
		e.poller.hot = l
	}
	return l.in.active
}

// pump moves a fair share of bytes to l's decoder. An error ends the connection.
func (e *endpoint) pump(l *link) error {
	if l.cipher != nil {
		return e.pumpRecords(l)
	}
	for total := 0; ; {
		into := l.in.gap()
		direct := len(into) > 0
		if !direct {
			into = e.poller.scratch
		}
		n, err := l.socket.Receive(into)
		if n == 0 {
			return err
		}
		if err := e.decode(l, into[:n], direct); err != nil {
			return err
		}
		if total += n; n < len(into) || total >= fairShare {
			return nil
		}
	}
}

// decode takes the next bytes of the stream, which lie in the decoder's gap if direct, and else at the
// start of the scratch.
func (e *endpoint) decode(l *link, data []byte, direct bool) error {
	if l.peer.heard.Store(true); !l.settled.Load() {
		l.settled.Store(true)
	}
	if l.received += uint64(len(data)); direct {
		l.in.fill(e.poller.receiver, len(data))
		return nil
	}
	if n := copy(l.in.gap(), data); n > 0 { // a record that was sent again may span frames
		l.in.fill(e.poller.receiver, n)
		data = data[:copy(data, data[n:])]
	}
	if err := l.in.feed(e.poller.receiver, data); err != nil {
		return final{err}
	}
	return nil
}

// pumpRecords is pump for an encrypted link.
func (e *endpoint) pumpRecords(l *link) error {
	c, buf := l.cipher, e.poller.sealed
	for total := 0; total < fairShare; {
		kept := len(c.partial)
		n, err := l.socket.Receive(buf[kept:])
		if n == 0 {
			return err
		}
		copy(buf, c.partial)
		rest, err := e.openRecords(l, buf[:kept+n])
		if c.partial = append(c.partial[:0], rest...); err != nil || kept+n < len(buf) {
			return err
		}
		total += n
	}
	return nil
}

// openRecords decodes the whole records in sealed, and returns the rest.
func (e *endpoint) openRecords(l *link, sealed []byte) ([]byte, error) {
	for {
		n, err := firstRecord(sealed)
		if n == 0 {
			return sealed, err
		}
		into := l.in.gap()
		direct := len(into) >= n
		if !direct {
			into = e.poller.scratch
		}
		if err = l.cipher.open(into[:n], sealed); err == nil {
			err = e.decode(l, into[:n], direct)
		}
		if err != nil {
			return nil, err
		}
		sealed = sealed[n+recordOverhead:]
	}
}
