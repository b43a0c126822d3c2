//go:build ib

package ib

import (
	"sync"

	"github.com/onesided/onesided/ib/internal/verbs"
	"github.com/onesided/onesided/internal/sys/debug"
)

// maxActions bounds the buffers of callers that one queue pair holds.
const maxActions = 512

// queue pair is one queue pair and its send queue. Work has consecutive numbers, modulo 2^32, and
// completes in order, so one completion stands for all the work before it.
//
// The tail of the posted work may be unsignalled, but holds less than a quarter of the queue and of
// the staging ring, and no completion action. So whoever waits for room gets it.
type queuePair struct {
	link    *link
	id      uint64 // the upper half of the id of its work
	staging []byte // bounce buffers

	mu      sync.Mutex
	changed sync.Cond // work completed, credits came or the queue pair ended
	pair    *verbs.Pair
	err     error // the pair is destroyed

	batch     []verbs.Work // queued, not posted
	batchSize [verbs.Batch]int
	queued    uint32 // the number of the latest work
	signalled uint32 // and of the latest that makes a completion
	done      uint32
	needed    uint32 // the latest that a Flush must wait for

	stage       ring
	stageMarks  [maxDepth]uint32 // the staging ring's head after each work
	stageSignal uint32           // its head after the signalled work

	actions                [maxActions]completionAction
	actionHead, actionTail uint32
	actionSignal           uint32 // actionHead after the signalled work

	unflushed bool   // no read follows the latest put
	lastGet   uint32 // the latest get, if unfenced
	unfenced  bool   // no fenced write follows it
}

// A completion action is what is left to do when work completes.
type completionAction struct {
	work   uint32
	buffer []byte // the caller's
	// Either the device used the buffer itself, or the data waits in the staging ring.
	entry  *entry
	staged int
}

func newQueuePair(l *link, index int, pair *verbs.Pair, staging []byte) *queuePair {
	qp := &queuePair{link: l, id: uint64(l.rank*maxPairs+index) << 32, pair: pair, staging: staging}
	qp.batch = make([]verbs.Work, 0, min(verbs.Batch, l.e.depth/2))
	qp.changed.L = &qp.mu
	return qp
}

// reached reports whether the work numbered n is complete.
func (qp *queuePair) reached(n uint32) bool { return int32(qp.done-n) >= 0 }

// fits reports whether there is room for some work, a completion action, and size staged bytes.
func (qp *queuePair) fits(work, size int) bool {
	return int(qp.queued-qp.done)+work <= qp.link.e.depth &&
		qp.actionHead-qp.actionTail < maxActions && qp.stage.fits(size, wordSize)
}

// reserve waits until fits is true. Like all that wait, it lets go of the lock meanwhile.
func (qp *queuePair) reserve(work, size int) error {
	if qp.err == nil && !qp.fits(work, size) {
		qp.link.e.counts.queueStalls.Add(1)
		for w := (waiter{}); qp.err == nil && !qp.fits(work, size); w.pause(qp) {
			qp.post(true)
		}
	}
	return qp.err
}

// await waits for the work numbered n, which is posted and followed by a signal.
func (qp *queuePair) await(n uint32) error {
	for w := (waiter{}); qp.err == nil && !qp.reached(n); {
		w.pause(qp)
	}
	if qp.reached(n) {
		return nil
	}
	return qp.err
}

// stageBytes takes size bytes of the staging ring for the work that is queued next.
func (qp *queuePair) stageBytes(size, align int) (at int, piece verbs.Piece) {
	at = qp.stage.take(size, align)
	return at, verbs.Piece{Addr: verbs.Address(qp.staging) + uint64(at), Len: uint32(size), Key: qp.link.buffers.LocalKey}
}

// queue adds work, for which there is room. The result is valid until the next queue or post.
func (qp *queuePair) queue(op verbs.Opcode, piece verbs.Piece, remote uint64, key uint32) *verbs.Work {
	if len(qp.batch) == cap(qp.batch) {
		qp.post(false)
	}
	qp.queued++
	debug.Assert(int(qp.queued-qp.done) <= qp.link.e.depth, qp.link.e.cfg.Rank, "a send queue is never overrun")
	n := len(qp.batch)
	qp.batch = qp.batch[:n+1]
	w := &qp.batch[n]
	w.ID, w.Opcode, w.Flags, w.Remote, w.Key = qp.id|uint64(qp.queued), op, 0, remote, key
	w.Count, w.Pieces[0] = 1, piece
	qp.batchSize[n] = int(piece.Len)
	qp.stageMarks[qp.queued%maxDepth] = qp.stage.head
	return w
}

// extend adds a piece to the latest work, if that is not posted and the piece continues it.
func (qp *queuePair) extend(op verbs.Opcode, piece verbs.Piece, remote uint64, key uint32) bool {
	n := len(qp.batch) - 1
	if n < 0 {
		return false
	}
	w, size, device := &qp.batch[n], qp.batchSize[n], qp.link.e.device
	if w.Opcode != op || w.Key != key || w.Remote+uint64(size) != remote || int(piece.Len) > device.MaxMessage-size {
		return false
	}
	most := device.MaxGather
	if op == verbs.Read {
		most = device.MaxScatter
	}
	switch last := &w.Pieces[w.Count-1]; {
	case last.Key == piece.Key && last.Addr+uint64(last.Len) == piece.Addr:
		last.Len += piece.Len
	case int(w.Count) < most:
		w.Pieces[w.Count] = piece
		w.Count++
	default:
		return false
	}
	qp.batchSize[n] += int(piece.Len)
	qp.stageMarks[qp.queued%maxDepth] = qp.stage.head
	return true
}

// addAction adds a completion action to the latest work.
func (qp *queuePair) addAction(c completionAction) {
	c.work = qp.queued
	qp.actions[qp.actionHead%maxActions] = c
	qp.actionHead++
}

// post gives the batch to the device in one call. Its last work is signalled if asked, or if due.
func (qp *queuePair) post(signal bool) {
	if len(qp.batch) == 0 {
		return
	}
	e := qp.link.e
	inline := 0
	for i := range qp.batch {
		if w := &qp.batch[i]; qp.batchSize[i] <= qp.pair.Inline && (w.Opcode == verbs.Write || w.Opcode == verbs.Send) {
			w.Flags |= verbs.Inline
			inline++
		}
	}
	mark := qp.stageMarks[qp.queued%maxDepth]
	if signal || qp.actionHead != qp.actionSignal || int(qp.queued-qp.signalled) >= e.depth/4 || mark-qp.stageSignal >= ringSize/4 {
		qp.batch[len(qp.batch)-1].Flags |= verbs.Signaled
		qp.signalled, qp.stageSignal, qp.actionSignal = qp.queued, mark, qp.actionHead
		e.counts.signalled.Add(1)
	}
	e.counts.posts.Add(1)
	e.counts.work.Add(uint64(len(qp.batch)))
	e.counts.inline.Add(uint64(inline))
	if err := qp.pair.Post(qp.batch); err != nil {
		qp.link.abandon(err)
	}
	qp.batch = qp.batch[:0]
}

// seal posts everything, and returns the number of the work that ends a flush. An acknowledged
// write may still be inside the peer's device, and a read on the same queue pair pushes it out.
// With messages, the flush covers them too.
func (qp *queuePair) seal(messages bool) (uint32, error) {
	if err := qp.reserve(1, 1); err != nil {
		return 0, err
	}
	if qp.unflushed || messages && qp.queued != qp.done {
		_, piece := qp.stageBytes(1, 1)
		qp.queue(verbs.Read, piece, qp.link.theirs.Landing, qp.link.theirs.Key)
		qp.unflushed, qp.needed = false, qp.queued
	}
	qp.post(true)
	return qp.needed, nil
}

// complete takes note that the work numbered n, and all before it, is done.
func (qp *queuePair) complete(n uint32) {
	qp.mu.Lock()
	defer qp.mu.Unlock()
	if qp.err != nil {
		return
	}
	qp.done, qp.stage.tail = n, qp.stageMarks[n%maxDepth]
	if qp.reached(qp.needed) {
		qp.needed = n // or it would seem to lie ahead after 2^31 messages
	}
	for qp.actionTail != qp.actionHead && qp.reached(qp.actions[qp.actionTail%maxActions].work) {
		if c := qp.popAction(); c.entry == nil {
			copy(c.buffer, qp.staging[c.staged:])
		}
	}
	if mail := &qp.link.mail; mail.queuePair == qp {
		mail.repay()
	}
	qp.changed.Broadcast()
}

func (qp *queuePair) popAction() completionAction {
	slot := &qp.actions[qp.actionTail%maxActions]
	c := *slot
	*slot = completionAction{}
	qp.actionTail++
	if c.entry != nil {
		qp.link.e.registry.release(c.entry)
	}
	return c
}

// destroy ends the queue pair, and only then lets go of the callers' buffers.
func (qp *queuePair) destroy(err error) {
	qp.mu.Lock()
	defer qp.mu.Unlock()
	qp.pair.Stop()
	qp.link.e.inbox.rescue() // destroying a pair may purge its completions
	qp.pair.Close()
	qp.pair, qp.batch, qp.err = nil, nil, err
	for qp.actionTail != qp.actionHead {
		qp.popAction()
	}
	qp.changed.Broadcast()
}
