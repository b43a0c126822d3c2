package sys

import (
	"sync"
	"sync/atomic"
	"testing"
)

// BenchmarkFloor measures what the hardware charges for the steps that shared memory is made of.
func BenchmarkFloor(b *testing.B) {
	b.Run("Fence", func(b *testing.B) {
		for b.Loop() {
			Fence()
		}
	})
	b.Run("CompareAndSwap", func(b *testing.B) {
		var word atomic.Uint32
		for b.Loop() {
			word.CompareAndSwap(0, 0)
		}
	})
	// As in an inbox, each message has a cache line of its own.
	b.Run("RoundTrip", func(b *testing.B) {
		const cells = 512
		rings := new([2][cells]struct {
			stamp atomic.Uint32
			_     [60]byte
		})
		send := func(ring int, n uint32) { StoreRelease(&rings[ring][n%cells].stamp, n+1) }
		receive := func(ring int, n uint32) {
			for rings[ring][n%cells].stamp.Load() != n+1 {
				Relax()
			}
		}
		var echo sync.WaitGroup
		echo.Go(func() {
			for n := range uint32(b.N) {
				receive(0, n)
				send(1, n)
			}
		})
		for n := range uint32(b.N) {
			send(0, n)
			receive(1, n)
		}
		echo.Wait()
	})
}
