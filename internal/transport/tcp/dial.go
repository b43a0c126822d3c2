package tcp

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/onesided/onesided/internal/sys"
	"github.com/onesided/onesided/internal/sys/sockets"
	"github.com/onesided/onesided/internal/transport"
	"github.com/onesided/onesided/internal/transport/auth"
	"github.com/onesided/onesided/rma"
)

const (
	// headStart is how long one address is tried alone.
	headStart = 25 * time.Millisecond
	// An attempt that fails is repeated, after pauses that double from this one to retryPeriod.
	firstPause = time.Millisecond

	ifaceHint = "RMA_IFACE chooses the interface or subnet"
)

// probing is on until a connection becomes a link's. A reset that reaches only one end would leave the other
// waiting in the handshake, as for a busy peer. A probe shows the difference, since the kernel answers it.
var probing = net.KeepAliveConfig{Enable: true, Idle: time.Second, Interval: time.Second, Count: 127}

var errNoAddress = errors.New("it has no TCP address")

// retryPeriod is the longest that a path which works again goes untried.
func (e *endpoint) retryPeriod() time.Duration {
	return min(max(cmp.Or(e.cfg.Timeout, time.Hour)/40, 10*time.Millisecond), time.Second)
}

func (e *endpoint) Watch(rank int) {
	p := &e.peers[rank]
	if p.dialed.Load() || rank == e.cfg.Rank || p.dialed.Swap(true) {
		return
	}
	p.heard.Store(true)
	e.mu.Lock()
	defer e.mu.Unlock()
	if o, _ := p.state(); !e.closed.Load() && o != nil && p.linked.Err() == nil {
		e.connecting.Go(func() { e.dial(p, o) })
	}
}

// dial returns once the outage is over.
func (e *endpoint) dial(p *peer, o *outage) {
	cause := errNoAddress
	if p.reachable() {
		cause = e.race(p, o)
	}
	for o.Err() == nil {
		p.mu.Lock()
		negotiating := o.negotiating > 0 // a connection that the peer made may hold its last messages
		p.mu.Unlock()
		if !negotiating && o.Err() == nil {
			e.Evict(p.rank, cause)
		}
		pause(o, firstPause)
	}
}

// race tries the peer's addresses until the outage is over or all have failed for good, and returns
// the failures. Hosts of one cluster list their interfaces alike, so it begins with the place that
// last worked. Once one of the peer's has worked, it tries no other.
func (e *endpoint) race(p *peer, o *outage) error {
	first, count := int(e.lastRoute.Load()), len(p.address.listeners)
	if known := int(p.route.Load()); known > 0 {
		first, count = known-1, 1
	}
	results := make(chan error, count)
	var failures failures
	for started := 0; len(failures) < count; {
		var next <-chan time.Time
		if started < count {
			route := (first + started) % len(p.address.listeners)
			go func() { results <- e.try(p, o, route) }()
			started++
			next = time.After(headStart)
		}
		select {
		case err := <-results:
			failures = append(failures, err)
		case <-next:
		}
	}
	switch {
	case !errors.Is(failures, sys.ErrRefused) && !errors.Is(failures, auth.ErrSecret):
		return fmt.Errorf("cannot connect: %w; %s", failures, ifaceHint)
	case p.link.Load() != nil:
		return fmt.Errorf("%w: %w", transport.ErrEnded, failures)
	}
	return fmt.Errorf("%w, or cannot be reached: %w; %s", transport.ErrEnded, failures, ifaceHint)
}

// try dials one address until the outage is over, or the answer is final: the peer's kernel says that
// nobody listens there, or a stranger does.
func (e *endpoint) try(p *peer, o *outage, route int) error {
	address := p.address.listeners[route]
	for wait := firstPause; ; wait = min(2*wait, e.retryPeriod()) {
		conn, err := e.connect(o, address)
		if err == nil {
			p.lastErr.Store(nil)
			err = e.prove(p, o, conn, route)
		}
		if op, ok := errors.AsType[*net.OpError](err); ok {
			err = op.Err
		}
		if err == nil {
			return nil
		}
		p.lastErr.Store(&err)
		isFinal := slices.ContainsFunc([]error{auth.ErrSecret, auth.ErrWrongRank, rma.ErrMismatch},
			func(final error) bool { return errors.Is(err, final) }) || errors.Is(err, sys.ErrRefused) && e.isEnd(p)
		// Before any connection has worked, an address to which there is no route is a mistake.
		if isFinal || errors.Is(err, sys.ErrNoRoute) && e.counts.connections.Load() == 0 || !pause(o, wait) {
			return fmt.Errorf("%v: %w", address, err)
		}
	}
}

// isEnd reports whether a refused dial shows that the peer has ended. A firewall refuses too, but it
// leaves open connections unanswered, where the peer's kernel would have closed them.
func (e *endpoint) isEnd(p *peer) bool {
	if p.link.Load() != nil {
		return !p.unanswered.Load()
	}
	return int64(sys.Now()) > e.doubt.Load()
}

// connect has the kernel connect. The kernel sends its SYN again at doubling intervals, so a second
// attempt beside the first starts afresh every retryPeriod.
func (e *endpoint) connect(ctx context.Context, address netip.AddrPort) (conn net.Conn, err error) {
	ctx, cancel := context.WithCancel(ctx)
	var decided sync.Once
	attempt := func(limit time.Duration) {
		c, failure := (&net.Dialer{KeepAliveConfig: probing, Control: sockets.Tune, Timeout: limit}).DialContext(ctx, "tcp", address.String())
		if limit == 0 || failure == nil || errors.Is(failure, sys.ErrRefused) {
			decided.Do(func() { conn, err, c = c, failure, nil; cancel() })
		}
		if c != nil {
			c.Close()
		}
	}
	var fresh sync.WaitGroup
	defer fresh.Wait()
	defer cancel()
	fresh.Go(func() {
		for period, next := e.retryPeriod(), time.Now(); pause(ctx, period-time.Since(next)); attempt(period) {
			next = time.Now()
		}
	})
	attempt(0)
	return conn, err
}

// prove shakes hands on a new connection, and offers it to the link.
func (e *endpoint) prove(p *peer, o *outage, conn net.Conn, route int) error {
	p.accepted.Add(1)
	defer p.accepted.Add(-1)
	stop := context.AfterFunc(o, func() { conn.Close() })
	proven, err := auth.Client(&stream{Conn: conn}, e.identity(&p.address), p.rank)
	if stop(); err != nil {
		conn.Close()
		return err
	}
	e.lastRoute.Store(int32(route))
	p.route.Store(int32(route + 1))
	return e.negotiate(p, proven.Conn)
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
