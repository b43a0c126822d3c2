//go:build ib

package ib

import (
	"encoding/binary"
	"fmt"
	"math"
	"sync"

	"github.com/onesided/onesided/ib/internal/verbs"
	"github.com/onesided/onesided/internal/transport"
	"github.com/onesided/onesided/rma"
)

const (
	// bouncePiece is the most that is staged at once, so that copying overlaps sending.
	bouncePiece = 16 << 10
	// eagerSize is the size from which a transfer is posted at once, and not with a batch.
	eagerSize = 4 << 10
	// stripeSize is the least that a large transfer puts on each of several queue pairs.
	stripeSize = 256 << 10
	// gatherRun is the mean length from which runs are worth a gather list, and not a copy.
	gatherRun = 256
)

// remote is memory that a peer registered.
type remote struct {
	link  *link
	first int // picks the queue pair of its small transfers and atomics
	chunks
}

func (e *endpoint) Remote(peer int, key []byte) (transport.Remote, error) {
	c, ok := decodeChunks(key)
	if !ok {
		return nil, fmt.Errorf("%w: the memory key of world rank %d is %w", rma.ErrArg, peer, errMalformed)
	}
	l := &e.links[peer]
	return &remote{l, int(l.nextQueuePair.Add(1) % math.MaxInt16), c}, nil
}

func (r *remote) queuePair(stripe int) *queuePair {
	queuePairs := r.link.queuePairs
	if len(queuePairs) == 1 {
		return queuePairs[0]
	}
	return queuePairs[(r.first+stripe)%len(queuePairs)]
}

// Put copies a source that is shorter than RMA_IB_ZERO_COPY, at least 1 KiB, before it returns.
func (r *remote) Put(src []byte, offset uint64) error { return r.transfer(verbs.Write, src, offset) }

func (r *remote) Get(dst []byte, offset uint64) error { return r.transfer(verbs.Read, dst, offset) }

func (r *remote) PutRuns(src []byte, runs []transport.Run) error {
	return r.transferRuns(verbs.Write, src, runs)
}

func (r *remote) GetRuns(dst []byte, runs []transport.Run) error {
	return r.transferRuns(verbs.Read, dst, runs)
}

func (r *remote) transfer(op verbs.Opcode, buffer []byte, offset uint64) error {
	if err := r.link.await(); err != nil {
		return err
	}
	if r.link.relay.active.Load() {
		return r.relayTransfer(op, buffer, offset)
	}
	e := r.link.e
	if len(buffer) < e.options.zeroCopy {
		return r.move(r.queuePair(0), op, buffer, offset, nil, len(buffer) >= eagerSize)
	}
	for len(buffer) > 0 {
		entry, n := e.registry.acquire(buffer)
		err := r.stripe(op, buffer[:n], offset, entry)
		if entry != nil {
			e.registry.release(entry)
		}
		if err != nil {
			return err
		}
		buffer, offset = buffer[n:], offset+uint64(n)
	}
	return nil
}

// stripe spreads a large transfer over the queue pairs.
func (r *remote) stripe(op verbs.Opcode, buffer []byte, offset uint64, entry *entry) error {
	share := max(stripeSize, (len(buffer)/len(r.link.queuePairs)+pageSize)&^(pageSize-1))
	for i := 0; len(buffer) > 0; i++ {
		n := min(share, len(buffer))
		if err := r.move(r.queuePair(i), op, buffer[:n], offset, entry, true); err != nil {
			return err
		}
		buffer, offset = buffer[n:], offset+uint64(n)
	}
	return nil
}

func (r *remote) transferRuns(op verbs.Opcode, buffer []byte, runs []transport.Run) error {
	if err := r.link.await(); err != nil {
		return err
	}
	e := r.link.e
	low, high, total := len(buffer), 0, 0
	for _, run := range runs {
		low, high, total = min(low, run.Local), max(high, run.Local+run.Len), total+run.Len
	}
	var whole *entry
	relayed := r.link.relay.active.Load()
	if !relayed && total >= e.options.zeroCopy && total/len(runs) >= gatherRun && (high-low)/16 <= total {
		if whole = e.registry.acquireWhole(buffer[low:high]); whole != nil {
			defer e.registry.release(whole)
		}
	}
	for i, run := range runs {
		var err error
		if piece := buffer[run.Local:][:run.Len]; relayed || whole == nil && run.Len >= e.options.zeroCopy {
			err = r.transfer(op, piece, run.Remote)
		} else {
			err = r.move(r.queuePair(0), op, piece, run.Remote, whole, i == len(runs)-1 && total >= eagerSize)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// move queues a transfer on one queue pair, split at the limits of the peer's chunks and of the device.
// The buffer lies in entry; if that is nil, it goes by way of the staging ring.
func (r *remote) move(qp *queuePair, op verbs.Opcode, buffer []byte, offset uint64, entry *entry, eager bool) error {
	qp.mu.Lock()
	for len(buffer) > 0 {
		address, key, left := r.locate(offset)
		n, staged := min(len(buffer), left, r.link.e.device.MaxMessage), 0
		if entry == nil {
			n = min(n, bouncePiece)
			staged = n
		}
		if qp.reserve(1, staged) != nil {
			break
		}
		qp.transfer(op, buffer[:n], address, key, entry)
		if buffer, offset = buffer[n:], offset+uint64(n); n == bouncePiece {
			qp.post(false)
		}
	}
	if eager {
		qp.post(false)
	}
	failed := qp.err != nil
	qp.mu.Unlock()
	if failed {
		return r.link.loss()
	}
	return nil
}

// transfer queues one piece, for which there is room.
func (qp *queuePair) transfer(op verbs.Opcode, buffer []byte, address uint64, key uint32, entry *entry) {
	counts := &qp.link.e.counts
	c := completionAction{buffer: buffer, entry: entry}
	var piece verbs.Piece
	if entry != nil {
		entry.users.Add(1)
		piece = verbs.Piece{Addr: verbs.Address(buffer), Len: uint32(len(buffer)), Key: entry.LocalKey}
		counts.direct.Add(uint64(len(buffer)))
	} else {
		if c.staged, piece = qp.stageBytes(len(buffer), 1); op == verbs.Write {
			copy(qp.staging[c.staged:], buffer)
		}
		counts.bounced.Add(uint64(len(buffer)))
	}
	if !qp.extend(op, piece, address, key) {
		w := qp.queue(op, piece, address, key)
		// Unfenced, a write could overtake an earlier get of the same bytes.
		if op == verbs.Write && qp.unfenced {
			if qp.unfenced = false; !qp.reached(qp.lastGet) {
				w.Flags |= verbs.Fence
			}
		}
	}
	if op == verbs.Read {
		qp.lastGet, qp.unfenced = qp.queued, true
	}
	if op == verbs.Read || entry != nil {
		qp.addAction(c)
	}
	qp.unflushed, qp.needed = op == verbs.Write, qp.queued
}

// loss returns the link's error, once none of its queue pairs holds a caller's buffer.
func (l *link) loss() error {
	<-l.down
	return l.err
}

func (r *remote) Flush() error {
	if l := r.link; l.isUp.Load() {
		return l.flush(false)
	} else if l.relay.active.Load() {
		return l.relayFlush()
	} else if isClosed(l.down) {
		return l.err
	}
	return nil
}

// flush waits for all transfers to the peer, and perhaps for the messages. The queue pairs work at once.
func (l *link) flush(messages bool) error {
	var last [maxPairs]uint32
	var err error
	waits := false
	for i := 0; i < len(l.queuePairs) && err == nil; i++ {
		qp := l.queuePairs[i]
		qp.mu.Lock()
		last[i], err = qp.seal(messages)
		waits = waits || !qp.reached(last[i])
		qp.mu.Unlock()
	}
	if waits && err == nil {
		l.e.counts.roundTrips.Add(1)
		for i := 0; i < len(l.queuePairs) && err == nil; i++ {
			qp := l.queuePairs[i]
			qp.mu.Lock()
			err = qp.await(last[i])
			qp.mu.Unlock()
		}
	}
	if err != nil {
		return l.loss()
	}
	return nil
}

func (r *remote) CompareAndSwap(offset, old, new uint64) (uint64, error) {
	return r.atomic(verbs.CompareAndSwap, offset, old, new)
}

func (r *remote) FetchAdd(offset, delta uint64) (uint64, error) {
	return r.atomic(verbs.FetchAdd, offset, delta, 0)
}

var results = sync.Pool{New: func() any { return new([wordSize]byte) }}

func (r *remote) atomic(op verbs.Opcode, offset, operand, swap uint64) (uint64, error) {
	if err := r.link.await(); err != nil {
		return 0, err
	}
	if r.link.relay.active.Load() {
		return r.relayAtomic(op, offset, operand, swap)
	}
	result := results.Get().(*[wordSize]byte)
	defer results.Put(result)
	qp := r.queuePair(0)
	qp.mu.Lock()
	err := qp.reserve(1, wordSize)
	if err == nil {
		address, key, _ := r.locate(offset)
		at, piece := qp.stageBytes(wordSize, wordSize)
		w := qp.queue(op, piece, address, key)
		w.Operand, w.Swap = operand, swap
		qp.addAction(completionAction{buffer: result[:], staged: at})
		qp.post(true)
		r.link.e.counts.atomics.Add(1)
		r.link.e.counts.roundTrips.Add(1)
		err = qp.await(qp.queued)
	}
	qp.mu.Unlock()
	if err != nil {
		return 0, r.link.loss()
	}
	return binary.NativeEndian.Uint64(result[:]), nil
}
