package lock

import (
	"sync"
	"sync/atomic"

	"github.com/onesided/onesided/internal/datatype"
	"github.com/onesided/onesided/internal/transport"
)

// A wire reaches a cell by RDMA. Once it has failed it shows a cell that another rank holds for
// good, which ends every loop of the protocol; the caller then finds [Cell.Err].
type wire struct {
	remote transport.Remote
	at     uint64
	rank   int
	seen   atomic.Uint64 // the word as last seen, which saves reading it before a compare-and-swap
	drawn  atomic.Uint64 // likewise the token
	err    atomic.Pointer[error]

	mu      sync.Mutex
	mine    [1]Flags // only this rank writes its byte, so it need not read it
	scratch []atomic.Uint32
}

const unreachable = held | ownerMask

// Remote returns rank's handle on a cell without readers, at an offset in registered memory. Every
// rank must use such a handle, the home too, as a network card's atomics do not exclude a CPU's. mem is the
// cell's memory at the home, and nil elsewhere.
func Remote(remote transport.Remote, at uint64, mem []byte, rank, ranks int, waker Waker, id ID) Cell {
	c := Cell{ranks: int32(ranks), waker: waker, id: id}
	if mem != nil {
		c = At(mem, ranks, false, waker, id)
	}
	c.wire = &wire{remote: remote, at: at, rank: rank}
	return c
}

// Err returns why the cell is out of reach, or nil. If it is, the last result means nothing.
func (c *Cell) Err() error {
	if c.wire != nil {
		if err := c.wire.err.Load(); err != nil {
			return *err
		}
	}
	return nil
}

func (w *wire) failed(err error) bool {
	if err != nil {
		kept := err
		w.err.Store(&kept)
	}
	return w.err.Load() != nil
}

func (w *wire) add(delta word) word {
	old, err := w.remote.FetchAdd(w.at, uint64(delta))
	if w.failed(err) {
		return unreachable | oneWaiter
	}
	w.seen.Store(old + uint64(delta))
	return word(old) + delta
}

func (w *wire) token(now uint64) uint64 {
	for last := w.drawn.Load(); ; {
		next := max(last+1, now)
		found, err := w.remote.CompareAndSwap(w.at+tokenAt, last, next)
		if w.failed(err) || found == last {
			w.drawn.Store(next)
			return next
		}
		last = found
	}
}

func (w *wire) swap(old, new word) bool {
	found, err := w.remote.CompareAndSwap(w.at, uint64(old), uint64(new))
	if w.failed(err) {
		return true
	}
	if word(found) != old {
		w.seen.Store(found)
		return false
	}
	w.seen.Store(uint64(new))
	return true
}

func (w *wire) change(set, clear Flags) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if f := w.mine[0]&^clear | set; f != w.mine[0] {
		w.mine[0] = f
		_ = w.failed(w.remote.Put(datatype.Bytes(w.mine[:]), w.at+bytesAt+uint64(w.rank))) || w.failed(w.remote.Flush())
	}
}

// read returns n quads from the first on. The caller holds mu.
func (w *wire) read(first, n int) []atomic.Uint32 {
	if len(w.scratch) < n {
		w.scratch = make([]atomic.Uint32, n)
	}
	quads := w.scratch[:n]
	if w.failed(w.remote.Get(datatype.Bytes(quads), w.at+bytesAt+4*uint64(first))) || w.failed(w.remote.Flush()) {
		clear(quads)
	}
	return quads
}

func (w *wire) flags(rank int) Flags {
	w.mu.Lock()
	defer w.mu.Unlock()
	if rank == w.rank {
		return w.mine[0]
	}
	return Flags(w.read(rank/4, 1)[0].Load() >> shift(rank))
}

func (w *wire) scan(after, ranks int) (int, Flags, bool) {
	if w.err.Load() != nil {
		return 0, 0, false // after is no rank
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	return scan(w.read(0, quads(ranks)), after, ranks)
}
