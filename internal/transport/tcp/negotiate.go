package tcp

import (
	"context"
	"errors"
	"io"
	"net"

	"github.com/onesided/onesided/internal/transport/auth"
)

// Two ranks may have several proven connections: both may dial, and at several addresses. On each,
// the higher rank says that it is willing. The lower answers the first such offer, and closes the
// rest. No message is sent before that, so none is reordered or lost. A rank that has given the
// other up refuses instead.
const (
	willing byte = 'y'
	refusal byte = 'n'
)

var (
	errRefused = errors.New("it has given this rank up")
	errSpare   = errors.New("another connection is in use")
)

// admit takes a connection that a peer made.
func (e *endpoint) admit(conn *auth.Conn) {
	p := &e.peers[conn.Rank]
	if !p.reachable() {
		refuse(conn)
		streamOf(conn.Conn).Close()
		return
	}
	// A failure is the dialer's to handle: it tries again or gives up.
	_ = e.negotiate(p, conn.Conn)
}

func refuse(conn net.Conn) {
	// A dialer that misses this finds the connection closed, and asks again.
	_, _ = conn.Write([]byte{refusal})
}

// negotiate makes conn the peer's link if both ends agree, and closes it otherwise.
func (e *endpoint) negotiate(p *peer, conn net.Conn) error {
	socket := streamOf(conn).Conn
	defer socket.Close()

	p.mu.Lock()
	lost := p.cause != nil
	p.negotiating++
	p.mu.Unlock()
	defer func() {
		p.mu.Lock()
		p.negotiating--
		p.mu.Unlock()
	}()
	if lost {
		refuse(conn)
		return errRefused
	}

	defer context.AfterFunc(p.settled, func() { socket.Close() })()
	higher := e.cfg.Rank > p.rank
	if higher {
		if _, err := conn.Write([]byte{willing}); err != nil {
			return err
		}
	}
	var word [1]byte
	if _, err := io.ReadFull(conn, word[:]); err != nil {
		return err
	}
	if word[0] != willing {
		e.Evict(p.rank, errRefused)
		return errRefused
	}
	var err error
	if !higher {
		if !p.choose() {
			return errSpare
		}
		_, err = conn.Write([]byte{willing})
	}
	if err == nil {
		err = e.install(p, conn)
	}
	if err != nil {
		e.Evict(p.rank, err)
	}
	return err
}

// choose reports true to its first caller.
func (p *peer) choose() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	first := !p.chosen
	p.chosen = true
	return first
}

// install takes conn's socket from the netpoller and makes it the peer's link.
func (e *endpoint) install(p *peer, conn net.Conn) error {
	l, err := newLink(e, p, conn)
	if err != nil {
		return err
	}
	p.mu.Lock()
	wanted := p.cause == nil && p.link.CompareAndSwap(nil, l)
	p.mu.Unlock()
	if !wanted {
		l.socket.close()
		return errSpare
	}
	e.counts.connections.Add(1)
	p.heard.Store(true)
	p.settle()
	e.enroll(l)
	return nil
}
