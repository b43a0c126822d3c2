package tcp

import (
	"errors"
	"fmt"
	"io"
)

const (
	// scratchSize bounds a read whose frames are not known yet. What it takes of a large payload
	// is copied once more.
	scratchSize = 36 << 10
	// fairShare is how much is read from one link before the others have their turn.
	fairShare = maxPayload
)

var errEnded = errors.New("its connection closed")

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
		for _, event := range p.ready() {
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

// enroll has a new link polled. It reads at once, as TLS may hold records that epoll cannot see.
func (e *endpoint) enroll(l *link) {
	e.poller.mu.Lock()
	defer e.poller.mu.Unlock()
	if err := e.poller.add(l); err != nil {
		e.retire(l, err)
		return
	}
	e.read(l)
}

// read delivers what l has, and reports whether that was more than heartbeats. The caller holds
// the poller's lock.
func (e *endpoint) read(l *link) bool {
	l.in.active = false
	if err := e.pump(l); err != nil {
		e.retire(l, err)
		return true
	}
	if l.in.active {
		e.poller.hot = l
	}
	return l.in.active
}

// pump moves a fair share of bytes to l's decoder. An error ends the link.
func (e *endpoint) pump(l *link) error {
	p := &e.poller
	if l.cipher != nil {
		l.cipher.allowance = fairShare
	}
	for total := 0; ; {
		into := l.in.gap()
		direct := len(into) > 0
		if !direct {
			into = p.scratch
		}
		n, err := l.receive(into)
		if n == 0 {
			return ending(err)
		}
		l.peer.heard.Store(true)
		if direct {
			l.in.fill(p.receiver, n)
		} else if err := l.in.feed(p.receiver, into[:n]); err != nil {
			return err
		}
		// TLS is read until it has no whole record left, and its allowance keeps that fair.
		if total += n; l.cipher == nil && (n < len(into) || total >= fairShare) {
			return nil
		}
	}
}

func (l *link) receive(b []byte) (int, error) {
	if l.cipher != nil {
		return l.cipher.open(b)
	}
	return l.socket.receive(b)
}

// ending turns the error of a read, if any, into a cause of loss.
func ending(err error) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF):
		return errEnded
	}
	return fmt.Errorf("its connection failed: %w", err)
}

// retire ends a link and reports its peer. The caller holds the poller's lock.
func (e *endpoint) retire(l *link, cause error) {
	l.peer.markLost(cause)
	l.sever()
	l.in.release()
	e.poller.remove(l)
	e.running.Go(l.free)
	e.poller.receiver.Lost(l.peer.rank, l.peer.loss())
}
