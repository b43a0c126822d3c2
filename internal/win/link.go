package win

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/onesided/onesided/internal/group"
	"github.com/onesided/onesided/internal/node"
	"github.com/onesided/onesided/internal/progress"
	"github.com/onesided/onesided/internal/sys"
	"github.com/onesided/onesided/internal/transport"
)

// mostAsked bounds the messages of a link that await a reply, and so the memory of both its ends.
const mostAsked = 64

// A link carries one window's operations to one rank that this rank cannot map.
type link struct {
	*endpoint
	swap    bool             // data changes its byte order on the way
	simple  bool             // puts may take the short way, by append
	batched int              // the most bytes of a contiguous operation that joins a batch
	most    int              // bytes in a batch, a reply or a piece of an accumulate
	remote  transport.Remote // nil without RDMA
	bounce  *bounce          // nil unless RDMA crosses byte orders

	// mu is held while a message is built and sent. No delivery takes it.
	mu         sys.Mutex
	buffer     *buffer // nil while the batch is empty
	batch      []byte
	tail       tail
	replySize  int    // of the batch
	pushes     uint64 // counts the batches
	unasked    bool   // messages went out after the last that asked for a reply
	hasty      bool   // its holder must not wait
	incomplete bool   // it is in the node's Incomplete
	leaving    bool   // Leave holds mu
	locked     bool   // the peer was asked for its lock
	grant      uint64 // the number of that message; nothing follows it before its reply
	lastRead   uint64 // the last message whose reply has data
	lastGet    uint64 // the last kindGet, whose data may still lie in the window
	backstop   *time.Timer
	armed      bool
	watched    uint64 // pushes, when the backstop was set

	asked, answered     atomic.Uint64
	moved, flushed      atomic.Uint64 // count the transfers by RDMA
	fenced              atomic.Bool   // a fence has passed without a reply to its operations
	timings             *node.Timings // nil unless large transfers may go by copyAcross
	queued              atomic.Uint64 // the last message whose lock the target could not grant at once
	probes, stillQueued atomic.Uint64 // the last that was sent, and that was answered
	requests            flushRequests
	deferred            progress.Deferred // sends a batch that has requests
	replies
}

func newLink(e *endpoint) *link {
	w, target := e.w, e.w.g.Peer(e.rank)
	l := &link{endpoint: e, swap: target.Swapped, most: min(target.MaxPayload, longestPiece)}
	if target.RDMA && e.data.RDMA != nil {
		l.remote, _ = w.n.RDMA.Remote(w.g.World(e.rank), e.data.RDMA) // without it, the target serves
		if l.swap {
			l.bounce = new(bounce)
		}
	}
	if l.batched = largest; target.Shared && w.flavor != FlavorDynamic {
		l.batched = largestShared
	}
	l.deferred.Flush, l.deferred.Few = l.pushRequests, 1
	if target.Shared && (w.flavor == FlavorCreate || w.flavor == FlavorAllocate) { // only these know the target's own address
		l.timings = new(node.Timings)
	}
	l.simple = !l.swap && l.remote == nil && w.flavor != FlavorDynamic && !w.g.Observed()
	return l
}

// send sends a message, once the lock is granted and there is credit. The caller holds mu. An error
// breaks the link, unless the group has stopped: then nothing was sent, and Leave may try again.
func (l *link) send(h transport.Header, payload []byte, mode transport.Mode) error {
	h.Y = l.asked.Load() + 1
	need, asks := l.grant, h.Flags&flagAsk != 0
	if asks && h.Y > l.answered.Load()+mostAsked {
		need = max(need, h.Y-mostAsked)
		l.w.comm.CountStall()
	}
	if err := l.await(need, l.leaving); err != nil {
		return err
	}
	if broken := l.broken.Load(); broken != nil {
		return *broken
	}
	if asks {
		l.asked.Store(h.Y)
	}
	var err error
	if l.hasty {
		err = l.w.g.TrySend(l.rank, h, payload, mode)
	} else {
		err = l.w.g.Send(l.rank, h, payload, mode)
	}
	for err != nil && errors.Is(err, group.ErrInterrupted) {
		if !l.leaving || l.w.g.Revoked() {
			l.asked.Store(h.Y - 1)
			return err
		}
		err = l.w.g.Send(l.rank, h, payload, mode)
	}
	if l.unasked = !asks; h.Flags&flagLock != 0 {
		l.grant, l.locked = h.Y, true
	}
	if err != nil {
		l.fail(err)
	} else if len(payload) >= largest && !asks && !l.hasty {
		l.w.n.Progress.Poll() // the peer may be sending as much
	}
	return err
}

// push sends the batch, with the lock that is lazyLock. The caller holds mu.
func (l *link) push(flags uint8) error { return l.pushAs(flags, 0) }

func (l *link) pushAs(flags uint8, mode transport.Mode) error {
	if l.lazyLock.Load() != 0 {
		flags |= uint8(l.lazyLock.Swap(0))
	}
	if flags&flagLock != 0 || l.replySize > 0 {
		flags |= flagAsk
	}
	err := l.send(transport.Header{Kind: kindBatch, Flags: flags}, l.batch, mode)
	if err != nil && l.broken.Load() == nil { // Free or Close has ended the wait, and Leave sends the batch
		l.lazyLock.Store(uint32(flags & flagLock))
		return err
	}
	if l.buffer != nil {
		l.buffer.release()
	}
	l.buffer, l.batch, l.replySize = nil, nil, 0
	l.pushes++
	return err
}

// await waits for the reply to a message. It fails only once no reply can touch a buffer. Free and
// Close end the wait, unless it is their own.
func (l *link) await(number uint64, leaving bool) error {
	if l.answered.Load() >= number {
		return nil
	}
	w := l.w
	wait := w.g.Wait(eventReply+uint64(l.rank), "a window's lock or reply", l.rank, &l.epochLock)
	defer wait.End()
	for l.answered.Load() < number {
		if err := w.g.Usable(); err != nil && !leaving {
			l.dropReads(err)
			l.awaitPlaced()
			return err
		}
		if err := l.broken.Load(); err != nil {
			return *err
		}
		if err := wait.Pause(context.Background()); err != nil {
			l.fail(err) // replies may yet come, so the link cannot be used again
			w.g.Post(l.rank, transport.Header{Kind: kindLeave}, nil, 0)
		}
	}
	return nil
}

// acquire returns once the peer has granted the lock of the epoch, if it has one.
func (l *link) acquire() error {
	l.mu.Lock()
	var err error
	if l.lazyLock.Load() != 0 {
		err = l.push(0)
	}
	grant := l.grant
	l.mu.Unlock()
	if err != nil {
		return err
	}
	return l.await(grant, false)
}

// A completion says how far earlier operations are to be taken, and what is to happen then.
type completion struct {
	remote  bool
	flags   uint8 // flagUnlock or flagComplete
	leaving bool  // it is that of Leave
	fence   bool  // a barrier follows, whose message cannot pass the operations
}

var remotely = completion{remote: true}

// requestCompletion sends what a completion needs, and returns the message whose reply then shows it.
func (l *link) requestCompletion(how completion) (number uint64, err error) {
	if err := l.flushRDMA(); err != nil {
		return 0, err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.leaving = how.leaving
	flags, pending := how.flags, l.buffer != nil
	if flags&flagUnlock != 0 && !l.locked && (!pending || l.lazyLock.Load() == 0) {
		l.lazyLock.Store(0) // the epoch was empty, or took no lock
		flags = 0
	}
	if how.remote && (pending || l.unasked) {
		flags |= flagAsk
	}
	if how.flags != 0 {
		err = l.await(l.lastGet, how.leaving)
	}
	if flags != 0 || l.replySize > 0 {
		var mode transport.Mode
		if how.flags == flagComplete && flags&flagAsk == 0 && l.replySize == 0 {
			mode = transport.Quiet // the target's Wait or Test polls for it
		}
		if pushed := l.pushAs(flags, mode); err == nil {
			err = pushed
		}
	} else if pending && how.fence {
		err = l.pushAs(0, transport.More|transport.Quiet)
	}
	if how.fence && l.timings != nil && !l.fenced.Load() && (l.unasked || l.answered.Load() < l.asked.Load()) {
		l.fenced.Store(true)
	}
	if how.flags&flagUnlock != 0 && err == nil {
		l.locked = false
	}
	if l.leaving = false; how.remote {
		return l.asked.Load(), err
	}
	return l.lastRead, err
}

// settle waits for the reply that requestCompletion named, and returns what the target has refused since the
// last time.
func (l *link) settle(number uint64, how completion) error {
	if err := l.await(number, how.leaving); err != nil {
		return err
	}
	if err := l.w.g.Err(); err != nil { // reads are dropped when the group stops
		return err
	}
	return l.takeFault()
}

func (l *link) flush(how completion) error {
	number, err := l.requestCompletion(how)
	if err != nil {
		return err
	}
	return l.settle(number, how)
}

// forget drops the operations that a lost peer left incomplete, so that they fail no later call.
func (l *link) forget() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.broken.Load() != nil {
		l.buffer, l.batch, l.replySize, l.unasked, l.locked, l.lastRead, l.lastGet = nil, nil, 0, false, false, 0, 0
		l.lazyLock.Store(0)
		l.faulted.Store(nil)
		l.answered.Store(l.asked.Load())
		l.flushed.Store(l.moved.Load())
	}
}

// close breaks the link for good, and has the target drop a lock that it may still have for this rank.
func (l *link) close() {
	l.fail(l.w.g.Usable())
	l.mu.Lock()
	defer l.mu.Unlock()
	l.incomplete = false
	l.w.n.Incomplete.Set(l, false)
	if l.grant != 0 && !l.w.g.Revoked() {
		l.w.g.Post(l.rank, transport.Header{Kind: kindLeave}, nil, 0)
	}
}
