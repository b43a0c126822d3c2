package tcp

import (
	"crypto/tls"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/onesided/onesided/internal/transport"
)

// inlineSize is the largest frame that is copied together rather than gathered by the kernel.
const inlineSize = 512

// link is the connection to one peer.
type link struct {
	peer    *peer
	socket  socket
	cipher  *cipher       // nil without TLS
	severed atomic.Bool   // nothing more is sent
	freed   chan struct{} // closed after the socket
	// mu keeps the socket open for those who hold neither the send lock nor the poller's lock.
	mu sync.Mutex

	// sendLock is full while a frame is being written. A channel serves its waiters in order, where a
	// sync.Mutex would let a bulk sender go first again and again.
	sendLock chan struct{}
	inline   [inlineSize]byte
	gather   gather

	in decoder // guarded by the poller's lock
}

func newLink(e *endpoint, p *peer, conn net.Conn) (*link, error) {
	s := streamOf(conn)
	fd, err := detach(s.Conn)
	if err != nil {
		return nil, err
	}
	l := &link{peer: p, socket: fd, freed: make(chan struct{}), sendLock: make(chan struct{}, 1)}
	l.in = decoder{from: p.rank, buffers: &e.buffers, counts: &e.counts}
	if encrypted, ok := conn.(*tls.Conn); ok {
		l.cipher = &cipher{conn: encrypted, socket: fd}
		s.cipher = l.cipher
	}
	return l, nil
}

// sever ends both directions. A blocked writer wakes, and the reader gets what had arrived and
// then the end of the stream.
func (l *link) sever() {
	l.severed.Store(true)
	l.mu.Lock()
	defer l.mu.Unlock()
	l.socket.shutdown(unix.SHUT_RDWR)
}

// queued returns the bytes in one of the socket's queues, unix.SIOCINQ or unix.SIOCOUTQ.
func (l *link) queued(queue uint) int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.socket.queued(queue)
}

// free closes the socket of a severed link that the poller has let go of.
func (l *link) free() {
	l.sendLock <- struct{}{}
	l.mu.Lock()
	l.socket.close()
	l.socket = noSocket
	l.mu.Unlock()
	<-l.sendLock
	close(l.freed)
}

// hangUp ends the stream behind what was accepted, and returns once the link is freed. Closing a
// socket to which the peer still writes resets it, and that would discard what is not yet sent.
func (e *endpoint) hangUp(l *link, orderly bool) {
	l.sendLock <- struct{}{}
	if orderly && !l.severed.Load() {
		e.transmit(l, l.control(goodbyeFrame), nil, transport.Wait)
		l.sendLock <- struct{}{}
	}
	l.severed.Store(true)
	l.socket.shutdown(unix.SHUT_WR)
	<-l.sendLock
	// No event says that everything is acknowledged. Mostly the peer closes first.
	for wait := time.Millisecond; l.queued(unix.SIOCOUTQ) > 0; wait = min(2*wait, 50*time.Millisecond) {
		select {
		case <-l.freed:
			return
		case <-time.After(wait):
		}
	}
	l.sever()
	<-l.freed
}
