package tcp

// trimStep is how much a log may grow before the kernel is asked what it still needs.
const trimStep = 32 << 10

// A replayLog keeps the end of a link's outgoing stream, for a new connection to send again.
//
// What the peer's kernel has acknowledged can be read there even after a reset. So the log needs
// only what this kernel still has queued, and no acknowledgement of our own goes on the wire.
type replayLog struct {
	tail   []byte
	sent   uint64 // the length of the whole stream
	trimAt int
	idleAt uint64 // sent, at the last heartbeat
	// open says that the socket has not taken all that is in the log, so that its queue says too little.
	open bool
}

// unacknowledged returns how much of the stream's end the peer may lack. Under TLS it can use only
// whole records.
func (l *link) unacknowledged() int {
	n := l.socket.Unacknowledged()
	if l.cipher != nil && n > 0 {
		n += recordSize
	}
	return n
}

// record adds a frame to the log. written says that the socket has taken all of it. The caller holds
// the send lock.
func (l *link) record(head, body []byte, written bool) {
	g, size := &l.log, len(head)+len(body)
	g.sent += uint64(size)
	if g.open = g.open || !written; !g.open && len(g.tail)+size > g.trimAt && l.settled.Load() {
		need := l.unacknowledged()
		g.tail = g.tail[:copy(g.tail, last(g.tail, need-size))]
		head, body = last(head, need-len(body)), last(body, need)
		g.trimAt = 2*need + trimStep
	}
	g.tail = append(append(g.tail, head...), body...)
}

// trim frees the log of a link that has sent only a heartbeat since the last call. The caller holds the send lock.
func (l *link) trim() {
	if g := &l.log; !g.open && l.settled.Load() && cap(g.tail) > 1<<10 && l.unacknowledged() == 0 && g.sent <= g.idleAt+headSize {
		g.tail, g.trimAt = nil, 0
	}
	l.log.idleAt = l.log.sent
}

// last returns the last n bytes of b, as far as it has them.
func last(b []byte, n int) []byte { return b[len(b)-min(max(n, 0), len(b)):] }
