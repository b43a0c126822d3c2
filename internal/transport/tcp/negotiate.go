package tcp

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"net"
	"sync"
	"time"

	"github.com/onesided/onesided/internal/sys/sockets"
	"github.com/onesided/onesided/internal/transport/auth"
)

// Two ranks may have several proven connections: both may dial, and at several addresses. Each has
// this exchange, before which no frame is sent on it, so that none is reordered or lost.
//
//  1. Both say hello: the serial number of the last connection that they have lost. A rank that still
//     uses that one drops it. A rank that has given the other up refuses instead.
//  2. Once its old connection is drained, the higher rank offers this one, and says how much of the
//     stream it has received.
//  3. The lower rank accepts the first such offer in the same way, and closes the rest.
//
// Then both send again what the other lacks.
type statement struct {
	Refusal  frameKind // 0 if there is none
	Serial   uint32
	Received uint64
}

var errSpare = errors.New("another connection is in use")

func say(conn net.Conn, s statement) error { return binary.Write(conn, binary.LittleEndian, s) }

func hear(conn net.Conn) (s statement, err error) {
	err = binary.Read(conn, binary.LittleEndian, &s)
	return s, err
}

// admit takes a connection that a peer made.
func (e *endpoint) admit(conn *auth.Conn) {
	// A failure is the dialer's to handle: it tries again or gives up.
	_ = e.negotiate(&e.peers[conn.Rank], conn.Conn)
}

// hello is step 1. It returns the outage that conn may end.
func (e *endpoint) hello(p *peer, conn net.Conn) (*outage, error) {
	var mine statement
	p.mu.Lock()
	if p.cause != nil || !p.reachable() {
		mine.Refusal = refusalOf(p.cause)
	} else if mine.Serial = p.serial; p.outage == nil {
		mine.Serial--
	}
	p.mu.Unlock()
	if err := say(conn, mine); err != nil {
		return nil, err
	}
	theirs, err := hear(conn)
	switch {
	case err != nil || mine.Refusal != 0:
		return nil, cmp.Or(err, errSpare)
	case theirs.Refusal != 0:
		e.Evict(p.rank, cmp.Or(endings[theirs.Refusal], errFrame))
		return nil, errSpare
	}
	for ; e.life.Err() == nil; time.Sleep(firstPause) {
		p.mu.Lock()
		o, useless := p.outage, p.cause != nil || max(mine.Serial, theirs.Serial) < p.serial
		if o == nil && !useless {
			p.link.Load().disconnect()
		}
		if p.mu.Unlock(); useless {
			break
		} else if o != nil {
			return o, nil
		}
	}
	return nil, errSpare
}

// negotiate makes conn the connection of the peer's link if both ends agree, and closes it otherwise.
func (e *endpoint) negotiate(p *peer, conn net.Conn) error {
	socket := streamOf(conn).Conn
	var settled sync.Once
	settle := func(owned bool) {
		settled.Do(func() {
			if !owned {
				socket.Close()
			}
		})
	}
	drop := func() { settle(false) }
	defer drop()
	defer context.AfterFunc(e.life, drop)()
	defer p.countNegotiation()()
	o, err := e.hello(p, conn)
	if err != nil {
		return err
	}
	defer context.AfterFunc(o, drop)()
	higher := e.cfg.Rank > p.rank
	keys, err := newCipher(conn, higher)
	if err != nil {
		return err
	}
	fd, err := sockets.Detach(socket) // before this rank commits itself, as it may be short of descriptors
	if err != nil {
		return err
	}
	<-o.drained
	var mine statement
	e.poller.mu.Lock()
	if l := p.link.Load(); l != nil {
		mine.Received = l.received
	}
	e.poller.mu.Unlock()
	if higher {
		streamOf(conn).exact = keys != nil
		err = say(conn, mine)
	}
	var theirs statement
	if err == nil {
		theirs, err = hear(conn)
	}
	if err == nil && !higher {
		if theirs.Serial = p.choose(o); theirs.Serial == 0 {
			err = errSpare
		} else {
			mine.Serial = theirs.Serial
			_ = say(conn, mine) // if it fails, the link's reader finds the connection broken
		}
	}
	if err != nil || !e.install(p, o, settle, fd, keys, theirs) {
		fd.Close(false)
		return cmp.Or(err, errSpare)
	}
	return nil
}

// countNegotiation counts one for the current outage, until the result is called.
func (p *peer) countNegotiation() (end func()) {
	o, _ := p.state()
	add := func(delta int) {
		p.mu.Lock()
		defer p.mu.Unlock()
		if o != nil {
			o.negotiating += delta
		}
	}
	add(1)
	return func() { add(-1) }
}

// choose returns the serial number of the next connection to its first caller, and 0 to others.
func (p *peer) choose(o *outage) uint32 {
	p.mu.Lock()
	defer p.mu.Unlock()
	if o.chosen {
		return 0
	}
	o.chosen = true
	return p.serial + 1
}

var errUnmendable = errors.New("its connection broke, and took with it what cannot be sent again")

// install makes fd the connection of the peer's link. settle closes the net.Conn that it came from, unless fd owns that.
func (e *endpoint) install(p *peer, o *outage, settle func(owned bool), fd sockets.Socket, keys *cipher, theirs statement) bool {
	e.poller.mu.Lock()
	defer e.poller.mu.Unlock()
	p.mu.Lock()
	if p.outage != o || p.cause != nil || o.Err() != nil {
		p.mu.Unlock()
		return false
	}
	l := p.link.Load()
	if l == nil {
		l = newLink(e, p)
	}
	// These two come before the new socket. Else Sense could report a connected peer that has been silent
	// for the whole outage.
	l.settled.Store(false)
	p.heard.Store(true)
	l.mu.Lock()
	l.socket, l.cipher = fd, keys
	l.mu.Unlock()
	p.link.Store(l)
	p.outage, p.serial = nil, theirs.Serial
	missing := l.log.sent - theirs.Received
	if missing > uint64(len(l.log.tail)) {
		p.cause, missing = errUnmendable, 0
		l.sever()
	}
	p.mu.Unlock()
	settle(fd.Start())
	e.counts.connections.Add(1)
	p.unanswered.Store(false)
	p.lastErr.Store(nil)
	o.end()
	p.markDone()

	again := last(l.log.tail, int(missing))
	l.log = replayLog{sent: l.log.sent - missing}
	if len(again) == 0 {
		again = l.control(heartbeatFrame)
	}
	e.transmit(l, nil, again, 0)
	if err := e.poller.add(l); err != nil {
		e.broken(l, err)
	}
	return true
}
