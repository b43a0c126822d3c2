package tcp

import (
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/onesided/onesided/internal/sys/sockets"
	"github.com/onesided/onesided/internal/transport"
	"github.com/onesided/onesided/rma"
)

// inlineSize is the largest frame that is copied together rather than gathered by the kernel.
const inlineSize = 512

// link is the stream of frames to and from one peer. It outlasts a connection that breaks.
type link struct {
	peer    *peer
	settled atomic.Bool   // the peer has been heard on this connection, so it will read all that its kernel takes
	severed atomic.Bool   // nothing more is sent
	freed   chan struct{} // closed once there is no socket, and never will be

	// The connection changes only under all of mu, the send lock and the poller's lock. Other uses only
	// read-lock mu, so that a goroutine that is preempted in one does not hold up disconnectIfMute.
	mu     sync.RWMutex
	socket sockets.Socket
	cipher *cipher // nil without TLS

	// sendLock is empty while a frame is being written, and during an outage. A channel serves its
	// waiters in order, where a sync.Mutex would let a bulk sender go first again and again.
	sendLock chan struct{}
	inline   [inlineSize]byte
	gather   sockets.Gather
	log      replayLog

	// These are guarded by the poller's lock.
	in       decoder
	received uint64 // the bytes of the stream
	polled   bool
}

// newLink returns a link whose send lock the caller holds.
func newLink(e *endpoint, p *peer) *link {
	return &link{
		peer: p, socket: sockets.None, freed: make(chan struct{}), sendLock: make(chan struct{}, 1),
		in: decoder{from: p.rank, buffers: &e.buffers, counts: &e.counts},
	}
}

func (l *link) lock(mode transport.Mode) bool { return transport.Await(l.sendLock, mode) }
func (l *link) unlock()                       { l.sendLock <- struct{}{} }

// disconnect ends both directions of the connection. A blocked writer wakes, and the reader gets what
// had arrived and then the end of the stream.
func (l *link) disconnect() {
	l.mu.RLock()
	defer l.mu.RUnlock()
	l.socket.Disconnect()
}

// sever is disconnect for good.
func (l *link) sever() {
	l.severed.Store(true)
	l.disconnect()
}

// ask asks the current socket.
func ask[T int | bool](l *link, question func(sockets.Socket) T) T {
	l.mu.RLock()
	defer l.mu.RUnlock()
	return question(l.socket)
}

func (l *link) retransmitting() bool { return ask(l, sockets.Socket.Retransmitting) }

// disconnectIfMute is disconnect, if the kernel has had nothing to send for so long. It does not wait.
func (l *link) disconnectIfMute(limit time.Duration) {
	if !l.mu.TryRLock() {
		return
	}
	defer l.mu.RUnlock()
	if l.socket.Mute(limit) {
		l.socket.Disconnect()
	}
}

// closeSocket takes the send lock, and closes a socket that the poller has let go of.
func (l *link) closeSocket(discard bool) {
	l.lock(transport.Wait)
	l.mu.Lock()
	defer l.mu.Unlock()
	l.socket.Close(discard) // that spares the peer the wait for the end of the stream
	l.socket = sockets.None
}

// free ends a link that has no socket. The caller holds the send lock.
func (l *link) free() {
	l.severed.Store(true)
	l.log = replayLog{}
	l.unlock()
	close(l.freed)
}

// broken acts on the end of a link's connection. The caller holds the poller's lock.
func (e *endpoint) broken(l *link, err error) {
	p := l.peer
	e.poller.remove(l)
	l.disconnect()
	p.mu.Lock()
	if p.cause == nil && (errors.As(err, new(final)) || e.closed.Load()) {
		p.cause = err
	}
	cause := p.cause
	if cause == nil {
		p.outage = e.newOutage()
	}
	o := p.outage
	p.mu.Unlock()
	if cause == nil {
		e.running.Go(func() { e.reconnect(l, o) })
		return
	}
	l.severed.Store(true)
	l.in.release()
	e.running.Go(func() { l.closeSocket(false); l.free() })
	e.poller.receiver.Lost(p.rank, cause)
}

// final is the end of a stream that no new connection can mend.
type final struct{ error }

func (f final) Unwrap() error { return f.error }

// reconnect holds the send lock through an outage. Whoever installs a connection takes it over.
func (e *endpoint) reconnect(l *link, o *outage) {
	p := l.peer
	l.closeSocket(true)
	close(o.drained)
	e.dial(p, o)
	p.mu.Lock()
	mended := p.outage != o
	if !mended && p.cause == nil {
		p.cause = rma.ErrClosed
	}
	p.mu.Unlock()
	if !mended {
		l.free()
		e.report(p)
	}
}

// hangUp ends the stream behind what was accepted, and returns once the link is freed. Closing a
// socket to which the peer still writes resets it, and that would discard what is not yet sent.
func (e *endpoint) hangUp(l *link, orderly bool) {
	l.lock(transport.Wait)
	if orderly && !l.severed.Load() {
		e.transmit(l, l.control(goodbyeFrame), nil, transport.Wait)
		l.lock(transport.Wait)
	}
	l.severed.Store(true)
	l.socket.CloseWrite()
	l.unlock()
	// No event says that everything is acknowledged. Mostly the peer closes first.
	for wait := time.Millisecond; !ask(l, sockets.Socket.Delivered); wait = min(2*wait, 50*time.Millisecond) {
		select {
		case <-l.freed:
			return
		case <-time.After(wait):
		}
	}
	l.sever()
	<-l.freed
}
