//go:build ib

package ib

import (
	"sync"

	"github.com/onesided/onesided/ib/internal/verbs"
	"github.com/onesided/onesided/internal/sys/debug"
)

// choreCount bounds the buffers of callers that one lane holds.
const choreCount = 512

// lane is one queue pair and its send queue. Work has consecutive numbers, modulo 2^32, and
// completes in order, so one completion stands for all the work before it.
//
// The tail of the posted work may be unsignalled, but holds less than a quarter of the queue and of
// the staging ring, and no chore. So whoever waits for room gets it.
type lane struct {
	link    *link
	id      uint64 // the upper half of the id of its work
	staging []byte // bounce buffers

	mu      sync.Mutex
	changed sync.Cond // work completed, credits came or the lane ended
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

	chores               [choreCount]chore
	choreHead, choreTail uint32
	choreSignal          uint32 // choreHead after the signalled work

	unflushed bool   // no read follows the latest put
	lastGet   uint32 // the latest get, if unfenced
	unfenced  bool   // no fenced write follows it
}

// A chore is what is left to do when work completes.
type chore struct {
	work   uint32
	buffer []byte // the caller's
	// Either the device used the buffer itself, or the data waits in the staging ring.
	entry  *entry
	staged int
}

func newLane(l *link, index int, pair *verbs.Pair, staging []byte) *lane {
	ln := &lane{link: l, id: uint64(l.rank*maxPairs+index) << 32, pair: pair, staging: staging}
	ln.batch = make([]verbs.Work, 0, min(verbs.Batch, l.e.depth/2))
	ln.changed.L = &ln.mu
	return ln
}

// reached reports whether the work numbered n is complete.
func (ln *lane) reached(n uint32) bool { return int32(ln.done-n) >= 0 }

// fits reports whether there is room for some work, a chore, and size staged bytes.
func (ln *lane) fits(work, size int) bool {
	return int(ln.queued-ln.done)+work <= ln.link.e.depth &&
		ln.choreHead-ln.choreTail < choreCount && ln.stage.fits(size, wordSize)
}

// reserve waits until fits is true. Like all that wait, it lets go of the lock meanwhile.
func (ln *lane) reserve(work, size int) error {
	if ln.err == nil && !ln.fits(work, size) {
		ln.link.e.counts.queueStalls.Add(1)
		for w := (waiter{}); ln.err == nil && !ln.fits(work, size); w.pause(ln) {
			ln.post(true)
		}
	}
	return ln.err
}

// await waits for the work numbered n, which is posted and followed by a signal.
func (ln *lane) await(n uint32) error {
	for w := (waiter{}); ln.err == nil && !ln.reached(n); {
		w.pause(ln)
	}
	if ln.reached(n) {
		return nil
	}
	return ln.err
}

// stageBytes takes size bytes of the staging ring for the work that is queued next.
func (ln *lane) stageBytes(size, align int) (at int, piece verbs.Piece) {
	at = ln.stage.take(size, align)
	return at, verbs.Piece{Addr: verbs.Address(ln.staging) + uint64(at), Len: uint32(size), Key: ln.link.buffers.LocalKey}
}

// queue adds work, for which there is room. The result is valid until the next queue or post.
func (ln *lane) queue(op verbs.Opcode, piece verbs.Piece, remote uint64, key uint32) *verbs.Work {
	if len(ln.batch) == cap(ln.batch) {
		ln.post(false)
	}
	ln.queued++
	debug.Assert(int(ln.queued-ln.done) <= ln.link.e.depth, ln.link.e.cfg.Rank, "a send queue is never overrun")
	n := len(ln.batch)
	ln.batch = ln.batch[:n+1]
	w := &ln.batch[n]
	w.ID, w.Opcode, w.Flags, w.Remote, w.Key = ln.id|uint64(ln.queued), op, 0, remote, key
	w.Count, w.Pieces[0] = 1, piece
	ln.batchSize[n] = int(piece.Len)
	ln.stageMarks[ln.queued%maxDepth] = ln.stage.head
	return w
}

// extend adds a piece to the latest work, if that is not posted and the piece continues it.
func (ln *lane) extend(op verbs.Opcode, piece verbs.Piece, remote uint64, key uint32) bool {
	n := len(ln.batch) - 1
	if n < 0 {
		return false
	}
	w, size, device := &ln.batch[n], ln.batchSize[n], ln.link.e.device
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
	ln.batchSize[n] += int(piece.Len)
	ln.stageMarks[ln.queued%maxDepth] = ln.stage.head
	return true
}

// owe adds a chore to the latest work.
func (ln *lane) owe(c chore) {
	c.work = ln.queued
	ln.chores[ln.choreHead%choreCount] = c
	ln.choreHead++
}

// post gives the batch to the device in one call. Its last work is signalled if asked, or if due.
func (ln *lane) post(signal bool) {
	if len(ln.batch) == 0 {
		return
	}
	e := ln.link.e
	inline := 0
	for i := range ln.batch {
		if w := &ln.batch[i]; ln.batchSize[i] <= ln.pair.Inline && (w.Opcode == verbs.Write || w.Opcode == verbs.Send) {
			w.Flags |= verbs.Inline
			inline++
		}
	}
	mark := ln.stageMarks[ln.queued%maxDepth]
	if signal || ln.choreHead != ln.choreSignal || int(ln.queued-ln.signalled) >= e.depth/4 || mark-ln.stageSignal >= ringSize/4 {
		ln.batch[len(ln.batch)-1].Flags |= verbs.Signaled
		ln.signalled, ln.stageSignal, ln.choreSignal = ln.queued, mark, ln.choreHead
		e.counts.signalled.Add(1)
	}
	e.counts.posts.Add(1)
	e.counts.work.Add(uint64(len(ln.batch)))
	e.counts.inline.Add(uint64(inline))
	if err := ln.pair.Post(ln.batch); err != nil {
		ln.link.abandon(err)
	}
	ln.batch = ln.batch[:0]
}

// seal posts everything, and returns the number of the work that ends a flush. An acknowledged
// write may still be inside the peer's device, and a read on the same queue pair pushes it out.
// With messages, the flush covers them too.
func (ln *lane) seal(messages bool) (uint32, error) {
	if err := ln.reserve(1, 1); err != nil {
		return 0, err
	}
	if ln.unflushed || messages && ln.queued != ln.done {
		_, piece := ln.stageBytes(1, 1)
		ln.queue(verbs.Read, piece, ln.link.theirs.Landing, ln.link.theirs.Key)
		ln.unflushed, ln.needed = false, ln.queued
	}
	ln.post(true)
	return ln.needed, nil
}

// complete takes note that the work numbered n, and all before it, is done.
func (ln *lane) complete(n uint32) {
	ln.mu.Lock()
	defer ln.mu.Unlock()
	if ln.err != nil {
		return
	}
	ln.done, ln.stage.tail = n, ln.stageMarks[n%maxDepth]
	if ln.reached(ln.needed) {
		ln.needed = n // or it would seem to lie ahead after 2^31 messages
	}
	for ln.choreTail != ln.choreHead && ln.reached(ln.chores[ln.choreTail%choreCount].work) {
		if c := ln.popChore(); c.entry == nil {
			copy(c.buffer, ln.staging[c.staged:])
		}
	}
	if mail := &ln.link.mail; mail.lane == ln {
		mail.repay()
	}
	ln.changed.Broadcast()
}

func (ln *lane) popChore() chore {
	slot := &ln.chores[ln.choreTail%choreCount]
	c := *slot
	*slot = chore{}
	ln.choreTail++
	if c.entry != nil {
		ln.link.e.registry.release(c.entry)
	}
	return c
}

// destroy ends the queue pair, and only then lets go of the callers' buffers.
func (ln *lane) destroy(err error) {
	ln.mu.Lock()
	defer ln.mu.Unlock()
	ln.pair.Stop()
	ln.link.e.inbox.rescue() // destroying a pair may purge its completions
	ln.pair.Close()
	ln.pair, ln.batch, ln.err = nil, nil, err
	for ln.choreTail != ln.choreHead {
		ln.popChore()
	}
	ln.changed.Broadcast()
}
