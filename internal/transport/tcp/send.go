package tcp

import (
	"time"

	"github.com/onesided/onesided/internal/sys"
	"github.com/onesided/onesided/internal/sys/debug"
	"github.com/onesided/onesided/internal/transport"
)

// longSend is the payload from which a sender that may wait counts as polling. It reads if its socket is full, and
// now and then when it is done.
const longSend = 16 << 10

func (e *endpoint) Send(rank int, h transport.Header, payload []byte, mode transport.Mode) bool {
	debug.Assert(len(payload) <= maxPayload, e.cfg.Rank, "a payload fits in a frame")
	p := &e.peers[rank]
	l := p.link.Load()
	if l == nil && rank != e.cfg.Rank {
		e.Watch(rank)
		transport.Await(p.linked.Done(), mode)
		l = p.link.Load()
	}
	if l == nil || !l.lock(mode) {
		return false
	}
	if l.severed.Load() || e.closed.Load() {
		l.unlock()
		return false
	}
	size := len(payload)
	head := l.inline[:headSize]
	putHead((*[headSize]byte)(head), messageFrame, &h, size)
	if size <= inlineSize-headSize {
		head, payload = append(head, payload...), nil
	}
	if size >= longSend && mode&transport.Wait != 0 && !e.cfg.Crowded {
		e.poller.busyPoll(1)
		defer e.endLongSend()
	}
	e.transmit(l, head, payload, mode)
	e.counts.framesOut.Add(1)
	e.counts.bytesOut.Add(uint64(size))
	return true
}

// endLongSend polls unless a sender has just found nothing. A run of long sends keeps the poller disarmed, so
// nobody else would read what arrives meanwhile, or find a connection broken.
func (e *endpoint) endLongSend() {
	if now := int64(sys.Now()); now >= e.poller.due.Load() && !e.Poll() {
		e.poller.due.Store(now + int64(shortestLease))
	}
	e.poller.busyPoll(-1)
}

// sendControl sends a frame that is not a message. It reports false if the link is busy.
func (e *endpoint) sendControl(l *link, kind frameKind) bool {
	if !l.lock(0) {
		return false
	}
	if l.severed.Load() {
		l.unlock()
	} else {
		l.trim()
		e.transmit(l, l.control(kind), nil, 0)
	}
	return true
}

// control builds a frame that is not a message. The caller holds the send lock.
func (l *link) control(kind frameKind) []byte {
	head := l.inline[:headSize]
	putHead((*[headSize]byte)(head), kind, &transport.Header{}, 0)
	return head
}

// transmit writes a frame, and gives up the send lock, which the caller holds. If the socket fills up
// and the caller cannot wait, a goroutine takes over the lock and a copy of the rest. If the
// connection breaks, the next one sends the frame.
func (e *endpoint) transmit(l *link, head, body []byte, mode transport.Mode) {
	var held *buffer
	a, b := head, body
	if l.cipher != nil {
		held = e.buffers.get(sealedSize(len(head) + len(body)))
		a, b = l.sealAndSend(held.bytes[:0], head, body), nil
	}
	a, b, err := l.write(a, b, mode&transport.More != 0)
	if err == nil && len(a)+len(b) > 0 {
		if e.counts.stalls.Add(1); mode&transport.Wait != 0 {
			if a, b, err = e.spin(l, a, b); err == nil && len(a)+len(b) > 0 {
				a, b, err = e.drain(l, a, b, mode)
			}
		}
	}
	if l.record(head, body, err == nil && len(a)+len(b) == 0); err == nil && len(a)+len(b) > 0 {
		e.postpone(l, held, a, b)
	} else {
		e.finish(l, held, err)
	}
}

// sealAndSend encrypts a frame into buf, and returns what is left to send. A long one leaves in pieces, so
// that the peer decrypts meanwhile.
func (l *link) sealAndSend(buf, head, body []byte) []byte {
	const piece = 4 * recordSize
	sealed := l.cipher.seal(buf, head)
	for len(body) > piece {
		sealed, body = l.cipher.seal(sealed, body[:piece]), body[piece:]
		if sealed, _, _ = l.write(sealed, nil, false); len(sealed) > 0 { // an error comes again
			break
		}
		sealed = buf
	}
	return l.cipher.seal(sealed, body)
}

// postpone leaves the rest of a frame to a goroutine. If held is not nil, the rest lies in it.
func (e *endpoint) postpone(l *link, held *buffer, head, body []byte) {
	if held == nil {
		held = e.buffers.get(len(head) + len(body))
		head = append(append(held.bytes[:0], head...), body...)
	}
	e.running.Go(func() {
		_, _, err := e.drain(l, head, nil, transport.Wait)
		e.finish(l, held, err)
	})
}

// spin writes more of a frame for as long as the socket soon makes room. It delivers meanwhile, since the peer
// may be sending as much.
func (e *endpoint) spin(l *link, head, body []byte) (restOfHead, restOfBody []byte, err error) {
	const soon = 300 * time.Microsecond
	for moved := sys.Now(); err == nil && len(head)+len(body) > 0 && !e.cfg.Crowded && sys.Now()-moved < soon; {
		if left := len(head) + len(body); !e.Poll() && !l.socket.AwaitRoom(0) {
			sys.Yield()
		} else if head, body, err = l.write(head, body, false); len(head)+len(body) < left {
			moved = sys.Now()
		}
	}
	return head, body, err
}

// drain writes the rest of a frame as the socket makes room, for as long as mode waits. Meanwhile the
// background goroutine reads even if somebody busy-polls: that may be this very goroutine, and the
// peer may be as stuck.
func (e *endpoint) drain(l *link, head, body []byte, mode transport.Mode) (restOfHead, restOfBody []byte, err error) {
	e.poller.forceProgress(1)
	defer e.poller.forceProgress(-1)
	for err == nil && len(head)+len(body) > 0 {
		if !l.socket.AwaitRoom(transport.Moment) && mode&transport.Briefly != 0 {
			break
		}
		head, body, err = l.write(head, body, false)
	}
	return head, body, err
}

// finish gives up the send lock. After an error the reader finds the connection's end, behind what
// the peer had sent.
func (e *endpoint) finish(l *link, held *buffer, err error) {
	if held != nil {
		e.buffers.put(held)
	}
	if l.log.open = err != nil; l.log.open {
		l.disconnect()
	}
	l.unlock()
}

// write makes one system call, and returns what the socket did not take.
func (l *link) write(head, body []byte, more bool) (restOfHead, restOfBody []byte, err error) {
	var n int
	switch {
	case len(body) == 0:
		n, err = l.socket.Send(head, more)
	case len(head) == 0:
		n, err = l.socket.Send(body, more)
	default:
		n, err = l.socket.SendBoth(&l.gather, head, body, more)
	}
	if n < len(head) {
		return head[n:], body, err
	}
	return nil, body[n-len(head):], err
}
