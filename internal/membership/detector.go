package membership

import (
	"errors"
	"fmt"
	"time"

	"github.com/onesided/onesided/internal/sys"
	"github.com/onesided/onesided/internal/transport"
)

// The failure detector. T is the timeout.
//
//   - A peer that was heard within T/4 is in touch.
//   - After T/2 of one peer's silence, this rank watches all, to learn whether it has a quorum.
//   - After T it accuses that peer, if it has had a quorum for T/8. Links come back one by one when a
//     partition heals, so a quorum of a moment says nothing about the last of them.
//   - If it still has no quorum after another T/4, it is isolated.
type detector struct {
	timeout time.Duration

	lastTick    time.Duration
	clock       time.Duration // leaves out the times when this rank did not run
	absentUntil time.Duration
	busyUntil   time.Duration // by clock, as are the rest
	quorumSince time.Duration
	suspectAt   time.Duration // when a peer was last found out of touch; 0 if none was
	quorate     bool
	watchesAll  bool
}

// evidence is what the detector knows of one peer.
type evidence struct {
	inTouch       bool
	wasConnected  bool
	acceptedUntil time.Duration // it counts as Accepted until then, as a slow listener may drop a dialer
	excused       time.Duration // the part of its silence that it spent under a debugger
	isolatedAt    time.Duration
}

// A Sample is a transport's view of a peer at one tick.
type Sample struct {
	Contact transport.Contact
	Silence time.Duration
	Process sys.ProcessState // known only on this host
}

var (
	errIsolated = errors.New("it has lost touch with the job")
	errNoQuorum = fmt.Errorf("%w, and so were most ranks (%w)", transport.ErrSilent, transport.ErrIsolated)
	errShortage = fmt.Errorf("this rank could not connect to it for RMA_TIMEOUT (%w)", transport.ErrIsolated)
)

// Tick moves time on. busy says that this process has far more goroutines to run than processors.
func (r *Rules) Tick(now time.Duration, busy bool) {
	if r.wasAbsent(now) && now >= r.absentUntil {
		r.absentUntil = now + r.timeout/2
	}
	r.clock += min(now-r.lastTick, r.timeout/8)
	if r.lastTick = now; busy {
		r.busyUntil = r.clock + r.timeout/4
	}
	quorate := isQuorum(len(r.peers),
		func(rank int) bool { return !r.peers[rank].lost },
		func(rank int) bool { return rank == r.me || r.peers[rank].inTouch && !r.peers[rank].isolated })
	if quorate && !r.quorate {
		r.quorumSince = r.clock
	}
	r.quorate = quorate
}

// wasAbsent reports whether this rank has just been stopped for so long that it may have been evicted.
func (r *Rules) wasAbsent(now time.Duration) bool {
	return r.timeout > 0 && r.lastTick > 0 && now-r.lastTick > r.timeout*3/4 || now < r.absentUntil
}

// InDoubt reports whether the others may have given this rank up.
func (r *Rules) InDoubt(now time.Duration) bool {
	return r.isolated || r.wasAbsent(now) || !r.quorate && r.suspectAt != 0 && r.clock-r.suspectAt < r.timeout/4
}

func (r *Rules) watchAll() {
	if r.watchesAll {
		return
	}
	r.watchesAll = true
	for rank := range r.peers {
		r.do.Watch(rank)
	}
}

// Judge returns the cause to evict a watched peer with, or nil.
func (r *Rules) Judge(rank int, s Sample) error {
	p := &r.peers[rank]
	if p.lost || p.evicted {
		p.inTouch = false
		return nil
	}
	cause := r.judge(rank, s)
	if cause == nil {
		return nil
	}
	if errors.Is(cause, transport.ErrIsolated) {
		r.isolate()
	}
	p.evicted = true
	return r.qualify(rank, cause)
}

func (r *Rules) judge(rank int, s Sample) error {
	p, t := &r.peers[rank], r.timeout
	if s.Process == sys.Traced || s.Silence < p.excused {
		p.excused = s.Silence
	}
	if p.wasConnected = p.wasConnected || s.Contact == transport.Connected; s.Contact == transport.Accepted {
		p.acceptedUntil = r.clock + t/4
	} else if s.Contact == transport.Dialing && r.clock < p.acceptedUntil {
		s.Contact = transport.Accepted
	}
	silence, limit := s.Silence-p.excused, r.patience(rank, s)
	p.inTouch = s.Contact == transport.Accepted || s.Contact == transport.Connected && silence < t/4
	if silence >= t/2 && silence >= limit-t/2 && s.Contact != transport.Shortage {
		r.suspectAt = r.clock
		r.watchAll()
	}
	hasQuorum := r.quorate && r.clock-r.quorumSince >= t/8
	switch age := r.clock - p.isolatedAt; {
	case !p.isolated || r.isolated:
	case hasQuorum && age >= t/2: // it has had time to report its error
		return errIsolated
	case !r.quorate && age >= t*3/4:
		r.isolate()
	}
	switch {
	case r.isolated && p.near && s.Contact == transport.Accepted && silence >= t: // it may be short of descriptors too
		return errShortage
	case silence < limit:
	case s.Contact == transport.Shortage:
		return errShortage
	case p.near || r.isolated:
		return transport.ErrSilent
	case hasQuorum && (rank > r.me || silence >= limit+t/8): // if only their link is broken, one end is first
		return transport.ErrSilent
	case !r.quorate && silence >= limit+t/4:
		return errNoQuorum
	}
	return nil
}

// patience returns how long a peer may be silent. Heartbeats leave on time however busy a rank is, but
// each step of a handshake waits behind all goroutines that can run. Meanwhile a stopped peer is found by
// the rank before it, which has been connected since start-up.
func (r *Rules) patience(rank int, s Sample) time.Duration {
	const slowHandshake, slowAfterALoss = 16, 4
	switch {
	case s.Contact == transport.Connected || s.Contact == transport.Shortage || s.Process == sys.Stopped:
		return r.timeout
	case r.clock < r.busyUntil:
		return slowHandshake * r.timeout
	case s.Contact == transport.Dialing:
		return r.timeout
	case s.Process == sys.Unknown && !r.peers[rank].wasConnected && rank == r.next():
		return slowAfterALoss * r.timeout
	}
	return slowHandshake * r.timeout
}
