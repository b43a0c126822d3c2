package tcp

import (
	"golang.org/x/sys/unix"

	"github.com/onesided/onesided/internal/sys/debug"
	"github.com/onesided/onesided/internal/transport"
)

func (e *endpoint) Send(rank int, h transport.Header, payload []byte, mode transport.Mode) bool {
	debug.Assert(len(payload) <= maxPayload, e.cfg.Rank, "a payload fits in a frame")
	wait := mode&transport.Wait != 0
	l := e.peers[rank].link.Load()
	if l == nil {
		if l = e.connect(rank, wait); l == nil {
			return false
		}
	}
	if wait {
		l.sendLock <- struct{}{}
	} else if !l.tryLock() {
		return false
	}
	if l.severed.Load() || e.closed.Load() {
		<-l.sendLock
		return false
	}
	size := len(payload)
	head := l.inline[:headSize]
	putHead((*[headSize]byte)(head), messageFrame, &h, size)
	if size <= inlineSize-headSize {
		head, payload = append(head, payload...), nil
	}
	if !e.transmit(l, head, payload, mode) {
		return false
	}
	e.counts.framesOut.Add(1)
	e.counts.bytesOut.Add(uint64(size))
	return true
}

// connect returns the link to rank, or nil if there is none yet or never will be.
func (e *endpoint) connect(rank int, wait bool) *link {
	e.Watch(rank)
	p := &e.peers[rank]
	if wait && rank != e.cfg.Rank {
		<-p.settled.Done()
	}
	return p.link.Load()
}

func (l *link) tryLock() bool {
	select {
	case l.sendLock <- struct{}{}:
		return true
	default:
		return false
	}
}

// control builds a frame that is not a message. The caller holds the send lock.
func (l *link) control(kind frameKind) []byte {
	head := l.inline[:headSize]
	putHead((*[headSize]byte)(head), kind, &transport.Header{}, 0)
	return head
}

// transmit writes a frame, and gives up the send lock, which the caller holds. If the socket fills up
// and the caller cannot wait, a goroutine takes over the send lock and a copy of the rest.
func (e *endpoint) transmit(l *link, head, body []byte, mode transport.Mode) bool {
	var held *buffer
	var err error
	if l.cipher != nil {
		held = e.buffers.get(sealedSize(len(head) + len(body)))
		head, err = l.cipher.seal(held.bytes[:0], head, body)
		body = nil
	}
	if err == nil {
		head, body, err = l.write(head, body, mode&transport.More != 0)
	}
	if err != nil || len(head)+len(body) == 0 {
		return e.unlock(l, held, err)
	}
	e.counts.stalls.Add(1)
	if mode&transport.Wait != 0 {
		return e.unlock(l, held, e.drain(l, head, body))
	}
	e.postpone(l, held, head, body)
	return true
}

// postpone leaves the rest of a frame to a goroutine. If held is not nil, the rest lies in it.
func (e *endpoint) postpone(l *link, held *buffer, head, body []byte) {
	if held == nil {
		held = e.buffers.get(len(head) + len(body))
		head = append(append(held.bytes[:0], head...), body...)
	}
	e.running.Go(func() { e.unlock(l, held, e.drain(l, head, nil)) })
}

// drain writes the rest of a frame as the socket makes room. Meanwhile the background goroutine
// reads even if somebody busy-polls: that may be this very goroutine, and the peer may be as stuck.
func (e *endpoint) drain(l *link, head, body []byte) (err error) {
	e.poller.forceProgress(1)
	defer e.poller.forceProgress(-1)
	for err == nil && len(head)+len(body) > 0 {
		if err = l.socket.awaitRoom(); err == nil {
			head, body, err = l.write(head, body, false)
		}
	}
	return err
}

// unlock reports whether the frame went out. If not, the reader finds the cause, behind what the
// peer had sent.
func (e *endpoint) unlock(l *link, held *buffer, err error) bool {
	if held != nil {
		e.buffers.put(held)
	}
	if err != nil {
		l.sever()
	}
	<-l.sendLock
	return err == nil
}

// write makes one system call, and returns what the socket did not take.
func (l *link) write(head, body []byte, more bool) (restOfHead, restOfBody []byte, err error) {
	var n int
	var flags uintptr
	if more {
		flags = unix.MSG_MORE
	}
	switch {
	case len(body) == 0:
		n, err = l.socket.send(head, flags)
	case len(head) == 0:
		n, err = l.socket.send(body, flags)
	default:
		n, err = l.socket.sendBoth(&l.gather, head, body, flags)
	}
	if n < len(head) {
		return head[n:], body, err
	}
	return nil, body[n-len(head):], err
}
