package tcp

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"strings"
	"time"

	"github.com/onesided/onesided/internal/transport/auth"
	"github.com/onesided/onesided/rma"
)

const (
	// headStart is how long one address is tried alone.
	headStart = 25 * time.Millisecond
	// A listener that hangs up is tried again, after pauses that double between these two.
	firstPause, lastPause = 2 * time.Millisecond, 5 * time.Second

	ifaceHint = "RMA_IFACE chooses the interface or subnet"
)

var errNoAddress = errors.New("it has no TCP address")

func (e *endpoint) Watch(rank int) {
	p := &e.peers[rank]
	if p.dialed.Load() || rank == e.cfg.Rank || p.dialed.Swap(true) {
		return
	}
	p.heard.Store(true)
	e.mu.Lock()
	defer e.mu.Unlock()
	if !e.closed.Load() && p.settled.Err() == nil {
		e.connecting.Go(func() { e.dial(p) })
	}
}

// dial returns once the peer is settled.
func (e *endpoint) dial(p *peer) {
	if !p.reachable() {
		e.Evict(p.rank, errNoAddress)
		return
	}
	cause := e.race(p)
	// A connection that the peer made may hold its last messages.
	for !e.giveUp(p, cause) {
		pause(p.settled, firstPause)
	}
}

// giveUp loses the peer unless it is settled. It reports false if it is too early to say.
func (e *endpoint) giveUp(p *peer, cause error) bool {
	p.mu.Lock()
	settled := p.settled.Err() != nil || p.cause != nil || p.link.Load() != nil
	lose := !settled && p.negotiating == 0
	if lose {
		p.cause = cause
	}
	p.mu.Unlock()
	if lose {
		e.abandon(p)
	}
	return settled || lose
}

// race tries the peer's addresses until it is settled or all have failed, and returns the failures.
// Hosts of one cluster list their interfaces alike, so it begins with the place that last worked.
func (e *endpoint) race(p *peer) error {
	addresses := p.address.listeners
	results := make(chan error, len(addresses))
	first := int(e.lastRoute.Load())
	var failures failures
	for started := 0; len(failures) < len(addresses); {
		var next <-chan time.Time
		if started < len(addresses) {
			route := (first + started) % len(addresses)
			go func() { results <- e.try(p, route) }()
			started++
			next = time.After(headStart)
		}
		select {
		case err := <-results:
			failures = append(failures, err)
		case <-next:
		}
	}
	return fmt.Errorf("cannot connect: %w; %s", failures, ifaceHint)
}

// try dials one address until the peer is settled, or the answer is final.
func (e *endpoint) try(p *peer, route int) error {
	address := p.address.listeners[route]
	for wait := firstPause; ; wait *= 2 {
		again, err := e.attempt(p, address)
		if err == nil {
			e.lastRoute.Store(int32(route))
			return nil
		}
		if !again || wait > lastPause || !pause(p.settled, wait) {
			return fmt.Errorf("%v: %w", address, err)
		}
	}
}

func (e *endpoint) attempt(p *peer, address netip.AddrPort) (again bool, err error) {
	dialer := net.Dialer{KeepAlive: -1, Control: tune}
	conn, err := dialer.DialContext(p.settled, "tcp", address.String())
	if err != nil {
		if op, ok := errors.AsType[*net.OpError](err); ok {
			err = op.Err
		}
		return false, err
	}
	stop := context.AfterFunc(p.settled, func() { conn.Close() })
	proven, err := auth.Client(&stream{Conn: conn}, e.identity(&p.address), p.rank)
	stop()
	if err != nil {
		conn.Close()
		return !errors.Is(err, auth.ErrSecret) && !errors.Is(err, auth.ErrWrongRank) && !errors.Is(err, rma.ErrMismatch), err
	}
	err = e.negotiate(p, proven.Conn)
	return !errors.Is(err, errRefused), err
}

// pause sleeps, and reports whether ctx lasted.
func pause(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}

// failures is an error for each address, on one line.
type failures []error

func (f failures) Unwrap() []error { return f }

func (f failures) Error() string {
	texts := make([]string, len(f))
	for i, err := range f {
		texts[i] = fmt.Sprint(err)
	}
	return strings.Join(texts, ", ")
}
