package memory

import (
	"math"
	"math/bits"
	"sync/atomic"

	"golang.org/x/sys/cpu"

	"github.com/onesided/onesided/internal/datatype"
	"github.com/onesided/onesided/internal/sys"
	"github.com/onesided/onesided/internal/transport"
)

// Accumulating calls exclude each other by short locks, called stripes. Each covers blocks of 16 KiB.
// That makes the calls atomic for any operator, type and length, and lets long ones use vectors.
//
// A stripe is chosen by the memory, and not by the window that names it. Shared memory has a table
// in its owner's file, indexed by the offset in that file. All other memory of a process has one
// table, indexed by address.
//
// Calls on single elements that keep meeting in one block, though not in one cache line, split its stripe.
// From then on each takes a fine stripe, chosen by its line, and makes sure that the block is still split.
// Any other call takes the block's stripe, which ends the split, and waits until the fine ones are free.
const (
	stripeSize  = 64
	stripeBlock = 16 << 10
	fineCount   = stripeBlock / stripeSize
	stripeCount = transport.StripeBytes/stripeSize - fineCount

	split      = math.MaxUint32 // in place of a holder
	splitAfter = 64             // conflicts
)

type stripeTable struct {
	blocks [stripeCount]Stripe
	fine   [fineCount]Stripe
}

var processStripes stripeTable

// A Stripe names the world rank that holds it, plus one, so that a dead holder can be replaced.
// Ordering: taking it is a compare-and-swap, and releasing it a store with release semantics.
type Stripe struct {
	holder atomic.Uint32 // little-endian
	// The holder counts the conflicts, and notes the line of the last.
	conflicts, line uint32
	_               [stripeSize - 12]byte
}

// Unlock releases the stripe.
func (s *Stripe) Unlock() { sys.StoreRelease(&s.holder, 0) }

// Stripes are the locks over one piece of memory. Offsets count from its start.
type Stripes struct {
	table *stripeTable
	// reach is stripeBlock, or 0 once a split was met: even a failed compare-and-swap takes the line away from others.
	reach  uintptr
	start  uintptr // the memory's position; only the low bits count
	holder uint32
	heap   *Heap
}

func littleEndian(v uint32) uint32 {
	if cpu.IsBigEndian {
		return bits.ReverseBytes32(v)
	}
	return v
}

// Stripes returns the locks over mem. They last as long as its mapping.
func (h *Heap) Stripes(mem []byte) Stripes {
	if table, position := h.mapper.Stripes(mem); table != nil {
		return Stripes{&datatype.Slice[stripeTable](table)[0], stripeBlock, uintptr(position), h.holder, h}
	}
	return Stripes{&processStripes, stripeBlock, uintptr(datatype.Address(mem)), h.holder, h}
}

// TryLock takes the stripe over size bytes at an offset, if there is just one, and it is free.
func (s *Stripes) TryLock(offset, size uintptr) *Stripe {
	offset += s.start
	stripe := &s.table.blocks[offset/stripeBlock%stripeCount]
	if offset%stripeBlock+size <= atomic.LoadUintptr(&s.reach) && stripe.holder.CompareAndSwap(0, s.holder) {
		return stripe
	}
	return nil
}

// LockElement follows a TryLock that has failed. It returns nil if Lock must be used.
func (s *Stripes) LockElement(offset, size uintptr) *Stripe {
	offset += s.start
	block, line := offset/stripeBlock, offset/stripeSize
	if offset%stripeSize+size > stripeSize {
		return nil
	}
	stripe, fine := &s.table.blocks[block%stripeCount], &s.table.fine[(line+block)%fineCount]
	for backoff := (sys.Backoff{}); ; {
		switch holder := stripe.holder.Load(); {
		case holder == split:
			if atomic.LoadUintptr(&s.reach) != 0 {
				atomic.StoreUintptr(&s.reach, 0)
			}
			if !fine.holder.CompareAndSwap(0, s.holder) {
				s.contend(fine)
			}
			if stripe.holder.Load() == split {
				return fine
			}
			fine.Unlock()
		case holder == 0 && stripe.holder.CompareAndSwap(0, s.holder):
			if stripe.line == uint32(line) || backoff == (sys.Backoff{}) {
				return stripe
			}
			if stripe.line, stripe.conflicts = uint32(line), stripe.conflicts+1; stripe.conflicts%splitAfter != 0 {
				return stripe
			}
			stripe.holder.Store(split)
		case backoff.Pause():
			return nil
		}
	}
}

// over returns the stripes over n > 0 bytes at an offset, in the order of the table.
func (s *Stripes) over(offset, n int) [2][]Stripe {
	at := s.start + uintptr(offset)
	first := at / stripeBlock % stripeCount
	end := first + min((at%stripeBlock+uintptr(n-1))/stripeBlock+1, stripeCount)
	return [2][]Stripe{s.table.blocks[:max(end, stripeCount)-stripeCount], s.table.blocks[first:min(end, stripeCount)]}
}

// Lock takes the stripes over n > 0 bytes at an offset.
func (s *Stripes) Lock(offset, n int) {
	for _, run := range s.over(offset, n) {
		for i := range run {
			if !run[i].holder.CompareAndSwap(0, s.holder) && s.contend(&run[i]) != 0 { // a dead holder may have been ending a split
				s.awaitFine()
			}
		}
	}
	s.heap.order.Atomic()
}

// Unlock undoes Lock.
func (s *Stripes) Unlock(offset, n int) {
	s.heap.order.Atomic()
	for _, run := range s.over(offset, n) {
		for i := range run {
			run[i].Unlock()
		}
	}
}

// contend takes a stripe, and returns whom from: 0, split or a dead holder.
func (s *Stripes) contend(stripe *Stripe) uint32 {
	for backoff := (sys.Backoff{}); ; {
		long := backoff.Pause()
		other := stripe.holder.Load()
		// A goroutine cannot die with a stripe of its process.
		free := other == 0 || other == split || long && other != s.holder && s.table != &processStripes && s.heap.dead(int(littleEndian(other)-1))
		if free && stripe.holder.CompareAndSwap(other, s.holder) {
			return other
		}
	}
}

func (s *Stripes) awaitFine() {
	for i := range s.table.fine {
		if fine := &s.table.fine[i]; fine.holder.Load() != 0 {
			s.contend(fine)
			fine.Unlock()
		}
	}
}

// Drain waits until this rank has released the stripes that it now holds over the first n bytes.
func (s *Stripes) Drain(n int) {
	if n == 0 {
		return
	}
	runs := s.over(0, n)
	all := [...][]Stripe{runs[0], runs[1], nil}
	if atomic.LoadUintptr(&s.reach) == 0 {
		all[2] = s.table.fine[:]
	}
	for _, run := range all {
		for i := range run {
			for backoff := (sys.Backoff{}); run[i].holder.Load() == s.holder; {
				backoff.Pause()
			}
		}
	}
}
