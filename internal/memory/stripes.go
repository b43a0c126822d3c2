package memory

import (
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
const (
	stripeSize  = 64
	stripeCount = transport.StripeBytes / stripeSize
	stripeBlock = 16 << 10
)

var processStripes [stripeCount]Stripe

// A Stripe names the world rank that holds it, plus one, so that a dead holder can be replaced.
// Ordering: taking it is a compare-and-swap, and releasing it a store with release semantics.
type Stripe struct {
	holder atomic.Uint32 // little-endian
	_      [stripeSize - 4]byte
}

// Unlock releases the stripe.
func (s *Stripe) Unlock() { sys.StoreRelease(&s.holder, 0) }

// Stripes are the locks over one piece of memory. Offsets count from its start.
type Stripes struct {
	table  *[stripeCount]Stripe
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
		return Stripes{&datatype.Slice[[stripeCount]Stripe](table)[0], uintptr(position), h.holder, h}
	}
	return Stripes{&processStripes, uintptr(datatype.Address(mem)), h.holder, h}
}

// TryLock takes the stripe over size bytes at an offset, if there is just one, and it is free.
func (s *Stripes) TryLock(offset, size uintptr) *Stripe {
	offset += s.start
	stripe := &s.table[offset/stripeBlock%stripeCount]
	if offset%stripeBlock+size <= stripeBlock && stripe.holder.CompareAndSwap(0, s.holder) {
		return stripe
	}
	return nil
}

// over returns the stripes over n > 0 bytes at an offset, in the order of the table.
func (s *Stripes) over(offset, n int) [2][]Stripe {
	at := s.start + uintptr(offset)
	first := at / stripeBlock % stripeCount
	end := first + min((at%stripeBlock+uintptr(n-1))/stripeBlock+1, stripeCount)
	return [2][]Stripe{s.table[:max(end, stripeCount)-stripeCount], s.table[first:min(end, stripeCount)]}
}

// Lock takes the stripes over n > 0 bytes at an offset.
func (s *Stripes) Lock(offset, n int) {
	for _, run := range s.over(offset, n) {
		for i := range run {
			if !run[i].holder.CompareAndSwap(0, s.holder) {
				s.contend(&run[i])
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

func (s *Stripes) contend(stripe *Stripe) {
	for backoff := (sys.Backoff{}); ; {
		long := backoff.Pause()
		other := stripe.holder.Load()
		// A goroutine cannot die with a stripe of its process.
		free := other == 0 || long && other != s.holder && s.table != &processStripes && s.heap.dead(int(littleEndian(other)-1))
		if free && stripe.holder.CompareAndSwap(other, s.holder) {
			return
		}
	}
}

// Drain waits until this rank has released the stripes that it now holds over the first n bytes.
func (s *Stripes) Drain(n int) {
	if n == 0 {
		return
	}
	for _, run := range s.over(0, n) {
		for i := range run {
			for backoff := (sys.Backoff{}); run[i].holder.Load() == s.holder; {
				backoff.Pause()
			}
		}
	}
}
