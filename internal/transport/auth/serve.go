package auth

import (
	"errors"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/onesided/onesided/rma"
)

const (
	// maxPending bounds the handshakes in progress, and so the memory and descriptors of strangers.
	maxPending = 128
	// A connection is dropped if its hello, or the rest of its handshake, takes longer than this.
	helloTimeout, proofTimeout = 2 * time.Second, 20 * time.Second
	// While others wait for a place, it is dropped once it is this old, without or with a hello.
	helloGrace, proofGrace = 50 * time.Millisecond, 2 * time.Second
	// acceptPause follows a failed Accept, as when the process is out of descriptors.
	acceptPause = 10 * time.Millisecond
)

// Serve runs the handshake on every connection of l, until l is closed. It passes each proven one,
// with no deadline set, to admit, which then owns it. If a rank of the job disagrees with this one,
// mismatch gets the error, unless it is nil. Strangers are dropped without a word.
//
// Both functions run on the connection's own goroutine, and Serve returns only after they have.
func Serve(l net.Listener, cfg Config, admit func(*Conn), mismatch func(error)) {
	var handlers sync.WaitGroup
	defer handlers.Wait()
	room := backlog{vacancy: make(chan struct{}, 1)}
	defer room.dismiss()
	for {
		conn, err := l.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if err != nil {
			time.Sleep(acceptPause)
			continue
		}
		g := room.enter(conn)
		handlers.Go(func() {
			proven, err := room.examine(g, &cfg)
			if stayed := room.leave(g); stayed && err == nil {
				admit(proven)
				return
			}
			conn.Close()
			if mismatch != nil && errors.Is(err, rma.ErrMismatch) {
				mismatch(err)
			}
		})
	}
}

// backlog holds the connections that have not finished their handshake.
type backlog struct {
	mu      sync.Mutex
	pending []*candidate
	vacancy chan struct{}
}

type candidate struct {
	conn  net.Conn
	safe  time.Time // it keeps its place until then
	hello *greeting // nil until a hello with a good MAC has come
}

// enter finds conn a place, in a full backlog that of the candidate whose grace ends first.
func (l *backlog) enter(conn net.Conn) *candidate {
	l.mu.Lock()
	defer l.mu.Unlock()
	for len(l.pending) >= maxPending {
		first := slices.MinFunc(l.pending, func(a, b *candidate) int { return a.safe.Compare(b.safe) })
		wait := time.Until(first.safe)
		if wait <= 0 {
			l.remove(first)
			first.conn.Close()
			break
		}
		l.mu.Unlock()
		select {
		case <-l.vacancy:
		case <-time.After(wait):
		}
		l.mu.Lock()
	}
	g := &candidate{conn: conn, safe: time.Now().Add(helloGrace)}
	l.pending = append(l.pending, g)
	return g
}

func (l *backlog) examine(g *candidate, cfg *Config) (*Conn, error) {
	if err := g.conn.SetDeadline(time.Now().Add(helloTimeout)); err != nil {
		return nil, err
	}
	h := newHandshake(g.conn, cfg, cfg.Rank)
	if err := h.readHello(); err != nil {
		return nil, err
	}
	if !l.promote(g, &h.theirs) {
		return nil, ErrSecret
	}
	if err := g.conn.SetDeadline(time.Now().Add(proofTimeout)); err != nil {
		return nil, err
	}
	proven, err := h.challenge()
	if err != nil {
		return nil, err
	}
	return proven, g.conn.SetDeadline(time.Time{})
}

// promote gives g the longer grace. It refuses a hello that another candidate has shown, so that
// copies of a recorded one cannot fill the backlog.
func (l *backlog) promote(g *candidate, hello *greeting) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if slices.ContainsFunc(l.pending, func(o *candidate) bool { return o.hello != nil && *o.hello == *hello }) {
		return false
	}
	g.hello, g.safe = hello, time.Now().Add(proofGrace)
	return true
}

// leave frees g's place, and reports whether it still had one.
func (l *backlog) leave(g *candidate) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	select {
	case l.vacancy <- struct{}{}:
	default:
	}
	return l.remove(g)
}

func (l *backlog) remove(g *candidate) bool {
	i := slices.Index(l.pending, g)
	if i >= 0 {
		l.pending = slices.Delete(l.pending, i, i+1)
	}
	return i >= 0
}

func (l *backlog) dismiss() {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, g := range l.pending {
		g.conn.Close()
	}
	l.pending = nil
}
